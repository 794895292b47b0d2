// IQ1, IQ2 and IQ3: each run of four or eight values is an entry of a codebook. An encoder finds each group's best
// scale, derives the factor from the largest, and then lets each group pick again among the scales that it can have.

#include "quant/codebook_search.h"
#include "quant/codec.h"
#include "quant/grid_search.h"

namespace ridge::quant {
namespace {

constexpr int kOctet = 8;

// What an octet's `signs` can say.
enum class Signs { kAny, kEvenParity, kShiftOfOctet, kShiftOfGroup };

template <const Codebook& kCodebook, Signs kSignRule>
struct Scheme {
  static constexpr const Codebook& kBook = kCodebook;
  static constexpr Signs kSigns = kSignRule;
  static constexpr bool kShifted = kSigns == Signs::kShiftOfOctet || kSigns == Signs::kShiftOfGroup;
  static constexpr int kTopScale = kShifted ? 7 : 15;
  static constexpr int kTopValue = kShifted ? 9 : kBook.levels[kBook.level_count - 1];

  static int value(const Octet& octet, int i) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers
    const int entry_value = kCodebookValues<kCodebook>.values[octet.entries[i / kBook.width]][i % kBook.width];
    if (kShifted) return 8 * entry_value + (octet.signs != 0 ? -1 : 1);
    return (octet.signs >> i & 1) != 0 ? -entry_value : entry_value;
  }
};

template <class Block>
struct SchemeOf;
template <>
struct SchemeOf<BlockIQ1_S> : Scheme<kIQ1Book, Signs::kShiftOfGroup> {};
template <>
struct SchemeOf<BlockIQ1_M> : Scheme<kIQ1Book, Signs::kShiftOfOctet> {};
template <>
struct SchemeOf<BlockIQ2_XXS> : Scheme<kIQ2_XXSBook, Signs::kEvenParity> {};
template <>
struct SchemeOf<BlockIQ2_XS> : Scheme<kIQ2_XSBook, Signs::kEvenParity> {};
template <>
struct SchemeOf<BlockIQ2_S> : Scheme<kIQ2_SBook, Signs::kAny> {};
template <>
struct SchemeOf<BlockIQ3_XXS> : Scheme<kIQ3_XXSBook, Signs::kEvenParity> {};
template <>
struct SchemeOf<BlockIQ3_S> : Scheme<kIQ3_SBook, Signs::kAny> {};

// The inverses of octet() and factor_bits().

void store(int n, const Octet& octet, BlockIQ1_S& block) {
  block.low[n] = octet.entries[0];
  block.groups[n / 4] |= octet.entries[0] >> 8 << n % 4 * 3 | octet.scale << 12 | octet.signs << 15;
}

void store(int n, const Octet& octet, BlockIQ1_M& block) {
  block.low[n] = octet.entries[0];
  set_field<4>(block.high, n, octet.entries[0] >> 8 | octet.signs << 3);
  block.scales[n / 8] |= octet.scale << n % 8 / 2 * 3;
}

uint32_t signs_and_scale(int n, const Octet& octet) {
  return static_cast<uint32_t>(octet.signs & 127) << n % 4 * 7 | static_cast<uint32_t>(octet.scale) << 28;
}

void store(int n, const Octet& octet, BlockIQ2_XXS& block) {
  block.groups[n / 4].entries[n % 4] = octet.entries[0];
  block.groups[n / 4].signs |= signs_and_scale(n, octet);
}

void store(int n, const Octet& octet, BlockIQ2_XS& block) {
  block.octets[n] = octet.entries[0] | (octet.signs & 127) << 9;
  set_field<4>(block.scales, n / 2, octet.scale);
}

void store(int n, const Octet& octet, BlockIQ2_S& block) {
  block.low[n] = octet.entries[0];
  block.signs[n] = octet.signs;
  set_field<2>(block.high, n, octet.entries[0] >> 8);
  set_field<4>(block.scales, n / 2, octet.scale);
}

void store(int n, const Octet& octet, BlockIQ3_XXS& block) {
  for (int i = 0; i < 2; ++i) block.low[2 * n + i] = octet.entries[i];
  block.signs[n / 4] |= signs_and_scale(n, octet);
}

void store(int n, const Octet& octet, BlockIQ3_S& block) {
  for (int i = 0; i < 2; ++i) {
    block.low[2 * n + i] = octet.entries[i];
    set_field<1>(block.high, 2 * n + i, octet.entries[i] >> 8);
  }
  block.signs[n] = octet.signs;
  set_field<4>(block.scales, n / 4, octet.scale);
}

template <class Block>
void store_factor(uint16_t bits, Block& block) {
  block.d = bits;
}

void store_factor(uint16_t bits, BlockIQ1_M& block) {
  for (int i = 0; i < 4; ++i) block.scales[i] |= (bits >> 4 * i & 15) << 12;
}

template <const Codebook& kBook>
const CodebookSearch& search_of() {
  static const CodebookSearch search(kBook);
  return search;
}

// The values that share a scale. Where signs are stored apart, the entries are matched with magnitudes.
template <class Block>
class Group {
  using S = SchemeOf<Block>;
  static constexpr int kOctets = Block::kGroupValues / kOctet, kVectors = Block::kGroupValues / kLanes;

