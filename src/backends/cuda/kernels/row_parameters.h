#pragma once

#include "parameters.h"

// What the host passes to the kernels that work on rows.
namespace ridge::backends::cuda {

struct NormParams {
  Activations input;
  Ptr<float> output;
  int32_t group;  // columns that share one norm
};

// output = gate(a) * b, or with no gate a + b.
struct CombineParams {
  Ptr<const float> a, b;
  Ptr<float> output;
  int32_t width, stride;
  GateKind gate;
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
