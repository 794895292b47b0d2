#include "backends/cpu/projection.h"

#include <algorithm>
#include <cstring>

namespace ridge::backends::cpu {
namespace {

// One token's share of a chunk.
constexpr int64_t record_bytes(Input input) {
  return input == Input::kInt8 ? kChunkGroups * sizeof(Int8Group) : kChunkColumns * sizeof(float);
}

int64_t sums_count(const Kernels& kernels) { return int64_t{kPassTokens} * kernels.panel_rows; }

}  // namespace

InputForm InputForm::of(const std::vector<graph::Projection>& parts, const Kernels& kernels) {
  InputForm form{parts[0].matrix->columns()};
  for (const graph::Projection& part : parts) {
    const Input input = input_of(*part.matrix, kernels);
    if (std::ranges::count(form.inputs, input) == 0) form.inputs.push_back(input);
  }
  return form;
}

uint64_t InputForm::bytes(int64_t rows) const {
  int64_t each = 0;
  for (const Input input : inputs) each += record_bytes(input);
  return ceil_div(columns, kChunkColumns) * rows * each;
}

Activations::Activations(const Kernels& kernels, const InputForm& form, int64_t rows, std::byte* memory)
    : kernels_(kernels), form_(form), rows_(rows) {
  for (const Input input : form.inputs) {
    starts_[static_cast<int>(input)] = memory;
    memory += ceil_div(form.columns, kChunkColumns) * chunk_stride(input);
  }
}

std::byte* Activations::record(Input input, int64_t row, int64_t chunk) const {
  return starts_[static_cast<int>(input)] + (chunk * rows_ + row) * record_bytes(input);
}

int64_t Activations::chunk_stride(Input input) const { return rows_ * record_bytes(input); }

void Activations::set(int64_t row, int64_t first, int64_t count, const float* x) const {
  for (const Input input : form_.inputs) {
    std::byte* to =
        record(input, row, first / kChunkColumns) + first % kChunkColumns * record_bytes(input) / kChunkColumns;
    if (input == Input::kInt8) {
      kernels_.quantize(x, count, to, chunk_stride(input));
      continue;
    }
    for (int64_t done = 0; done < count; done += kChunkColumns, to += chunk_stride(input)) {
      const int64_t columns = std::min<int64_t>(kChunkColumns, count - done);
      if (input == Input::kBf16) {
        kernels_.round_to_bf16(x + done, columns, reinterpret_cast<uint16_t*>(to));
      } else {
        std::memcpy(to, x + done, columns * sizeof(float));
      }
    }
  }
}

void Activations::set_normed(int64_t row, const float* x, const std::optional<DecodedNorm>& norm,
                             std::byte* spare) const {
  auto* normed = reinterpret_cast<float*>(spare);
  if (norm) norm->apply(kernels_, x, form_.columns, normed);
  set(row, norm ? normed : x);
}

void Activations::copy(int64_t from, int64_t to) const {
  for (int64_t chunk = 0; chunk * kChunkColumns < form_.columns; ++chunk) {
    for (const Input input : form_.inputs) {
      std::memcpy(record(input, to, chunk), record(input, from, chunk), record_bytes(input));
    }
  }
}

uint64_t PanelScratch::bytes(graph::Weight matrix, const Kernels& kernels) {
  const int64_t row_bytes = matrix->columns() * int64_t{sizeof(float)};
  return ScratchSize::aligned(2 * sums_count(kernels) * sizeof(float) +
                              std::max(row_bytes, PanelLayout(*matrix, kernels).panel_bytes()));
}

PanelScratch::PanelScratch(std::byte* memory, const Kernels& kernels)
    : sums(reinterpret_cast<float*>(memory)),
      up_sums(sums + sums_count(kernels)),
      spare(reinterpret_cast<std::byte*>(up_sums + sums_count(kernels))) {}

Projector::Projector(const graph::Projection& projection, const WeightStore& weights, const Kernels& kernels)
    : kernels_(&kernels), matrix_(&weights.matrix(projection.matrix)) {
  if (projection.bias == nullptr) return;
  const std::vector<float> values = projection.bias->to_floats();
  bias_.resize(matrix_->layout.panels() * kernels.panel_rows);
  for (int64_t slice = 0; slice * panels() < matrix_->layout.panels(); ++slice) {
    std::copy_n(&values[slice * width()], width(), &bias_[slice * panels() * kernels.panel_rows]);
  }
}

void Projector::multiply(int64_t slice, PanelSet panels, const Activations& x, Tokens tokens, float* sums,
                         std::byte* spare) const {
  const PanelLayout& layout = matrix_->layout;
  const int64_t height = kernels_->panel_rows;
  panels.first += slice * layout.slice_panels();
  if (bias_.empty()) std::fill_n(sums, height * panels.count * tokens.count, 0.0F);
  for (int i = 0; !bias_.empty() && i < panels.count * tokens.count; ++i) {
    std::copy_n(&bias_[panels[i / tokens.count] * height], height, sums + i * height);
  }
  PanelProduct product{.panel = spare,
                       .panel_stride = panels.stride * layout.panel_bytes(),
                       .panels = 1,
                       .columns = layout.columns(),
                       .activations = x.record(layout.input(), tokens.first),
                       .chunk_stride = x.chunk_stride(layout.input()),
                       .tokens = tokens.count,
                       .sums = sums,
                       .matrix_unit = kernels_->matrix_unit};
  if (matrix_->panels != nullptr) {
    product.panel = matrix_->panels + panels.first * layout.panel_bytes();
    product.panels = panels.count;
    return layout.kernel().multiply(product);
  }
  for (int i = 0; i < panels.count; ++i, product.sums += tokens.count * height) {
    layout.pack(panels[i], spare);
    layout.kernel().multiply(product);
  }
}

void Projector::store(PanelSet panels, int tokens, const float* sums, const float* residual, float* out,
                      int64_t stride) const {
  const int64_t height = kernels_->panel_rows;
  for (int i = 0; i < panels.count; ++i, sums += tokens * height) {
    const int64_t column = panels[i] * height;
    kernels_->store_panel(sums, tokens, static_cast<int>(std::min(height, width() - column)),
                          residual == nullptr ? nullptr : residual + column, out + column, stride);
  }
}

int streams_for(int64_t count, int tokens, const Workers& workers) {
  constexpr int kMostTokens = 2;  // more are bound by arithmetic
  constexpr int64_t kLeastSetsPerThread = 4;
  const int64_t most = tokens <= kMostTokens ? workers.streams : 1;
  return static_cast<int>(std::clamp<int64_t>(count / (workers.pool.size() * kLeastSetsPerThread), 1, most));
}

int64_t pieces_per_task(int64_t count, int64_t work, const Workers& workers) {
  constexpr int64_t kTasksPerThread = 16;
  // Enough to pay for handing a task out, but little enough that no thread waits long for the last.
  constexpr int64_t kLeastWork = 32 << 10;
  constexpr int64_t kMostWork = 256 << 10;
  const int64_t task_work = std::clamp(count * work / (workers.pool.size() * kTasksPerThread), kLeastWork, kMostWork);
  return std::max<int64_t>(1, task_work / work);
}

}  // namespace ridge::backends::cpu
