#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "quant/codec.h"
#include "quant/group_weights.h"

namespace ridge::quant {

// The values that a group can hold: scale * q - min, for each code q.
struct Grid {
  float scale = 0;
  float min = 0;
};

struct Fit {
  Grid grid;
  float error = INFINITY;

  // Returns whether the other is better, and so was kept. NaN never is.
  bool improve(const Fit& other) {
    if (!(other.error < error)) return false;
    *this = other;
    return true;
  }
};

// The levels q of a grid: every integer from kLow to kHigh.
template <int kLow, int kHigh>
struct EvenLevels {
  static constexpr int kLowest = kLow, kHighest = kHigh;

  static Lanes nearest(Lanes q) {
    constexpr float kRounder = 0x1.8p23F;  // adding it leaves no bits for a fraction
    constexpr Lanes kLows = {kLow, kLow, kLow, kLow};
    constexpr Lanes kHighs = {kHigh, kHigh, kHigh, kHigh};
    q = q > kLows ? q : kLows;
    q = q < kHighs ? q : kHighs;
    return (q + kRounder) - kRounder;
  }
  static uint8_t code_of(float level) { return static_cast<uint8_t>(level - kLow); }
};

// Scores grids for kCount values, by their squared errors under weigh_group().
template <int kCount, class GridLevels>
class GridSearch {
 public:
  using Levels = GridLevels;
  using Codes = std::array<uint8_t, kCount>;
  static constexpr int kValues = kCount;

  GridSearch() = default;
  GridSearch(const float* values, const float* importance) {
    std::memcpy(x_, values, sizeof x_);
    weigh_group(x_, importance, w_);
    Lanes w = {}, wx = {}, wxx = {};
    for (int i = 0; i < kVectors; ++i) {
      w += w_[i];
      wx += w_[i] * x_[i];
      wxx += w_[i] * x_[i] * x_[i];
    }
    sum_w_ = total(w);
    sum_x_ = total(wx);
    sum_xx_ = total(wxx);
  }

  Fit score(Grid grid) const { return fit(grid, sums(grid)); }

  // Rounds the values to `grid`, and returns the best grid for those codes whose min is 0.
  Fit refit_scale(Grid grid) const { return scale_only(sums(grid)); }

  // The same with any min that is not negative.
  Fit refit(Grid grid) const {
    const Sums s = sums(grid);
    const float determinant = sum_w_ * s.qq - s.q * s.q;
    const Grid best = {(sum_w_ * s.qx - s.q * sum_x_) / determinant, (s.q * s.qx - s.qq * sum_x_) / determinant};
    return determinant > 0 && best.min >= 0 ? fit(best, s) : scale_only(s);
  }

  Codes round_to(Grid grid) const {
    const float inverse = inverse_or_zero(grid.scale);
    Codes codes;
    for (int i = 0; i < kVectors; ++i) {
      const Lanes q = Levels::nearest((x_[i] + grid.min) * inverse);
      for (int lane = 0; lane < kLanes; ++lane) codes[kLanes * i + lane] = Levels::code_of(q[lane]);
    }
    return codes;
  }

 private:
  static constexpr int kVectors = kCount / kLanes;

  struct Sums {  // weighted
    float q;
    float qq;
    float qx;
  };

  Sums sums(Grid grid) const {
    const float inverse = inverse_or_zero(grid.scale);
    Lanes wq = {}, wqq = {}, wqx = {};
    for (int i = 0; i < kVectors; ++i) {
      const Lanes q = Levels::nearest((x_[i] + grid.min) * inverse);
      const Lanes weighted = w_[i] * q;
      wq += weighted;
      wqq += weighted * q;
      wqx += weighted * x_[i];
    }
    return {total(wq), total(wqq), total(wqx)};
  }

