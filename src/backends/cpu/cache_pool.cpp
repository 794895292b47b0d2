#include "backends/cpu/cache_pool.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/arithmetic.h"
#include "base/half.h"

namespace ridge::backends::cpu {
namespace {

constexpr int64_t kHalfBytes = sizeof(uint16_t);

HeadLayout layout_of(const graph::Cache& shape, const Kernels& kernels) {
  HeadLayout layout{.head_dim = shape.head_dim,
                    .value_dim = shape.value_dim(),
                    .value_stride = round_up(shape.value_dim(), kernels.panel_rows),
                    .int8 = shape.type == graph::CacheType::kQ8_0,
                    .latent = shape.latent_values != 0};
  const int64_t column_bytes = graph::kPageTokens * (layout.int8 ? 1 : kHalfBytes);
  const int64_t scale_bytes =
      layout.int8 ? kHalfBytes * graph::kPageTokens * ceil_div(shape.head_dim, Int8Group::kValues) : 0;
  layout.key_scales = shape.head_dim * column_bytes;
  layout.values = layout.key_scales + scale_bytes;
  layout.value_scales = layout.values + layout.value_stride * column_bytes;
  layout.bytes = layout.latent ? layout.values : layout.value_scales + scale_bytes;
  return layout;
}

int64_t layer_bytes_of(const graph::Cache& shape, const Kernels& kernels) {
  if (shape.kind == graph::CacheKind::kRecurrent) return round_up(shape.state_values * int64_t{sizeof(float)}, 64);
  return layout_of(shape, kernels).bytes * shape.kv_heads;
}

}  // namespace

int64_t CachePool::page_bytes(const graph::Cache& shape, const Kernels& kernels) {
  return layer_bytes_of(shape, kernels) * shape.layers;
}

CachePool::CachePool(const graph::Cache& shape, int pages, const Kernels& kernels)
    : kernels_(&kernels),
      shape_(shape),
      layout_(layout_of(shape, kernels)),
      layer_bytes_(layer_bytes_of(shape, kernels)),
      memory_(page_bytes() * pages, HostBuffer::Pages::kSmall) {}

void CachePool::store(std::byte* head, int slot, const float* key, const float* value) const {
  const int64_t value_at = int64_t{slot} * layout_.value_stride;
  if (layout_.int8) {
    store_int8(key, graph::kPageTokens, head + slot, head + layout_.key_scales + slot * kHalfBytes);
    if (layout_.latent) return;
    return store_int8(value, 1, head + layout_.values + value_at, head + layout_.value_scales + slot * kHalfBytes);
  }
  std::array<uint16_t, kMaxHeadDim> halves;
  kernels_->to_halves(key, layout_.head_dim, halves.data());
  uint16_t* keys = reinterpret_cast<uint16_t*>(head) + slot;
  for (int64_t column = 0; column < layout_.head_dim; ++column) keys[column * graph::kPageTokens] = halves[column];
  if (layout_.latent) return;
  kernels_->to_halves(value, layout_.head_dim, reinterpret_cast<uint16_t*>(head + layout_.values) + value_at);
}

void CachePool::store_int8(const float* x, int64_t stride, std::byte* codes, std::byte* scales) const {
  for (int first = 0; first < layout_.head_dim; first += Int8Group::kValues) {
    const int count = std::min(Int8Group::kValues, layout_.head_dim - first);
    std::array<float, Int8Group::kValues> padded{};
    std::copy_n(x + first, count, padded.begin());
    Int8Group group;
    kernels_->quantize(padded.data(), Int8Group::kValues, reinterpret_cast<std::byte*>(&group), 0);
    for (int i = 0; i < count; ++i) codes[(first + i) * stride] = static_cast<std::byte>(group.codes[i]);
    const uint16_t scale = f32_to_f16(group.scale);
    std::memcpy(scales + kHalfBytes * graph::kPageTokens * (first / Int8Group::kValues), &scale, sizeof scale);
  }
}

void CachePool::copy(int32_t from, int32_t to) const {
  if (from != to && page_bytes() > 0) std::memcpy(layer(to, 0), layer(from, 0), page_bytes());
}

}  // namespace ridge::backends::cpu
