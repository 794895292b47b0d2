#pragma once

#include <array>
#include <optional>
#include <vector>

#include "backends/cpu/norm.h"
#include "backends/cpu/weight_store.h"
#include "backends/cpu/workers.h"

// What the nodes that multiply by matrices share.
namespace ridge::backends::cpu {

// The rows that meet a panel in one pass. More would unpack each weight less often, but push the activations out of
// the second-level cache.
inline constexpr int kPassTokens = 256;

// Consecutive rows.
struct Tokens {
  int first;
  int count;
};

// Panels of one matrix that are multiplied together, each as its own stream from memory.
struct PanelSet {
  // Those of first, first + stride and so on that lie below `end`.
  static PanelSet below(int64_t end, int64_t first, int64_t stride) {
    return {first, stride, static_cast<int>(ceil_div(end - first, stride))};
  }

  int64_t operator[](int index) const { return first + index * stride; }

  int64_t first;
  int64_t stride = 1;
  int count = 1;
};

// The forms in which some matrices need their input.
struct InputForm {
  static InputForm of(const std::vector<graph::Projection>& parts, const Kernels& kernels);

  uint64_t bytes(int64_t rows) const;

  int64_t columns = 0;
  std::vector<Input> inputs;  // each once
};

// A view of rows as the kernels read them, in form.bytes(rows) of memory. The form outlives it.
class Activations {
 public:
  Activations(const Kernels& kernels, const InputForm& form, int64_t rows, std::byte* memory);

  void set(int64_t row, const float* x) const { set(row, 0, form_.columns, x); }
  // `first` is a multiple of 32. Unless it is 0, the columns lie within one chunk.
  void set(int64_t row, int64_t first, int64_t count, const float* x) const;
  // Through the norm, if there is one. `spare` has room for the row.
  void set_normed(int64_t row, const float* x, const std::optional<DecodedNorm>& norm, std::byte* spare) const;
  void copy(int64_t from, int64_t to) const;

  std::byte* record(Input input, int64_t row, int64_t chunk = 0) const;
  int64_t chunk_stride(Input input) const;

 private:
  const Kernels& kernels_;
  const InputForm& form_;
  int64_t rows_;
  std::array<std::byte*, 3> starts_{};  // by Input
};

// A thread's scratch while it multiplies.
struct PanelScratch {
  // The most that a product with this matrix takes.
  static uint64_t bytes(graph::Weight matrix, const Kernels& kernels);

  PanelScratch(std::byte* memory, const Kernels& kernels);

  float* sums;  // both [panel][token][panel_rows], for kPassTokens over all the panels
  float* up_sums;
  std::byte* spare;  // for a normalised row, or a panel that is packed on the fly
};

// A graph::Projection, whose matrix may be a stack.
class Projector {
 public:
  Projector(const graph::Projection& projection, const WeightStore& weights, const Kernels& kernels);

  // Each of one matrix.
  int64_t width() const { return matrix_->layout.slice_rows(); }
  int64_t panels() const { return matrix_->layout.slice_panels(); }
  int64_t panel_bytes() const { return matrix_->layout.panel_bytes(); }

  // sums[panel][token][row of the panel] = the product, with the bias.
  void multiply(int64_t slice, PanelSet panels, const Activations& x, Tokens tokens, float* sums,
                std::byte* spare) const;

  // Writes the panels' columns of `tokens` whole rows that lie `stride` apart. `residual` may be null.
  void store(PanelSet panels, int tokens, const float* sums, const float* residual, float* out, int64_t stride) const;

 private:
  const Kernels* kernels_;
  const Matrix* matrix_;
  std::vector<float> bias_;  // padded as the panels are, or empty
};

// How many panels to multiply together, where `count` pieces of work each meet up to `tokens` rows.
int streams_for(int64_t count, int tokens, const Workers& workers);

// How many of `count` pieces of work make one task, if each is `work` bytes of weights, counted once for each token.
int64_t pieces_per_task(int64_t count, int64_t work, const Workers& workers);

}  // namespace ridge::backends::cpu
