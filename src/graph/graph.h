#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "format/tensor.h"

namespace ridge::graph {

// Tokens in a page of an attention cache.
inline constexpr int kPageTokens = 64;

// Projections in one Linear.
inline constexpr int kMaxParts = 4;

// An index into Graph::values.
using ValueId = int;

// A weight outlives every graph and program that uses it. Null means absent.
using Weight = const format::Tensor*;

// A value is an f32 matrix with a row for each token of the step, or for each of its outputs.
enum class Rows { kTokens, kOutputs };

struct Value {
  int width = 0;
  Rows rows = Rows::kTokens;
};

// x / sqrt(mean(x^2) + epsilon) * gain, over each run of as many columns as `gain` has.
struct Norm {
  Weight gain = nullptr;
  float epsilon = 0;
};

enum class Activation {
  kSilu,
  kGeluTanh,
  kGelu,  // with the error function
  kSigmoid,
  kTanh,
  // For gates only: with g = min(gate, 7) and u = clamp(up, -7, 7), it gives g * sigmoid(1.702 g) * (u + 1).
  kClampedSwish,
};

// Which columns of a head rotate together: (2i, 2i + 1), or (i, i + frequencies.size()).
enum class RopePairs { kAdjacent, kHalves };

// Pair i turns by the f32 product position * frequencies[i] and is multiplied by `magnitude`.
// Columns past 2 * frequencies.size() pass through.
struct Rope {
  RopePairs pairs = RopePairs::kHalves;
  std::vector<float> frequencies;
  float magnitude = 1;
  int first_column = 0;  // pairs are counted from here, and the columns before it pass through
};

// () -> the table's row for each token.
struct Embed {
  Weight table = nullptr;
};

// () -> the table's row for each row's position, or for its segment: 0 before Span::second_segment, and else 1.
struct EmbedPosition {
  Weight table = nullptr;
  bool by_segment = false;
};

// () -> Step::carry, which the segment before this one gave.
struct Receive {};

// (x) -> norm(x).
struct RmsNorm {
  Norm norm;
  // Fusion adds these: (x, r) -> (r + norm(x)) * scale.
  bool residual = false;
  float scale = 1;
};

// (x) -> (x - mean) / sqrt(variance + epsilon) * gain + bias.
struct LayerNorm {
  Norm norm;
  Weight bias = nullptr;
};

// (x) -> x * factor, and with a cap, cap * tanh(x * factor / cap).
struct Scale {
  float factor = 1;
  float cap = 0;
};

// (x) -> activation(x).
struct Activate {
  Activation activation = Activation::kGelu;
};

// (x) -> as many of its columns as the output has, from `first` on.
struct Columns {
  int first = 0;
};

// (a, b) -> the columns of a, then those of b.
struct Join {};

// (a, b) -> a + b.
struct Add {};

// (gate, up) -> activation(gate) * up. A gate of one column serves every column of `up`.
struct Gate {
  Activation activation = Activation::kSilu;
};

struct Projection {
  Weight matrix = nullptr;  // a row for each output column
  Weight bias = nullptr;
};

// (x) -> x * matrix^T + bias, one output for each part. Models build one part and no other field. Fusion adds:
//   norm:     x is normalised first, over its whole width;
//   parts:    up to kMaxParts projections of one x, whose types may differ;
//   gate:     two parts give the single output activation(first) * second;
//   residual: one part, and (x, r) -> r + projection.
struct Linear {
  std::vector<Projection> parts;
  std::optional<Norm> norm;
  std::optional<Activation> gate;
  bool residual = false;
};

// (q, k, v) -> causal attention. Normalises each head of q and k if asked, rotates them, stores k and v in the cache
// at each row's position, and attends over the row's sequence up to and including that position.
struct Attention {
  int heads = 0;
  int cache = 0;  // index into Graph::caches, which gives the KV heads, head size and window
  int slot = 0;   // which of that cache's layers
  float scale = 1;
  std::optional<Norm> query_norm;
  std::optional<Norm> key_norm;      // a gain shorter than the head normalises only that many of its first columns
  std::shared_ptr<const Rope> rope;  // null for none
  std::optional<Norm> value_norm;
  Weight sinks = nullptr;  // for each head, one more score in the softmax, which has no value
  // Scales the query at position p by 1 + growth * ln(1 + floor(p / growth_period)).
  float growth = 0;
  int growth_period = 1;
  // (q) alone: it stores nothing, and attends over what an earlier node of this step has put in the same slot. Its rows
  // may be the step's outputs.
  bool borrows = false;
  // If not, a row attends to its whole span, which must be a whole sequence.
  bool causal = true;
  // Each head of q is followed by as many columns g, and the head's result is multiplied by sigmoid(g).
  bool gated = false;
};

// (x) -> for each head, its slice of the matrix times the head's first columns, followed by its `passed` last ones.
struct HeadLinear {
  Weight matrices = nullptr;  // [heads][outputs][inputs]
  int passed = 0;
};

enum class Scoring { kSoftmax, kSigmoid };

// Turns a row's router logits into scores, and picks the `used` best experts; among equals, the lowest.
struct Routing {
  int used = 0;
  Scoring scoring = Scoring::kSoftmax;
  bool renormalise = true;         // whether the picked scores are scaled to sum to 1
  float scale = 1;                 // then multiplies them all
  Weight expert_scales = nullptr;  // and this, each its own
  Weight choice_bias = nullptr;    // added to the scores for the choice alone
  // The choice is among the best groups of consecutive experts, each scored by the sum of its best `group_terms`.
  int groups = 1;
  int groups_used = 1;
  int group_terms = 1;
};

// (x, router logits) -> the sum over the picked experts of score * down(activation(gate(x)) * up(x)).
// A matrix is [experts][outputs][inputs], and a bias [experts][outputs]. Fusion adds:
//   router:   the logits are no input, but this projection of x, after the norm;
//   norm:     x is normalised first, over its whole width;
//   residual: a last input, which is added to the sum.
struct Experts {
  Routing routing;
  Projection gate;
  Projection up;
  Projection down;
  Activation activation = Activation::kSilu;
  std::optional<Projection> router;
  std::optional<Norm> norm;
  bool residual = false;
  // The stacks may hold only a run of the experts, which starts at this one. A pick of any other adds nothing.
  int first_expert = 0;
};

// (qkv, z, beta, alpha) -> a gated delta net. qkv passes through a causal convolution and SiLU, and each head of q and
// k is scaled to unit length, and q by 1 / sqrt(key_dim). A value head's state S decays by exp(decay * softplus(alpha +
// alpha_bias)) and gains k (v - S^T k)^T * sigmoid(beta). The output is norm(S^T q) * silu(z).
// Unit length is x / sqrt(sum(x^2) + 1e-6). The slot, in page 0 of the span's table, holds each S and the convolution's
// last inputs. A span at position 0 starts from zeros.
struct DeltaNet {
  int key_heads = 0;
  int value_heads = 0;
  int key_dim = 0;
  int value_dim = 0;
  // Value head h reads key head h % key_heads if so, and else h / (value_heads / key_heads).
  bool tiled = false;
  Weight convolution = nullptr;  // [column of qkv][tap], oldest first
  Weight decay = nullptr;        // negative, for each value head
  Weight alpha_bias = nullptr;
  Norm norm;
  int cache = 0;
  int slot = 0;

