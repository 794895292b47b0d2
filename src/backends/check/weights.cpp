#include "backends/check/weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <string>

#include "base/half.h"

namespace ridge::backends::check {
namespace {

using quant::Type;

// Any bytes make a valid block once its f16 fields are finite. Filling them in is far quicker than encoding, and
// reaches bit patterns that an encoder never writes. Types that are not listed here are encoded.
struct ScaleFields {
  Type type;
  int offset;       // of the scale
  float deviation;  // of the values of a random block whose scale is 1
  float minimum;    // the field after the scale, as the multiple of it that centres the values; 0 if there is none
};

constexpr std::array<ScaleFields, 20> kScaleFields{{
    {Type::kQ4_0, 0, 4.6F, 0},      {Type::kQ4_1, 0, 4.6F, -7.5F}, {Type::kQ5_0, 0, 9.2F, 0},
    {Type::kQ5_1, 0, 9.2F, -15.5F}, {Type::kQ8_0, 0, 74, 0},       {Type::kQ4_K, 0, 260, 7.5F},
    {Type::kQ5_K, 0, 530, 15.5F},   {Type::kQ6_K, 208, 1370, 0},   {Type::kQ2_K, 80, 14, 1.5F},
    {Type::kQ3_K, 108, 43, 0},      {Type::kIQ1_S, 0, 7.4F, 0},    {Type::kIQ1_M, 48, 7.4F, 0},
    {Type::kIQ2_XXS, 0, 51, 0},     {Type::kIQ2_XS, 0, 51, 0},     {Type::kIQ2_S, 0, 51, 0},
    {Type::kIQ3_XXS, 0, 143, 0},    {Type::kIQ3_S, 0, 142, 0},     {Type::kIQ4_NL, 0, 70, 0},
    {Type::kIQ4_XS, 0, 1285, 0},    {Type::kMXFP4, 0, 5.9F, 0},
}};

const ScaleFields* find_scale_fields(Type type) {
  const auto* found = std::ranges::find(kScaleFields, type, &ScaleFields::type);
  return found == kScaleFields.end() ? nullptr : found;
}

void store_f16(std::byte* target, float value) {
  const uint16_t bits = f32_to_f16(value);
  std::memcpy(target, &bits, sizeof bits);
}

void store_scale(Type type, std::byte* target, float value) {
  if (type == Type::kMXFP4) {
    *target = static_cast<std::byte>(128 + std::lround(std::log2(std::abs(value))));
  } else if (type == Type::kIQ1_M) {
    for (int i = 0; i < 4; ++i) {
      std::byte& top = target[2 * i + 1];
      top = (top & std::byte{15}) | static_cast<std::byte>(f32_to_f16(value) >> 4 * i << 4);
    }
  } else {
    store_f16(target, value);
  }
}

void set_scales(const ScaleFields& fields, std::span<std::byte> blocks, float deviation, Random& random) {
  const size_t block_bytes = quant::info(fields.type).block_bytes;
  for (size_t at = fields.offset; at < blocks.size(); at += block_bytes) {
    const float scale = deviation / fields.deviation * random.uniform(0.6F, 1.4F) * random.sign();
    store_scale(fields.type, &blocks[at], scale);
    if (fields.minimum != 0) store_f16(&blocks[at + 2], scale * fields.minimum * random.uniform(0.8F, 1.2F));
  }
}

void fill_random(std::span<std::byte> bytes, Random& random) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
    const uint64_t word = random.bits();
    std::memcpy(&bytes[at], &word, std::min(sizeof word, bytes.size() - at));
  }
}

}  // namespace

std::byte* Weights::allocate(Type type, int64_t columns, int64_t rows) {
  std::byte* data = storage_.emplace_back(quant::bytes_for(type, columns) * rows + 1).data() + 1;
  format::Tensor tensor{"weight." + std::to_string(tensors_.size()), type, {columns}, data};
  if (rows != 1) tensor.shape.push_back(rows);
  tensors_.push_back(std::move(tensor));
  return data;
}

graph::Weight Weights::random(Type type, int64_t columns, int64_t rows, float deviation) {
  std::byte* data = allocate(type, columns, rows);
  const int64_t row_bytes = quant::bytes_for(type, columns);
  if (const ScaleFields* fields = find_scale_fields(type)) {
    const std::span<std::byte> blocks(data, row_bytes * rows);
    fill_random(blocks, random_);
    set_scales(*fields, blocks, deviation, random_);
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      quant::info(type).encode(random_.normals(columns, deviation).data(), data + row * row_bytes, columns);
    }
  }
  return &tensors_.back();
}

graph::Weight Weights::full_range(Type type, int64_t columns, int64_t rows) {
  constexpr std::array<int, 5> kFills{0xff, 0x80, 0x7f, 0x01, 0x81};
  constexpr float kDeviation = 0.05F;
  std::byte* data = allocate(type, columns, rows);
  const int64_t row_bytes = quant::bytes_for(type, columns);
  for (int64_t row = 0; row < rows; ++row) {
    const std::span<std::byte> blocks(data + row * row_bytes, row_bytes);
    if (const ScaleFields* fields = find_scale_fields(type)) {
      // In MXFP4 both nibbles of 0x80 are zeros.
      std::memset(blocks.data(), kFills[row % kFills.size()] | (type == Type::kMXFP4 ? 0x10 : 0), row_bytes);
      set_scales(*fields, blocks, kDeviation, random_);
    } else {
      const std::vector<float> values(columns, kDeviation * random_.sign());
      quant::info(type).encode(values.data(), blocks.data(), columns);
    }
  }
  return &tensors_.back();
}

graph::Weight Weights::floats(std::span<const float> values, int64_t columns) {
  std::memcpy(allocate(Type::kF32, columns, std::ssize(values) / columns), values.data(), values.size_bytes());
  return &tensors_.back();
}

graph::Weight Weights::table(std::vector<float> values, int64_t columns) {
  for (float& value : values) value = std::round(value * 64) / 64;
  return floats(values, columns);
}

graph::Norm Weights::norm(int64_t columns) {
  std::vector<float> gain(columns);
  for (float& value : gain) value = random_.uniform(0.5F, 1.5F);
  return {floats(gain, columns), 1e-5F};
}

}  // namespace ridge::backends::check
