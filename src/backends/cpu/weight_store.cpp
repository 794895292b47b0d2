#include "backends/cpu/weight_store.h"

#include <algorithm>

#include "backends/cpu/numa.h"

namespace ridge::backends::cpu {
namespace {

constexpr int64_t kMatrixAlignment = 64;
// The most of the file that is resident beside its copy.
constexpr int64_t kBatchBytes = 16 << 20;

// Calls report(bytes) after each batch.
template <class Report>
void copy_matrix(const format::Tensor& tensor, const PanelLayout& layout, std::byte* target, Workers& workers,
                 const Report& report) {
  const int64_t batch = ceil_div(kBatchBytes, layout.panel_bytes());
  for (int64_t first = 0; first < layout.panels(); first += batch) {
    const int64_t count = std::min(batch, layout.panels() - first);
    // Threads that share a fresh huge page would each clear one, so each takes a long run.
    const int64_t run = ceil_div(count, workers.pool.size());
    workers.pool.for_each(ceil_div(count, run), [&](int64_t index, int /*thread*/) {
      for (int64_t panel = first + index * run; panel < first + std::min(count, (index + 1) * run); ++panel) {
        layout.pack(panel, target + panel * layout.panel_bytes());
      }
    });
    tensor.release_rows(layout.first_row(first), layout.first_row(first + count) - layout.first_row(first));
    report(count * layout.panel_bytes());
  }
  tensor.release_rows(0, tensor.rows());  // with the pages that two batches share
}

}  // namespace

std::vector<graph::Weight> matrices_of(const graph::Graph& graph) {
  std::vector<graph::Weight> matrices;
  const auto add = [&](graph::Weight matrix) {
    if (std::ranges::find(matrices, matrix) == matrices.end()) matrices.push_back(matrix);
  };
  for (const graph::Node& node : graph.nodes) {
    if (const auto* linear = std::get_if<graph::Linear>(&node.operation)) {
      for (const graph::Projection& part : linear->parts) add(part.matrix);
    } else if (const auto* heads = std::get_if<graph::HeadLinear>(&node.operation)) {
      add(heads->matrices);
    } else if (const auto* experts = std::get_if<graph::Experts>(&node.operation)) {
      if (experts->router) add(experts->router->matrix);
    }
  }
  for (const graph::Node& node : graph.nodes) {
    if (const auto* experts = std::get_if<graph::Experts>(&node.operation)) {
      for (const graph::Projection& part : {experts->gate, experts->up, experts->down}) add(part.matrix);
    }
  }
  return matrices;
}

WeightStore::WeightStore(const graph::Graph& graph, uint64_t budget, Workers& workers, const Progress& progress) {
  std::vector<std::pair<graph::Weight, uint64_t>> offsets;
  uint64_t total = 0;
  std::map<Input, int64_t> values{{Input::kInt8, 0}};
  for (const graph::Weight weight : matrices_of(graph)) {
    const Matrix& matrix = matrices_.emplace(weight, Matrix{PanelLayout(*weight, workers.kernels)}).first->second;
    values[matrix.layout.input()] += weight->rows() * weight->columns();
    const uint64_t end = total + round_up(matrix.layout.bytes(), kMatrixAlignment);
    if (end > budget) continue;
    offsets.emplace_back(weight, total);
    total = end;
  }
  main_input_ = std::ranges::max_element(values, {}, [](const auto& entry) { return entry.second; })->first;
  memory_ = HostBuffer(total, HostBuffer::Pages::kHuge);
  interleave(memory_.data(), total, memory_nodes());
  uint64_t done = 0;
  for (const auto& [weight, offset] : offsets) {
    Matrix& matrix = matrices_.at(weight);
    matrix.panels = memory_.data() + offset;
    copy_matrix(*weight, matrix.layout, memory_.data() + offset, workers, [&](int64_t bytes) {
      if (progress) progress("loading", done += bytes, total);
    });
  }
}

void WeightStore::decode_row(graph::Weight table, int64_t row, std::byte* scratch, float* values) const {
  const auto found = matrices_.find(table);
  const bool copied = found != matrices_.end() && found->second.panels != nullptr;
  if (copied) found->second.layout.unpack_row(found->second.panels, row, scratch);
  quant::info(table->type).decode(copied ? scratch : table->row(row), values, table->columns());
}

}  // namespace ridge::backends::cpu
