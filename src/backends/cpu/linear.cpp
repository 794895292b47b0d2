#include "backends/cpu/linear.h"

#include <algorithm>

#include "base/error.h"

namespace ridge::backends::cpu {
namespace {

constexpr int kHeadTokens = 64;

}  // namespace

ScratchSize LinearNode::scratch_size(const graph::Linear& linear, int rows, const Kernels& kernels) {
  ScratchSize size{.shared = ScratchSize::aligned(InputForm::of(linear.parts, kernels).bytes(rows))};
  for (const graph::Projection& part : linear.parts) size.include({0, PanelScratch::bytes(part.matrix, kernels)});
  return size;
}

LinearNode::LinearNode(const graph::Linear& linear, const WeightStore& weights, Workers& workers)
    : workers_(workers), form_(InputForm::of(linear.parts, workers.kernels)), norm_(linear.norm), gate_(linear.gate) {
  for (const graph::Projection& projection : linear.parts) {
    const Projector& part = parts_.emplace_back(projection, weights, workers.kernels);
    if (part.width() != projection.matrix->rows()) {
      throw InputError("{} is a stack of matrices, where one is needed", projection.matrix->name);
    }
    if (parts_.size() == 1 || !gate_) panels_ += part.panels();
    bytes_ += part.panels() * part.panel_bytes();
  }
}

void LinearNode::run(const Operands& operands) const {
  const Kernels& kernels = workers_.kernels;
  const int rows = operands.rows;
  const Activations x(kernels, form_, rows, workers_.scratch.shared());
  workers_.for_each_row(rows, form_.columns, [&](int64_t row, int thread) {
    x.set_normed(row, operands.x + row * form_.columns, norm_, workers_.scratch.of_thread(thread));
  });

  const int pass_tokens =
      std::min(kPassTokens, round_up(ceil_div(rows, ceil_div(rows, kPassTokens)), kMatrixUnitTokens));
  const int streams = streams_for(panels_, rows, workers_);
  int64_t sets = 0;
  for (size_t part = 0; part < (gate_ ? 1 : parts_.size()); ++part) sets += ceil_div(parts_[part].panels(), streams);
  const int64_t run = pieces_per_task(sets, bytes_ / sets * std::min(rows, pass_tokens), workers_);
  const int64_t runs = ceil_div(sets, run);
  workers_.for_each(ceil_div(rows, pass_tokens) * runs, [&](int64_t index, int thread) {
    const auto first_token = static_cast<int>(index / runs) * pass_tokens;
    const int64_t first = index % runs * run;
    for (int64_t set = first; set < std::min(sets, first + run); ++set) {
      run_set(operands, x, set, streams, {first_token, std::min(pass_tokens, rows - first_token)}, thread);
    }
  });
}

// A set has a panel from each of `streams` equal pieces of a part, so the next set continues every stream.
void LinearNode::run_set(const Operands& operands, const Activations& x, int64_t set, int streams, Tokens tokens,
                         int thread) const {
  const Kernels& kernels = workers_.kernels;
  const auto sets_of = [&](size_t part) { return ceil_div(parts_[part].panels(), streams); };
  size_t index = 0;
  while (set >= sets_of(index)) set -= sets_of(index++);
  const Projector& part = parts_[index];
  const PanelSet panels = PanelSet::below(part.panels(), set, sets_of(index));
  const PanelScratch scratch(workers_.scratch.of_thread(thread), kernels);
  part.multiply(0, panels, x, tokens, scratch.sums, scratch.spare);
  if (gate_) {
    parts_[1].multiply(0, panels, x, tokens, scratch.up_sums, scratch.spare);
    const int64_t count = int64_t{panels.count} * tokens.count * kernels.panel_rows;
    kernels.gate(*gate_, scratch.sums, scratch.up_sums, count, scratch.sums);
  }
  const int64_t corner = tokens.first * part.width();
  part.store(panels, tokens.count, scratch.sums, operands.residual == nullptr ? nullptr : operands.residual + corner,
             operands.outputs[index] + corner, part.width());
}

// A thread's scratch holds the rounded rows and then a PanelScratch.
ScratchSize HeadLinearNode::scratch_size(const graph::HeadLinear& heads, const Kernels& kernels) {
  return {.per_thread = InputForm::of({{heads.matrices}}, kernels).bytes(kHeadTokens) +
                        PanelScratch::bytes(heads.matrices, kernels)};
}

HeadLinearNode::HeadLinearNode(const graph::HeadLinear& heads, const WeightStore& weights, Workers& workers)
    : workers_(workers),
      form_(InputForm::of({{heads.matrices}}, workers.kernels)),
      matrices_({heads.matrices}, weights, workers.kernels),
      heads_(heads.matrices->rows() / matrices_.width()),
      passed_(heads.passed) {}

void HeadLinearNode::run(int rows, const float* x, float* out) const {
  const int passes = ceil_div(rows, kHeadTokens);
  workers_.for_each(heads_ * passes, [&](int64_t index, int thread) {
    const int64_t head = index / passes;
    const auto first = static_cast<int>(index % passes) * kHeadTokens;
    const int64_t at = first * heads_ + head;
    run_head(head, std::min(kHeadTokens, rows - first), x + at * (form_.columns + passed_),
             out + at * (matrices_.width() + passed_), thread);
  });
}

void HeadLinearNode::run_head(int64_t head, int rows, const float* x, float* out, int thread) const {
  const Kernels& kernels = workers_.kernels;
  const int64_t out_stride = heads_ * (matrices_.width() + passed_);
  const Activations rounded(kernels, form_, rows, workers_.scratch.of_thread(thread));
  const PanelScratch scratch(workers_.scratch.of_thread(thread) + form_.bytes(kHeadTokens), kernels);
  for (int row = 0; row < rows; ++row, x += heads_ * (form_.columns + passed_)) {
    rounded.set(row, x);
    std::copy_n(x + form_.columns, passed_, out + row * out_stride + matrices_.width());
  }
  for (int64_t panel = 0; panel < matrices_.panels(); ++panel) {
    matrices_.multiply(head, {panel}, rounded, {0, rows}, scratch.sums, scratch.spare);
    matrices_.store({panel}, rows, scratch.sums, nullptr, out, out_stride);
  }
}

}  // namespace ridge::backends::cpu
