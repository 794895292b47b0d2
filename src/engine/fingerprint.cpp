#include "engine/fingerprint.h"

#include <fmt/core.h>

#include <algorithm>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "models/adapter.h"

namespace ridge::engine {

std::string fingerprint(const models::Model& model) {
  constexpr int64_t kBytesAtOnce = 64 << 20;
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  const auto add = [&state](std::string_view text) { XXH3_128bits_update(&state, text.data(), text.size()); };
  add(model.file.source() == format::Source::kGguf ? "gguf " : "folder ");
  for (const auto& [key, value] : model.file.metadata().entries()) {
    if (!key.starts_with(model.file.architecture())) continue;
    add(fmt::format("{} {} {} ", key, format::name_of(value.type), value.encoded.size()));
    add(value.encoded);
  }
  const auto add_tensor = [&](const format::Tensor& tensor) {
    add(fmt::format("{} {} {}x{} ", tensor.name, quant::info(tensor.type).name, tensor.columns(), tensor.rows()));
    const int64_t rows_at_once =
        tensor.slices.empty() ? std::max<int64_t>(kBytesAtOnce / tensor.row_bytes(), 1) : tensor.shape[1];
    for (int64_t row = 0; row < tensor.rows(); row += rows_at_once) {
      const int64_t rows = std::min(rows_at_once, tensor.rows() - row);
      XXH3_128bits_update(&state, tensor.row(row), rows * tensor.row_bytes());
      tensor.release_rows(row, rows);
    }
  };
  for (const format::Tensor& tensor : model.file.tensors()) add_tensor(tensor);
  for (const graph::Weight weight : models::adapter_weights(model)) add_tensor(*weight);
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace ridge::engine
