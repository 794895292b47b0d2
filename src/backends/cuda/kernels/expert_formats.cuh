#pragma once

#include "format_lists.cuh"

namespace ridge::backends::cuda {

// The block formats for which is_frequent() holds, the likeliest first.
template <Format... kMore>
using FrequentFormatsAnd = FormatList<Format::kQ4_K, Format::kMXFP4, Format::kQ6_K, Format::kQ8_0, kMore...,
                                      Format::kQ5_K, Format::kQ4_0, Format::kQ5_0, Format::kQ4_1, Format::kQ5_1>;

}  // namespace ridge::backends::cuda