  int channels() const { return 2 * key_heads * key_dim + value_heads * value_dim; }
  int taps() const { return static_cast<int>(convolution->columns()); }
  int64_t state_values() const { return int64_t{value_heads} * key_dim * value_dim + int64_t{taps() - 1} * channels(); }
};

// (x) -> the rows of x that Step::outputs names.
struct SelectRows {};

// (logits) -> (). Gives StepResult its token and log-probability for each output.
struct Sample {};

enum class ExchangeKind {
  kSum,   // (x) -> the sum of every rank's x, the same bits on each
  kPass,  // (x) -> () on rank `from`, and () -> x on rank `to`
};

// Where the ranks of a split model meet. Those that take part reach their exchanges in the same order.
struct Exchange {
  ExchangeKind kind = ExchangeKind::kSum;
  int from = 0;
  int to = 0;
};

using Operation = std::variant<Embed, Receive, RmsNorm, Add, Gate, Linear, Attention, SelectRows, Sample, EmbedPosition,
                               LayerNorm, Scale, Activate, Columns, Join, HeadLinear, Experts, DeltaNet, Exchange>;

struct Node {
  std::string name;  // such as "blk.3.attn_q"
  Operation operation;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  int device = 0;  // where the node and its weights live: an index into the engine's backends
  // For a GPU's Linear or Experts: its matrices stay in host memory. The CPU runs it, or they stream to the card.
  bool on_host = false;
};

enum class CacheKind { kFull, kSlidingWindow, kRecurrent };

// How the fast backends hold keys and values.
enum class CacheType { kF16, kQ8_0 };

// Layers that share a page table. One page holds, for each layer, the keys and values of kPageTokens tokens, or one
// sequence's whole recurrent state.
struct Cache {
  CacheKind kind = CacheKind::kFull;
  int layers = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int window = 0;            // sliding window: position p attends to (p - window, p]. Otherwise 0
  int64_t state_values = 0;  // recurrent: f32 values for each layer
  // If not 0, a token's value is the first so many columns of its key, and attention takes (q, k) alone.
  int latent_values = 0;
  CacheType type = CacheType::kF16;

  int value_dim() const { return latent_values != 0 ? latent_values : head_dim; }
  // Of one token in one layer, over its keys and values.
  int token_values() const { return kv_heads * head_dim * (latent_values != 0 ? 1 : 2); }
};

// A model, or one device's segment of it. Nodes are in execution order, and each value is written once.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Cache> caches;
  std::optional<ValueId> hidden;  // the output rows after the final norm
  std::optional<ValueId> logits;
  std::optional<ValueId> carry;  // what the next segment receives
};

}  // namespace ridge::graph
