#pragma once

#include "codebook.cuh"
#include "plain_codes.cuh"

// How a lane's codes lie in a slice of the formats that are not common. A quad is a row's four columns of one step, in
// the order 0, 2, 1, 3, and quads are numbered 2 * step + odd.
//
// - 2 and 3 bits: each of four words has four quads in the bytes' pairs of bits. Then each row has a word of third
//   bits.
// - kLevels: a word for each step, with the even row's nibbles and then the odd row's.
// - Codebooks: the indices' low bytes, by quad or by 2 * octet + odd. Then each row has a word of signs, unless it is
//   kTernary. The tail has the indices' high bits, and kTernary's shifts above them.
namespace ridge::backends::cuda {

RIDGE_INLINE uint32_t select_bits(uint32_t mask, uint32_t where_set, uint32_t where_clear) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0xca;" : "=r"(result) : "r"(mask), "r"(where_set), "r"(where_clear));
  return result;
}

// The codes of levels 4 * index to 4 * index + 3.
constexpr uint32_t level_codes(Format format, int index) {
  const int8_t* levels = format == Format::kMXFP4 ? quant::kMXFP4Levels : quant::kIQ4Levels;
  uint32_t word = 0;
  for (int i = 0; i < 4; ++i)
    word |= static_cast<uint32_t>(layout_of(format).middle() + levels[4 * index + i]) << 8 * i;
  return word;
}

template <Format kFormat, int kIndex>
inline constexpr uint32_t kLevelCodes = level_codes(kFormat, kIndex);

// Has the interface of Codes.
template <Format kFormat>
struct LowBitCodes : Codes<layout_of(kFormat).bits> {
  using Planes = Codes<layout_of(kFormat).bits>;
  static constexpr int kBits = layout_of(kFormat).bits;
  static constexpr Coding kCoding = layout_of(kFormat).coding;
  static constexpr int kTailBytes = layout_of(kFormat).tail_bytes;
  static constexpr int kIndexWords = kCoding == Coding::kQuads ? 4 : 2;
  static constexpr int kTailBits = 2 * kTailBytes / kIndexWords;  // of an index
  static constexpr int kOddByteUnit = 1;
  using Tail = std::conditional_t<kTailBytes == 4, uint32_t, std::conditional_t<kTailBytes == 2, uint16_t, uint8_t>>;

  uint32_t tail;

  RIDGE_INLINE void load(const char* slice) {
    Planes::load(slice);
    tail = tail_of(slice, lane_index());
  }

  template <class Book = CachedBook>
  RIDGE_INLINE uint32_t bytes(int step, int odd, const Book& book = {}) const {
    return decode([this](int index) { return this->words[index]; }, tail, step, odd, book);
  }

  RIDGE_INLINE uint32_t get(int pair, int odd) const {
    const uint32_t quad = bytes(pair / 2, odd);
    return pair % 2 ? __byte_perm(quad, 0, 0x4341) : quad & 0x00ff00ffU;
  }

  RIDGE_INLINE static uint2 bytes_of(const char* slice, int lane, int step) {
    const auto word = [&](int index) { return Planes::word_of(slice, lane, index); };
    const uint32_t tail = tail_of(slice, lane);
    return {decode(word, tail, step, 0, CachedBook{}), decode(word, tail, step, 1, CachedBook{})};
  }

  // Where the stored tail has the high bits of index n. tail_of() moves them to byte n % 4.
  RIDGE_INLINE static constexpr int tail_shift(int n) {
    const int byte = n % 4;
    return n / 4 * kTailBits + (kTailBytes == 2 ? byte % 2 * 8 + byte / 2 * 4 : byte * 2 * kTailBytes);
  }

 private:
  static constexpr uint32_t kEachByte = 0x01010101U;

  RIDGE_INLINE static uint32_t tail_of(const char* slice, int lane) {
    if constexpr (kTailBytes == 0) return 0;
    uint32_t bits = read<Tail>(slice, layout_of(kFormat).tail_offset() + kTailBytes * lane);
    if (kTailBytes == 2) bits |= bits >> 4 << 16;
    if (kTailBytes == 1) bits |= bits << 12 | bits << 6 | bits << 18;
    return bits;
  }

  template <class Word, class Book>
  RIDGE_INLINE static uint32_t decode(Word word, uint32_t tail, int step, int odd, const Book& book) {
    if constexpr (kCoding == Coding::kPlain) {
      const uint32_t low = word(step / 2) >> (step % 2 * 4 + 2 * odd) & 3 * kEachByte;
      if constexpr (kBits == 2) {
        return low;
      } else {
        return mask_or(__funnelshift_r(word(4 + odd), word(4 + odd), step + 30), 4 * kEachByte, low);
      }
    } else if constexpr (kCoding == Coding::kLevels) {
      return pick_levels(word(step), odd);
    } else {
      const int n = kCoding == Coding::kQuads ? 2 * step + odd : step / 2 * 2 + odd;
      const uint32_t high = tail >> n / 4 * kTailBits & (layout_of(kFormat).entries / 256 - 1) * kEachByte;
      const uint32_t codes = half_of(book.template entry<kFormat>(word(n / 4), high, n % 4), step % 2);
      if constexpr (kCoding == Coding::kTernary) {
        return codes + (tail >> (tail_shift(n) + 3) & 1) * (2 * kEachByte);
      } else {
        const uint32_t negative = permute(word(kIndexWords + odd) << step, 0, 0xba98);
        // Where every magnitude is odd, negating one flips all its bits but the lowest.
        if (kFormat == Format::kIQ3_S) return codes ^ (negative & (2 * layout_of(kFormat).middle() - 2) * kEachByte);
        return select_bits(negative, 2 * layout_of(kFormat).middle() * kEachByte - codes, codes);
      }
    }
  }

  RIDGE_INLINE static uint32_t half_of(uint32_t entry, int /*second*/) { return entry; }
  RIDGE_INLINE static uint32_t half_of(uint2 entry, int second) { return second ? entry.y : entry.x; }

  RIDGE_INLINE static uint32_t pick_levels(uint32_t nibbles, int odd) {
    const auto low = [odd](uint32_t picks) {
      return permute(kLevelCodes<kFormat, 0>, kLevelCodes<kFormat, 1>, picks >> 16 * odd);
    };
    const auto high = [odd](uint32_t picks) {
      return permute(kLevelCodes<kFormat, 2>, kLevelCodes<kFormat, 3>, picks >> 16 * odd);
    };
    // Where no code has its top bit set, each half of the table gives zeros for the other's nibbles.
    if constexpr (layout_of(kFormat).middle() <= 64) return low(nibbles) + high(nibbles ^ 0x88888888U);
    const uint32_t picks = nibbles & 0x77777777U;
    return select_bits(permute(nibbles << 4, nibbles, odd ? 0xfbea : 0xd9c8), high(picks), low(picks));
  }
};

}  // namespace ridge::backends::cuda
