#include "backends/cuda/formats.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace ridge::backends::cuda {

Format format_of(const format::Tensor& tensor) {
  using quant::Type;
  constexpr std::pair<Type, Format> kFormats[] = {
      {Type::kQ4_0, Format::kQ4_0},       {Type::kQ4_1, Format::kQ4_1},     {Type::kQ5_0, Format::kQ5_0},
      {Type::kQ5_1, Format::kQ5_1},       {Type::kQ8_0, Format::kQ8_0},     {Type::kQ4_K, Format::kQ4_K},
      {Type::kQ5_K, Format::kQ5_K},       {Type::kQ6_K, Format::kQ6_K},     {Type::kMXFP4, Format::kMXFP4},
      {Type::kIQ4_NL, Format::kIQ4_NL},   {Type::kIQ4_XS, Format::kIQ4_XS}, {Type::kQ2_K, Format::kQ2_K},
      {Type::kQ3_K, Format::kQ3_K},       {Type::kIQ1_S, Format::kIQ1_S},   {Type::kIQ1_M, Format::kIQ1_M},
      {Type::kIQ2_XXS, Format::kIQ2_XXS}, {Type::kIQ2_XS, Format::kIQ2_XS}, {Type::kIQ2_S, Format::kIQ2_S},
      {Type::kIQ3_XXS, Format::kIQ3_XXS}, {Type::kIQ3_S, Format::kIQ3_S}};
  if (quant::is_float(tensor.type)) return Format::kHalf;
  for (const auto& [type, format] : kFormats) {
    if (type == tensor.type) return format;
  }
  throw InputError("{} has type {}, for which the CUDA backend has no kernel", tensor.name,
                   quant::info(tensor.type).name);
}

bool all_common(const Projections& projections) {
  return std::all_of(projections.parts, projections.parts + projections.count,
                     [](const Part& part) { return is_common(part.matrix.format); });
}

bool all_quantized(const Projections& projections) {
  return std::none_of(projections.parts, projections.parts + projections.count,
                      [](const Part& part) { return part.matrix.format == Format::kHalf; });
}

}  // namespace ridge::backends::cuda