  Fit fit(Grid g, const Sums& s) const {
    return {g,
            sum_xx_ + g.scale * (g.scale * s.qq - 2 * s.qx) + g.min * (g.min * sum_w_ + 2 * (sum_x_ - g.scale * s.q))};
  }

  Fit scale_only(const Sums& s) const { return fit({s.qq > 0 ? s.qx / s.qq : 0}, s); }

  Lanes x_[kVectors] = {};
  Lanes w_[kVectors] = {};
  float sum_w_ = 0;
  float sum_x_ = 0;
  float sum_xx_ = 0;
};

// The integers next to value / unit that lie in [low, high].
struct Neighbours {
  Neighbours(float value, float unit, int low, int high) {
    const float nearest = std::round(value * inverse_or_zero(unit));
    first = static_cast<int>(clamp_code(nearest - 1, low, high));
    last = static_cast<int>(clamp_code(nearest + 1, low, high));
  }

  int first;
  int last;
};

// Tries grids from a step wider than the values' range to a step narrower, held at either end of that range.
template <class Search>
Grid best_grid(const Search& search, const float* values) {
  constexpr int kTriesPerStep = 6;
  constexpr int kTop = Search::Levels::kHighest;
  const auto [lowest, highest] = std::minmax_element(values, values + Search::kValues);
  const float low = std::min(*lowest, 0.0F);
  Fit best = search.score({0, -low});
  for (int i = -kTriesPerStep; i <= kTriesPerStep; ++i) {
    const float scale = (*highest - low) / (kTop + static_cast<float>(i) / kTriesPerStep);
    best.improve(search.refit({scale, -low}));
    best.improve(search.refit({scale, scale * kTop - *highest}));
  }
  best.improve(search.refit(best.grid));
  return best.grid;
}

// For levels on both sides of zero: sends the extreme value to points near either end of them.
template <class Search>
float best_signed_scale(const Search& search, const float* values) {
  using Levels = Search::Levels;
  const float extreme = farthest_from_zero(values, Search::kValues);
  Fit best;
  if constexpr (Levels::kLowest == -32) {
    // With so many levels it pays to leave the outer ones unused.
    for (int i = -1; i < 16; ++i) best.improve(search.refit_scale({extreme / (0.5F * i + Levels::kLowest)}));
  } else {
    for (int i = -5; i <= 5; ++i) {
      const float reach = 1 + 0.04F * i;
      best.improve(search.refit_scale({extreme / (reach * Levels::kLowest)}));
      best.improve(search.refit_scale({extreme / (reach * Levels::kHighest)}));
    }
    best.improve(search.refit_scale(best.grid));
  }
  return best.grid.scale;
}

// 256 values in groups, whose scales are integers from -kScales to kScales - 1 under one binary16 factor. Each group
// finds its best scale, the largest sets the factor, and each picks again among the scales that the block can hold.
// Calls store(group, scale, codes), and returns the factor.
template <class Search, int kScales, class Store>
uint16_t encode_signed_groups(const float* values, const float* importance, const Store& store) {
  constexpr int kGroups = 256 / Search::kValues;
  std::array<Search, kGroups> searches;
  std::array<float, kGroups> wanted;
  for (int group = 0; group < kGroups; ++group, values += Search::kValues) {
    searches[group] = Search(values, advanced(importance, group * Search::kValues));
    wanted[group] = best_signed_scale(searches[group], values);
  }
  const uint16_t factor = covering_factor(farthest_from_zero(wanted.data(), kGroups) / -kScales);
  const float d = f16_to_f32(factor);
  for (int group = 0; group < kGroups; ++group) {
    const Neighbours scales(wanted[group], d, -kScales, kScales - 1);
    Fit best;
    int chosen = 0;
    for (int scale = scales.first; scale <= scales.last; ++scale) {
      if (best.improve(searches[group].score({d * scale}))) chosen = scale;
    }
    store(group, chosen, searches[group].round_to(best.grid));
  }
  return factor;
}

}  // namespace ridge::quant
