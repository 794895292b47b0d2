#pragma once

#include <type_traits>

#include "../../../quant/codebooks.h"
#include "primitives.cuh"
#include "tile_format.h"

// The codebooks as kernels read them. An entry is one or two words of codes, each in the order 0, 2, 1, 3.
namespace ridge::backends::cuda {

// Unlike __byte_perm, a selector with bit 3 set gives its byte's sign, eight times.
RIDGE_INLINE uint32_t permute(uint32_t low, uint32_t high, uint32_t selectors) {
  uint32_t result;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selectors));
  return result;
}

template <Format kFormat>
using BookEntry = std::conditional_t<layout_of(kFormat).entry_bytes() == 4, uint32_t, uint2>;

template <Format kFormat>
struct BookWords {
  alignas(128) uint32_t words[layout_of(kFormat).book_bytes() / 4];
};

// Magnitudes are stored as positive values, and ternary entries as shifted down.
template <Format kFormat>
constexpr BookWords<kFormat> make_book() {
  constexpr TileLayout kLayout = layout_of(kFormat);
  constexpr quant::Codebook kBook = kFormat == Format::kIQ3_XXS   ? quant::kIQ3_XXSBook
                                    : kFormat == Format::kIQ3_S   ? quant::kIQ3_SBook
                                    : kFormat == Format::kIQ2_XXS ? quant::kIQ2_XXSBook
                                    : kFormat == Format::kIQ2_XS  ? quant::kIQ2_XSBook
                                    : kFormat == Format::kIQ2_S   ? quant::kIQ2_SBook
                                                                  : quant::kIQ1Book;
  static_assert(kBook.entries == kLayout.entries && kBook.width == kLayout.entry_bytes());
  BookWords<kFormat> book = {};
  for (int i = 0; i < kBook.entries * kBook.width; ++i) {
    const int value = kBook.value(i / kBook.width, i % kBook.width);
    const uint32_t code = kLayout.middle() + (kLayout.coding == Coding::kTernary ? 8 * value - 1 : value);
    book.words[i / 4] |= code << (i % 2 * 16 + i % 4 / 2 * 8);
  }
  return book;
}

template <Format kFormat>
__device__ const BookWords<kFormat> kBookWords = make_book<kFormat>();

// An index is byte `byte` of `low`, below the same byte of `high`.
RIDGE_INLINE uint32_t index_in(uint32_t low, uint32_t high, int byte) {
  return permute(low, high, 0xcc40 + byte * 0x11);
}

// Reads through L1, which needs no preparation.
struct CachedBook {
  template <Format kFormat>
  RIDGE_INLINE static BookEntry<kFormat> at_index(uint32_t index) {
    constexpr Format kOwner = kFormat == Format::kIQ1_M ? Format::kIQ1_S : kFormat;
    return __ldg(reinterpret_cast<const BookEntry<kFormat>*>(kBookWords<kOwner>.words) + index);
  }

  template <Format kFormat>
  RIDGE_INLINE BookEntry<kFormat> entry(uint32_t low, uint32_t high, int byte) const {
    return at_index<kFormat>(index_in(low, high, byte));
  }
};

// Reads from shared memory, where each entry is repeated along its row of banks as often as there is room. Lanes take
// different copies, so that they meet in a bank seldom or never.
struct SharedBook {
  // `bytes` is a power of two, and holds the book, four times if its entries are single words.
  template <Format kFormat>
  RIDGE_INLINE static SharedBook at_offset(int offset, int bytes) {
    constexpr TileLayout kLayout = layout_of(kFormat);
    const int stride = min(bytes / kLayout.entries, 128);
    return {shared_address(shared_memory) + offset + (lane_index() * kLayout.entry_bytes() & (stride - 1)), stride};
  }

  // The whole block calls this, and a barrier follows.
  template <Format kFormat>
  RIDGE_INLINE static void fill(int offset, int bytes) {
    constexpr TileLayout kLayout = layout_of(kFormat);
    const int stride = min(bytes / kLayout.entries, 128), shift = __ffs(stride) - 1;
#pragma unroll 4
    for (int place = 16 * threadIdx.x; place < stride * kLayout.entries; place += 16 * blockDim.x) {
      const BookEntry<kFormat> first = CachedBook::at_index<kFormat>(place >> shift);
      if constexpr (sizeof first == 4) {
        at<uint4>(shared_memory, offset + place) = {first, first, first, first};
      } else {
        const uint2 second = stride > 8 ? first : CachedBook::at_index<kFormat>((place >> shift) + 1);
        at<uint4>(shared_memory, offset + place) = {first.x, first.y, second.x, second.y};
      }
    }
  }

  // The address takes one instruction, or two with high bits, which the compiler would otherwise spread over three.
  template <Format kFormat>
  RIDGE_INLINE BookEntry<kFormat> entry(uint32_t low, uint32_t high, int byte) const {
    uint32_t address;
    if constexpr (layout_of(kFormat).tail_bytes == 0) {
      address = __dp4a(low, static_cast<uint32_t>(stride) << 8 * byte, first_copy);
    } else {
      asm("mad.lo.u32 %0, %1, %2, %3;" : "=r"(address) : "r"(index_in(low, high, byte)), "r"(stride), "r"(first_copy));
    }
    // Left alone, the compiler would load an entry's two words apart.
    BookEntry<kFormat> entry;
    if constexpr (sizeof entry == 4) {
      asm("ld.shared.u32 %0, [%1];" : "=r"(entry) : "r"(address));
    } else {
      asm("ld.shared.v2.u32 {%0, %1}, [%2];" : "=r"(entry.x), "=r"(entry.y) : "r"(address));
    }
    return entry;
  }

  uint32_t first_copy;  // this lane's, as an address in shared memory
  int stride;
};

}  // namespace ridge::backends::cuda
