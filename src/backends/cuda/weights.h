#pragma once

#include <compare>
#include <map>
#include <set>
#include <vector>

#include "backends/cuda/card.h"
#include "backends/cuda/kernels/matrix_parameters.h"
#include "base/progress.h"
#include "gpu/resources.h"
#include "graph/graph.h"

namespace ridge::backends::cuda {

// The tensors behind one tiled matrix. A gate's two matrices alternate row by row, so that one lane has both numbers.
struct MatrixSource {
  graph::Weight matrix = nullptr;
  graph::Weight bias = nullptr;
  graph::Weight odd_matrix = nullptr;
  graph::Weight odd_bias = nullptr;

  auto operator<=>(const MatrixSource&) const = default;
};

// One for each output of the node.
std::vector<MatrixSource> matrices_of(const graph::Linear& linear);

// The gate's one stack, or its two if they cannot alternate, and then the last.
std::vector<MatrixSource> matrices_of(const graph::Experts& experts);

// Consecutive row tiles that one launch can pack, and the rows of the source's tensors that fill them.
struct TileRun {
  int first_tile = 0, tiles = 0;
  int64_t first_row = 0, rows = 0;
};

// Each matrix of a stack starts a new row tile.
int row_tiles_of(const MatrixSource& source);

// The longest run from `first_tile` on, up to `most_tiles`. It ends with a matrix of a stack only if that one's last
// tile is not full.
TileRun run_from(const MatrixSource& source, int first_tile, int64_t most_tiles);

// Where each of a graph's weights lies in one allocation. Each is held once.
class WeightLayout {
 public:
  // Throws InputError for a type or shape that the kernels cannot take.
  explicit WeightLayout(const graph::Graph& graph);

  uint64_t bytes() const { return bytes_; }
  // The size of each buffer that the upload passes through.
  uint64_t staging_bytes() const;
  // The matrices of the nodes on the host take turns in a window of their own, which bytes() leaves out.
  uint64_t window_bytes() const { return window_bytes_; }
  uint64_t widest_host_row() const;

 private:
  friend class Weights;

  void add_matrix(const MatrixSource& source);
  void move_to_window(size_t first_matrix, uint64_t offset);
  void add_vector(const void* key, const std::vector<float>& values);
  void add_vector(graph::Weight weight);

  std::vector<MatrixSource> order_;
  std::map<MatrixSource, MatrixView> matrices_;  // with offsets for addresses
  std::map<const void*, uint64_t> vector_offsets_;
  std::vector<float> vectors_;  // gains, biases and frequencies, which follow the matrices
  std::set<MatrixSource> in_window_;
  uint64_t window_bytes_ = 0;
  uint64_t matrix_bytes_ = 0;
  uint64_t bytes_ = 0;
};

// A graph's weights on the card.
class Weights {
 public:
  // Streams them from their files through pinned memory, and repacks them on the card.
  Weights(Card& card, WeightLayout layout, int threads, const Progress& progress);

  const WeightLayout& layout() const { return layout_; }
  // Comes before any use of a host node's matrices.
  void open_window(gpu::Device& device) { window_ = gpu::make_buffer(device, layout_.window_bytes()); }

  MatrixView matrix(const MatrixSource& source) const;
  // Packs a run whose rows lie on the card at `rows`, and for a gate those of its second tensor at `odd_rows`.
  KernelLaunch pack(Card& card, const MatrixSource& source, const TileRun& run, gpu::Address rows,
                    gpu::Address odd_rows) const;
  // Of a gain or bias tensor, or of a graph::Rope's frequencies. 0 for null.
  gpu::Address vector(const void* key) const;

 private:
  WeightLayout layout_;
  gpu::Buffer memory_, window_;
};

}  // namespace ridge::backends::cuda
