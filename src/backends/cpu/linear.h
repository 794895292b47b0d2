#pragma once

#include <array>
#include <optional>
#include <vector>

#include "backends/cpu/projection.h"

namespace ridge::backends::cpu {

// A graph::Linear, fused or not. It normalises and rounds the rows of x once for all its parts, then hands out runs
// of panels. A single thread computes each output whole, so the thread count never shows in a result.
class LinearNode {
 public:
  struct Operands {
    int rows = 0;
    const float* x = nullptr;
    const float* residual = nullptr;
    std::array<float*, graph::kMaxParts> outputs{};
  };

  static ScratchSize scratch_size(const graph::Linear& linear, int rows, const Kernels& kernels);

  LinearNode(const graph::Linear& linear, const WeightStore& weights, Workers& workers);

  void run(const Operands& operands) const;

 private:
  void run_set(const Operands& operands, const Activations& x, int64_t set, int streams, Tokens tokens,
               int thread) const;

  Workers& workers_;
  InputForm form_;
  std::vector<Projector> parts_;
  std::optional<DecodedNorm> norm_;
  std::optional<graph::Activation> gate_;
  int64_t panels_ = 0;  // of the outputs
  int64_t bytes_ = 0;
};

// A graph::HeadLinear. A task rounds some rows of one head and multiplies them by that head's whole matrix.
class HeadLinearNode {
 public:
  static ScratchSize scratch_size(const graph::HeadLinear& heads, const Kernels& kernels);

  HeadLinearNode(const graph::HeadLinear& heads, const WeightStore& weights, Workers& workers);

  void run(int rows, const float* x, float* out) const;

 private:
  // `x` and `out` are the head's columns in the first of the rows.
  void run_head(int64_t head, int rows, const float* x, float* out, int thread) const;

  Workers& workers_;
  InputForm form_;
  Projector matrices_;
  int64_t heads_;
  int64_t passed_;
};

}  // namespace ridge::backends::cpu
