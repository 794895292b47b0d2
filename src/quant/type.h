#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace ridge::quant {

// The values are GGUF's type ids.
enum class Type : uint32_t {
  kF32 = 0,
  kF16 = 1,
  kQ4_0 = 2,
  kQ4_1 = 3,
  kQ5_0 = 6,
  kQ5_1 = 7,
  kQ8_0 = 8,
  kQ2_K = 10,
  kQ3_K = 11,
  kQ4_K = 12,
  kQ5_K = 13,
  kQ6_K = 14,
  kIQ2_XXS = 16,
  kIQ2_XS = 17,
  kIQ3_XXS = 18,
  kIQ1_S = 19,
  kIQ4_NL = 20,
  kIQ3_S = 21,
  kIQ2_S = 22,
  kIQ4_XS = 23,
  kIQ1_M = 29,
  kBF16 = 30,
  kMXFP4 = 39,
};

struct TypeInfo {
  Type type;
  std::string_view name;  // as llama.cpp spells it: "Q4_K"
  int block_values;       // 1 for the float types
  int block_bytes;
  // Both take a whole number of blocks, at any alignment.
  void (*decode)(const std::byte* blocks, float* values, int64_t count);
  void (*encode)(const float* values, std::byte* blocks, int64_t count);
  // The same, with each value's squared error weighted by its importance. Null for a type that has no choice to make.
  void (*encode_weighted)(const float* values, const float* importance, std::byte* blocks, int64_t count) = nullptr;
};

std::span<const TypeInfo> all_types();
const TypeInfo& info(Type type);

// In any letter case.
std::optional<Type> find_type(std::string_view name);

inline bool is_float(Type type) { return info(type).block_values == 1; }

// `count` is a whole number of blocks.
inline int64_t bytes_for(Type type, int64_t count) { return count / info(type).block_values * info(type).block_bytes; }

}  // namespace ridge::quant
