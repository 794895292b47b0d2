#include "quant/type.h"

#include <array>
#include <bit>
#include <cstring>

#include "base/ascii.h"
#include "base/error.h"
#include "quant/codec.h"
#include "quant/floats.h"

namespace ridge::quant {
namespace {

static_assert(std::endian::native == std::endian::little, "blocks and files are read in place");

template <class Block>
void decode_blocks(const std::byte* blocks, float* values, int64_t count) {
  for (int64_t done = 0; done < count; done += Block::kValues, blocks += sizeof(Block)) {
    Block block;
    std::memcpy(&block, blocks, sizeof block);
    decode_block(block, values + done);
  }
}

template <class Block>
constexpr bool kHasChoice = requires(const float* floats, Block block) { encode_block(floats, floats, block); };

template <class Block>
void encode_weighted(const float* values, const float* importance, std::byte* blocks, int64_t count) {
  for (int64_t done = 0; done < count; done += Block::kValues, blocks += sizeof(Block)) {
    Block block = {};
    if constexpr (kHasChoice<Block>) {
      encode_block(values + done, importance, block);
    } else {
      encode_block(values + done, block);
    }
    std::memcpy(blocks, &block, sizeof block);
    importance = advanced(importance, Block::kValues);
  }
}

template <class Block>
void encode_blocks(const float* values, std::byte* blocks, int64_t count) {
  encode_weighted<Block>(values, nullptr, blocks, count);
}

template <class Block>
constexpr TypeInfo describe(Type type, std::string_view name) {
  return {type,
          name,
          Block::kValues,
          sizeof(Block),
          decode_blocks<Block>,
          encode_blocks<Block>,
          kHasChoice<Block> ? encode_weighted<Block> : nullptr};
}

constexpr std::array kTypes = {
    describe<BlockF32>(Type::kF32, "F32"),
    describe<BlockF16>(Type::kF16, "F16"),
    describe<BlockBF16>(Type::kBF16, "BF16"),
    describe<BlockQ4_0>(Type::kQ4_0, "Q4_0"),
    describe<BlockQ4_1>(Type::kQ4_1, "Q4_1"),
    describe<BlockQ5_0>(Type::kQ5_0, "Q5_0"),
    describe<BlockQ5_1>(Type::kQ5_1, "Q5_1"),
    describe<BlockQ8_0>(Type::kQ8_0, "Q8_0"),
    describe<BlockQ4_K>(Type::kQ4_K, "Q4_K"),
    describe<BlockQ5_K>(Type::kQ5_K, "Q5_K"),
    describe<BlockQ6_K>(Type::kQ6_K, "Q6_K"),
    describe<BlockQ2_K>(Type::kQ2_K, "Q2_K"),
    describe<BlockQ3_K>(Type::kQ3_K, "Q3_K"),
    describe<BlockIQ1_S>(Type::kIQ1_S, "IQ1_S"),
    describe<BlockIQ1_M>(Type::kIQ1_M, "IQ1_M"),
    describe<BlockIQ2_XXS>(Type::kIQ2_XXS, "IQ2_XXS"),
    describe<BlockIQ2_XS>(Type::kIQ2_XS, "IQ2_XS"),
    describe<BlockIQ2_S>(Type::kIQ2_S, "IQ2_S"),
    describe<BlockIQ3_XXS>(Type::kIQ3_XXS, "IQ3_XXS"),
    describe<BlockIQ3_S>(Type::kIQ3_S, "IQ3_S"),
    describe<BlockIQ4_NL>(Type::kIQ4_NL, "IQ4_NL"),
    describe<BlockIQ4_XS>(Type::kIQ4_XS, "IQ4_XS"),
    describe<BlockMXFP4>(Type::kMXFP4, "MXFP4"),
};

}  // namespace

std::span<const TypeInfo> all_types() { return kTypes; }

const TypeInfo& info(Type type) {
  for (const TypeInfo& entry : kTypes) {
    if (entry.type == type) return entry;
  }
  throw InputError("{} is not the id of a supported tensor type", static_cast<uint32_t>(type));
}

std::optional<Type> find_type(std::string_view name) {
  for (const TypeInfo& entry : kTypes) {
    if (equal_ignoring_case(entry.name, name)) return entry.type;
  }
  return std::nullopt;
}

}  // namespace ridge::quant
