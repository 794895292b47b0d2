#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/graph.h"

// What each instruction set provides. kernels/kernels.cpp is compiled once for each, so only plain data crosses here.
namespace ridge::backends::cpu {

// Matrices are multiplied a chunk of columns at a time. Activations lie as [chunk][token][the chunk's columns].
inline constexpr int kChunkColumns = 256;
inline constexpr int kMaxStreams = 4;  // panels in one product
inline constexpr int kMaxHeadDim = 576;

// 32 activations, rounded to scale * codes[i] with |codes[i]| <= 127.
struct Int8Group {
  static constexpr int kValues = 32;
  int8_t codes[kValues];
  float scale;
  float sum;  // of the codes
  float half_sums[2];
};

inline constexpr int kChunkGroups = kChunkColumns / Int8Group::kValues;

// The form in which a matrix's kernel takes its activations.
enum class Input { kInt8, kF32, kBf16 };

inline constexpr int kMatrixUnitTokens = 16;

// sums[token][row] += activations[token] . weights[row], for one chunk of one panel.
struct UnpackedProduct {
  const void* weights;  // the UnpackedGroups of kernels/int8_groups.h, of 32 values each
  int groups;
  const Int8Group* activations;
  int tokens;  // a multiple of kMatrixUnitTokens
  float* sums;
};

// sums[panel][token][row] += activations[token] . panel[row]
struct PanelProduct {
  const std::byte* panel;  // the first; see panels.h
  int64_t panel_stride;    // in bytes
  int panels;              // each is a stream from memory, and they take turns
  int64_t columns;
  const std::byte* activations;  // as the kernel's Input
  int64_t chunk_stride;          // in bytes
  int tokens;
  float* sums;                                  // aligned to a cache line
  void (*matrix_unit)(const UnpackedProduct&);  // that of the Kernels
};

// A block's fields of 1 or 2 bytes, which lie side by side. The rest of it is taken as 32-bit words.
struct NarrowFields {
  int offset;
  int count;
  int bytes;  // of each
};

struct TypeKernel {
  void (*multiply)(const PanelProduct&);  // null for a type that has no kernel
  NarrowFields narrow;
};

// One KV head's part of a page. Keys lie as [head_dim][kPageTokens] and values as [kPageTokens][value_stride], so that
// either product of attention reads its lanes side by side. Both are f16, or else int8 codes with an f16 scale for each
// 32 columns of a token, which lie as [column / 32][kPageTokens].
struct HeadLayout {
  int head_dim;
  int value_dim;
  int value_stride;  // whole panels
  bool int8;
  bool latent;  // the values are the keys' first columns, and take no room
  // In bytes from the keys.
  int64_t key_scales;
  int64_t values;
  int64_t value_scales;
  int64_t bytes;
};

inline constexpr int kMaxTileQueries = 48;  // a multiple of every register tile

// Consecutive rows of one sequence, with query heads that share one KV head.
struct AttentionTile {
  const float* queries;  // [rows][heads][kMaxHeadDim], rotated and scaled
  int rows;
  int heads;
  int position;  // of the first row
  int horizon;   // a row sees the positions up to its own, or up to this one if it is later
  int window;
  const int32_t* pages;
  const HeadLayout* layout;
  const std::byte* head;  // in page 0
  int64_t page_bytes;
};

// One query's softmax over some positions. The weighted sum of their values follows it in memory, padded as the
// cache's values are.
struct alignas(64) Softmax {
  float largest;
  float total;  // of exp(score - largest)
};

inline constexpr int kStateColumns = 32;

// Consecutive rows of one sequence, and kStateColumns columns of one value head of a delta net.
struct DeltaStrip {
  float* state;  // [key_dim][kStateColumns]
  int key_dim;
  int rows;
  const float* queries;  // both [rows][key_dim]
  const float* keys;
  const float* decays;  // both [rows]
  const float* betas;
  float* values;  // each row's give way to its result
  int64_t value_stride;
};

inline constexpr int kPeakLogits = 64;

// Of some logits.
struct LogitSummary {
  float largest;  // NaN if any is
  float total;    // of exp(logit - largest)
};

struct Kernels {
  const char* name;
  int panel_rows;

  TypeKernel (*for_type)(quant::Type type);
  // Rounds one token's activations into its place in each chunk.
  void (*quantize)(const float* x, int64_t columns, std::byte* chunks, int64_t chunk_stride);
  // out[token][0..width) = sums[token] + residual[token]. `residual` may be null.
  void (*store_panel)(const float* sums, int tokens, int width, const float* residual, float* out, int64_t stride);

  // `out` may be an input.
  void (*rms_norm)(const float* x, const float* gain, float epsilon, int64_t count, float* out);
  void (*layer_norm)(const float* x, const float* gain, const float* bias, float epsilon, int64_t count, float* out);
  void (*to_length)(const float* x, float length, int64_t count, float* out);  // as graph::DeltaNet defines it
  void (*add)(const float* a, const float* b, int64_t count, float* out);
  void (*scale)(const float* x, float factor, int64_t count, float* out);
  void (*add_scaled)(const float* x, float factor, int64_t count, float* sums);
  void (*activate)(graph::Activation activation, const float* x, int64_t count, float* out);
  void (*gate)(graph::Activation activation, const float* gate, const float* up, int64_t count, float* out);
  void (*to_halves)(const float* x, int64_t count, uint16_t* out);

  // out = silu(the sum over the taps of inputs[tap] * weights[tap]), where weights lie as [taps][stride].
  void (*convolve)(const float* const* inputs, const float* weights, int64_t stride, int taps, int count, float* out);
  void (*delta_rule)(const DeltaStrip& strip);

  // Also writes the largest of each kPeakLogits logits.
  LogitSummary (*summarise)(const float* logits, int64_t count, float* peaks);

  // From one query's Softmax to the next.
  int64_t (*softmax_bytes)(int value_dim);
  // Writes each query's Softmax over the table's pages from `first` to before `end`.
  void (*attend)(const AttentionTile& tile, int first, int end, std::byte* softmaxes);
  // Extends each query's Softmax in `totals` by that in `parts`.
  void (*merge)(const std::byte* parts, int queries, int value_dim, std::byte* totals);

  // Reads the bytes as `streams` interleaved runs. The result only keeps the loads alive.
  uint32_t (*read)(const std::byte* data, int64_t bytes, int streams);
  // Each multiplies values in the first-level cache for a millisecond or so, and returns how many FLOPs that was.
  double (*spin_int8)();
  double (*spin_float)();

  // The rest are null unless the processor has instructions for them.
  void (*matrix_unit)(const UnpackedProduct&);
  // For BF16 matrices whose rows are whole groups of 32 columns. A field of their panels is a pair of columns.
  void (*multiply_bf16)(const PanelProduct&);
  // Writes each 32 values, rounded, and then what that left of each, rounded too.
  void (*round_to_bf16)(const float* x, int64_t count, uint16_t* out);
  double (*spin_bf16)();
};

}  // namespace ridge::backends::cpu
