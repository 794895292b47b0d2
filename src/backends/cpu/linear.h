#pragma once

#include <array>
#include <optional>
#include <vector>

#include "backends/cpu/weight_store.h"
#include "backends/cpu/workers.h"

namespace ridge::backends::cpu {

// A graph::Norm with its gains decoded.
struct DecodedNorm {
  explicit DecodedNorm(const graph::Norm& norm) : gain(norm.gain->to_floats()), epsilon(norm.epsilon) {}

  // Normalises each run of a row. `out` may be `x`.
  void apply(const Kernels& kernels, const float* x, int64_t width, float* out) const {
    const auto run = std::ssize(gain);
    for (int64_t at = 0; at < width; at += run) kernels.rms_norm(x + at, gain.data(), epsilon, run, out + at);
  }

  std::vector<float> gain;
  float epsilon;
};

// A graph::Linear, fused or not. It normalises and rounds the rows of x once for all its parts, then hands out runs
// of panels. A single thread computes each output whole, so the thread count never shows in a result.
class LinearNode {
 public:
  static constexpr int kMaxParts = graph::kMaxParts;

  struct Operands {
    int rows = 0;
    const float* x = nullptr;
    const float* residual = nullptr;
    std::array<float*, kMaxParts> outputs{};
  };

  static ScratchSize scratch_size(const graph::Linear& linear, int rows, const Kernels& kernels);

  LinearNode(const graph::Linear& linear, const WeightStore& weights, Workers& workers, const Scratch& scratch);

  void run(const Operands& operands) const;

 private:
  struct Part {
    const Matrix* matrix;
    bool floats;
    int64_t width;
    std::vector<float> bias;  // padded to whole panels, or empty
  };

  // Consecutive rows of a step.
  struct Tokens {
    int first;
    int count;
    int of;  // the step's rows
  };

  void prepare_row(const Operands& operands, int64_t row, int thread) const;
  void run_panel(const Operands& operands, int64_t panel, const Tokens& tokens, int thread) const;
  void multiply(const Part& part, int64_t panel, const Tokens& tokens, float* sums, int thread) const;
  std::byte* activations(bool floats, int rows) const;

  Workers& workers_;
  const Scratch& scratch_;
  std::vector<Part> parts_;
  std::optional<DecodedNorm> norm_;
  std::optional<graph::Activation> gate_;
  int64_t columns_;
  int64_t panels_ = 0;  // of the outputs
  int64_t bytes_ = 0;
  bool any_floats_ = false;
  bool any_blocks_ = false;
};

}  // namespace ridge::backends::cpu