 public:
  struct Choice {
    std::array<Octet, kOctets> octets = {};
    float xv = 0, vv = 0;  // weighted sums over the values x and the integers v that stand for them

    // Less a constant.
    float error(float scale) const { return scale * (scale * vv - 2 * xv); }
    float best_scale() const { return xv > 0 ? xv / vv : 0; }
  };

  Group() = default;
  Group(const float* values, const float* importance)
      : peak_(std::abs(farthest_from_zero(values, Block::kGroupValues))) {
    std::memcpy(x_, values, sizeof x_);
    weigh_group(x_, importance, w_);
    for (int n = 0; n < kOctets && !S::kShifted; ++n) take_signs(n);
  }

  Choice choose(float scale) const {
    const float inverse = inverse_or_zero(scale);
    Choice choice;
    if constexpr (S::kShifted) {
      choose_shifted(inverse, choice);
    } else {
      constexpr int kStep = S::kBook.width / kLanes;
      for (int i = 0; i < kVectors; i += kStep) {
        const Lanes target[2] = {x_[i] * inverse, x_[i + kStep - 1] * inverse};
        const int entry = book().nearest(target, w_ + i).entry;
        choice.octets[i / 2].entries[i % 2] = entry;
        choice.octets[i / 2].signs = signs_[i / 2];
        for (int j = 0; j < kStep; ++j) add(i + j, book().values(entry)[j], choice);
      }
    }
    return choice;
  }

  float best_scale() const {
    constexpr int kTries = 6;
    constexpr float kRatio = S::kShifted ? 1.22F : 1.14F;
    Fit best;
    const auto consider = [&](float scale) {
      const Choice choice = choose(scale);
      best.improve({{choice.best_scale()}, choice.error(choice.best_scale())});
    };
    float scale = peak_ / S::kTopValue * (S::kShifted ? 0.4F : 0.75F);
    for (int i = 0; i < kTries; ++i, scale *= kRatio) consider(scale);
    consider(best.grid.scale);
    if (!S::kShifted) consider(peak_ / S::kBook.levels[0]);  // the one entry that is sure to be flat
    return best.grid.scale;
  }

 private:
  static const CodebookSearch& book() { return search_of<S::kBook>(); }

  // Where the parity must be even, the value that matters least takes the wrong sign.
  void take_signs(int n) {
    int cheapest = 0;
    float least = INFINITY;
    for (int i = 0; i < kOctet; ++i) {
      const float x = x_[2 * n + i / kLanes][i % kLanes], cost = w_[2 * n + i / kLanes][i % kLanes] * std::abs(x);
      if (x < 0) signs_[n] |= 1 << i;
      if (cost < least) least = cost, cheapest = i;
    }
    if (S::kSigns == Signs::kEvenParity && signs_[n] != with_even_parity(signs_[n] & 127)) signs_[n] ^= 1 << cheapest;
    for (int i = 0; i < kOctet; ++i) {
      if ((signs_[n] >> i & 1) != 0) x_[2 * n + i / kLanes][i % kLanes] *= -1;
    }
  }

