#pragma once

#include "primitives.cuh"
#include "tile_format.h"

// A kernel holds a copy of its inner loop for each format of a list.
namespace ridge::backends::cuda {

template <Format kValue>
struct FormatTag {
  static constexpr Format kFormat = kValue;
};

template <Format kFirst, Format... kRest>
struct FormatList {
  static constexpr bool kAllCommon = (is_common(kFirst) && ... && is_common(kRest));

  template <class Action>
  RIDGE_INLINE static void dispatch(Format format, Action action) {
    if constexpr (sizeof...(kRest) == 0) {
      action(FormatTag<kFirst>{});
    } else {
      format == kFirst ? action(FormatTag<kFirst>{}) : FormatList<kRest...>::dispatch(format, action);
    }
  }
};

template <class Common, class Rare>
struct EitherList {
  static constexpr bool kAllCommon = false;

  template <class Action>
  RIDGE_INLINE static void dispatch(Format format, Action action) {
    is_common(format) ? Common::dispatch(format, action) : Rare::dispatch(format, action);
  }
};

using CommonFormats = FormatList<Format::kQ4_K, Format::kHalf, Format::kQ6_K, Format::kQ8_0, Format::kQ4_0,
                                 Format::kQ5_K, Format::kQ5_0, Format::kQ4_1, Format::kQ5_1>;
using RareFormats =
    FormatList<Format::kIQ4_XS, Format::kQ3_K, Format::kIQ3_S, Format::kIQ3_XXS, Format::kMXFP4, Format::kIQ4_NL,
               Format::kQ2_K, Format::kIQ2_S, Format::kIQ2_XS, Format::kIQ2_XXS, Format::kIQ1_M, Format::kIQ1_S>;
using AllFormats = EitherList<CommonFormats, RareFormats>;

// Calls `action` with the format, which must be in the list, as a FormatTag.
template <class List = CommonFormats, class Action>
RIDGE_INLINE void with_format(Format format, Action action) {
  List::dispatch(format, action);
}

}  // namespace ridge::backends::cuda
