#pragma once

#include "parameters.h"

// What the host passes to the kernels that work on rows.
namespace ridge::backends::cuda {

inline constexpr int kNormMaxThreads = 512;
inline constexpr int kNormKept = 12;  // columns that a thread holds
inline constexpr int kNormSharedBytes = kWarpLanes * sizeof(float);

// output = (residual + norm(input) + bias) * scale. A job is one group of one row.
struct NormParams {
  Activations input;
  Ptr<const float> bias, residual;  // may be null
  Ptr<float> output;
  float scale;
  int32_t group;  // columns that share one norm
};

enum class Combination : int32_t {
  kAdd,        // a + b
  kGate,       // gate(a) * b
  kGateByOne,  // the same, with a's only column
  kActivate,   // gate(a)
  kScale,      // a * factor, and then the cap if it is not 0
  kJoin,       // a_columns of a, and then b
};

inline constexpr int kCombineColumns = 4 * kRowThreads;

// A job is kCombineColumns of one row.
struct CombineParams {
  Ptr<const float> a, b;  // b may be null
  Ptr<float> output;
  int32_t rows, width;
  int32_t a_stride, b_stride, stride;
  Combination combination;
  GateKind gate;
  float factor, cap;
  int32_t a_columns;
};

struct SelectParams {
  Ptr<const float> input;
  Ptr<const OutputInfo> outputs;
  Ptr<float> output;
  int32_t width, stride;
};

struct ReadParams {
  Ptr<const char> data;
  Ptr<uint32_t> sink;
};

}  // namespace ridge::backends::cuda
