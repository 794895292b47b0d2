#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define RIDGE_ANYWHERE __host__ __device__
#else
#define RIDGE_ANYWHERE
#endif

// What the host passes to kernels of every family. Strides count elements. A value's row is padded to a multiple of
// kTileRows, and holds zeros from its width up to the next multiple of 4.
namespace ridge::backends::cuda {

#ifdef __CUDACC__
template <class T>
using Ptr = T*;
#else
template <class T>
using Ptr = uint64_t;
#endif

inline constexpr int kWarpLanes = 32;
inline constexpr int kTileRows = 16;
inline constexpr int kSliceColumns = 128;
inline constexpr int kSliceSteps = 8;
inline constexpr int kPageKeys = 64;
inline constexpr int kBarrierBytes = 8;
inline constexpr int kStageControlBytes = 16;
inline constexpr int kRowThreads = 256;

// Where a block spent its time, by the card's nanosecond clock. Kernels fill these in only when given somewhere to.
enum class Moment : int32_t { kStarted, kInputReady, kInputStaged, kSummed, kEnded, kCount };
struct BlockTimes {
  uint64_t nanoseconds[static_cast<int>(Moment::kCount)];
  uint64_t sm;
};
inline constexpr int kTimedBlocks = 256;

// ---- Data of one step

struct RowInfo {
  int32_t token;
  int32_t position;
  int32_t page_table;  // index of the sequence's table, which lies as [page][cache]
  int32_t alone;       // whether attend_decode serves the row
};

// Consecutive rows of one sequence.
struct QueryTile {
  int32_t first_row;
  int32_t rows;
  int32_t position;
  int32_t page_table;
};

struct OutputInfo {
  int32_t row;
  float temperature;
  int32_t top_k;
  float top_p;
  float min_p;
  float draw;
  int32_t unused[2];
};

// A step's steering starts with one of these for each output. Offsets are bytes from that start.
struct SteeringInfo {
  int32_t mask_offset;  // 0 for no mask
  int32_t adjustments_offset;
  int32_t adjustments;
  int32_t unused;
};

// As backends::Adjustment.
struct alignas(16) LogitAdjustment {
  int32_t token;
  float bias, repeat, penalty;
};

struct SampledToken {
  int32_t token;
  float logprob;
};

inline constexpr int kEagerStepUnits = 16;

// The first word of `from` counts the 16-byte units to copy.
struct FetchStepParams {
  Ptr<const int32_t> from;
  Ptr<int32_t> to;
};

// ---- Values

enum class GateKind : int32_t { kNone, kSilu, kGeluTanh, kGelu, kSigmoid, kTanh, kClampedSwish };

struct Activations {
  Ptr<const float> values;
  Ptr<const float> gain;  // of an RMS norm; null for none
  float epsilon;
  int32_t columns, stride, tokens;
};

inline constexpr int kHalfTokenBytes = 2 * kSliceColumns;
inline constexpr int kInt8TokenBytes = kSliceColumns + 48;
inline constexpr int kStageThreads = 512;

// Activations as the tensor cores read them, [slice][8 tokens]. In f16 a group is [64 columns][token][column], in 1 KB
// atoms with the 128-byte swizzle. A token's true values are these times its `unscale`, if there is one.
// Tokens past the last hold anything, and their sums are dropped.
struct Staged {
  Ptr<char> data;
  Ptr<float> unscale;
  int32_t padded_tokens;
  int32_t slices;
};

// Each warp's ring of weight tiles in shared memory.
struct StreamShape {
  int32_t slots;
  int32_t slot_bytes;
  int32_t ring_offset;
  int32_t barrier_offset;
};

struct StageParams {
  Activations input;
  Staged staged;
};

}  // namespace ridge::backends::cuda
