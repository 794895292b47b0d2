#include "graph/weight_views.h"

#include <algorithm>

#include "base/host_memory.h"
#include "format/tensor_views.h"

namespace ridge::graph {

using format::Tensor;

int total(const Runs& runs) {
  int count = 0;
  for (const Run& run : runs) count += run.count;
  return count;
}

Runs joined(const Runs& runs) {
  Runs result;
  for (const Run& run : runs) {
    if (!result.empty() && result.back().end() == run.first) {
      result.back().count += run.count;
    } else {
      result.push_back(run);
    }
  }
  return result;
}

std::byte* WeightViews::allocate(Tensor& part, const Tensor& source) {
  if (use_ == ShareUse::kOutline || !format::has_data(source)) return nullptr;
  // The heap might keep what is freed.
  const auto bytes = std::make_shared<HostBuffer>(part.bytes(), HostBuffer::Pages::kSmall);
  copies_[&part] = bytes;
  part.data = bytes->data();
  return bytes->data();
}

Weight WeightViews::rows(Weight tensor, const Runs& runs) {
  if (tensor == nullptr || tensor->shape.size() < 2 || total(runs) == tensor->shape[1]) return tensor;
  if (runs.size() == 1) return keep(format::row_view(*tensor, tensor->name, runs[0].first, runs[0].count));
  Tensor& part = *keep({tensor->name, tensor->type, {tensor->columns(), total(runs)}});
  if (std::byte* to = allocate(part, *tensor)) {
    for (const Run& run : runs) to = std::copy_n(tensor->row(run.first), run.count * tensor->row_bytes(), to);
    tensor->release_rows(0, tensor->rows());
  }
  return &part;
}

Weight WeightViews::columns(Weight tensor, const Runs& runs) {
  if (tensor == nullptr || total(runs) == tensor->columns()) return tensor;
  const auto bytes = [&](int count) { return quant::bytes_for(tensor->type, count); };
  Tensor& part = *keep(runs.size() == 1 ? *tensor : Tensor{tensor->name, tensor->type, tensor->shape});
  part.shape[0] = total(runs);
  if (runs.size() == 1) {
    part.row_stride = tensor->row_bytes();
    if (part.data != nullptr) part.data += bytes(runs[0].first);
    for (const std::byte*& slice : part.slices) slice += bytes(runs[0].first);
  } else if (std::byte* to = allocate(part, *tensor)) {
    for (int64_t row = 0; row < tensor->rows(); ++row) {
      for (const Run& run : runs) to = std::copy_n(tensor->row(row) + bytes(run.first), bytes(run.count), to);
    }
    tensor->release_rows(0, tensor->rows());
  }
  return &part;
}

Weight WeightViews::members(Weight stack, Run run) {
  if (run.count == stack->shape[2]) return stack;
  Tensor part = *stack;
  part.shape[2] = run.count;
  if (part.data != nullptr) part.data = stack->row(run.first * stack->shape[1]);
  if (!part.slices.empty()) part.slices.assign(stack->slices.begin() + run.first, stack->slices.begin() + run.end());
  return keep(std::move(part));
}

}  // namespace ridge::graph