  void choose_shifted(float inverse, Choice& choice) const {
    constexpr float kShifts[2] = {1, -1};
    CodebookSearch::Match matches[kOctets][2];
    float errors[2] = {};
    for (int n = 0; n < kOctets; ++n) {
      for (int sign = 0; sign < 2; ++sign) {
        const Lanes target[2] = {(x_[2 * n] * inverse - kShifts[sign]) / 8,
                                 (x_[2 * n + 1] * inverse - kShifts[sign]) / 8};
        matches[n][sign] = book().nearest(target, w_ + 2 * n);
        errors[sign] += matches[n][sign].error;
      }
    }
    for (int n = 0; n < kOctets; ++n) {
      const int sign =
          S::kSigns == Signs::kShiftOfGroup ? errors[1] < errors[0] : matches[n][1].error < matches[n][0].error;
      choice.octets[n] = {{matches[n][sign].entry}, sign};
      for (int j = 0; j < 2; ++j) add(2 * n + j, 8 * book().values(matches[n][sign].entry)[j] + kShifts[sign], choice);
    }
  }

  void add(int vector, Lanes v, Choice& choice) const {
    choice.xv += total(w_[vector] * v * x_[vector]);
    choice.vv += total(w_[vector] * v * v);
  }

  Lanes x_[kVectors] = {};
  Lanes w_[kVectors] = {};
  std::array<int, kOctets> signs_ = {};
  float peak_ = 0;
};

}  // namespace

template <CodebookBlock Block>
void decode_block(const Block& block, float* values) {
  const float unit = f16_to_f32(factor_bits(block)) * Block::kUnit;
  for (int n = 0; n < Block::kValues / kOctet; ++n) {
    const Octet octet = block.octet(n);
    const float scale = unit * static_cast<float>(2 * octet.scale + 1);
    for (int i = 0; i < kOctet; ++i) *values++ = scale * static_cast<float>(SchemeOf<Block>::value(octet, i));
  }
}

template <CodebookBlock Block>
void encode_block(const float* values, const float* importance, Block& block) {
  constexpr int kGroups = Block::kValues / Block::kGroupValues, kTopScale = SchemeOf<Block>::kTopScale;
  std::array<Group<Block>, kGroups> groups;
  std::array<float, kGroups> wanted;
  for (int g = 0; g < kGroups; ++g) {
    groups[g] = {values + g * Block::kGroupValues, advanced(importance, g * Block::kGroupValues)};
    wanted[g] = groups[g].best_scale();
  }
  const uint16_t factor = covering_factor(std::ranges::max(wanted) / (2 * kTopScale + 1) / Block::kUnit);
  store_factor(factor, block);
  const float unit = f16_to_f32(factor) * Block::kUnit;
  for (int g = 0, n = 0; g < kGroups; ++g) {
    const Neighbours scales(wanted[g] - unit, 2 * unit, 0, kTopScale);
    Fit best;
    typename Group<Block>::Choice chosen;
    for (int code = scales.first; code <= scales.last; ++code) {
      const float scale = unit * static_cast<float>(2 * code + 1);
      const auto choice = groups[g].choose(scale);
      if (!best.improve({{scale}, choice.error(scale)})) continue;
      chosen = choice;
      for (Octet& octet : chosen.octets) octet.scale = code;
    }
    for (const Octet& octet : chosen.octets) store(n++, octet, block);
  }
}

template void decode_block(const BlockIQ1_S&, float*);
template void encode_block(const float*, const float*, BlockIQ1_S&);
template void decode_block(const BlockIQ1_M&, float*);
template void encode_block(const float*, const float*, BlockIQ1_M&);
template void decode_block(const BlockIQ2_XXS&, float*);
template void encode_block(const float*, const float*, BlockIQ2_XXS&);
template void decode_block(const BlockIQ2_XS&, float*);
template void encode_block(const float*, const float*, BlockIQ2_XS&);
template void decode_block(const BlockIQ2_S&, float*);
template void encode_block(const float*, const float*, BlockIQ2_S&);
template void decode_block(const BlockIQ3_XXS&, float*);
template void encode_block(const float*, const float*, BlockIQ3_XXS&);
template void decode_block(const BlockIQ3_S&, float*);
template void encode_block(const float*, const float*, BlockIQ3_S&);

}  // namespace ridge::quant
