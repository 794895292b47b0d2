#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace ridge::models {
namespace {

// A divisor of this size marks a pair that does not turn.
constexpr float kStill = 1e29F;

int original_context(const Keys& keys, const Config& config) {
  return keys.count("rope.scaling.original_context_length", config.trained_context);
}

// YaRN keeps the pairs that turn more than beta_fast times within the original context, slows by the whole factor
// those that turn less than beta_slow times, and blends the ones between.
void apply_yarn(const Keys& keys, int original, double base, double factor, bool rounds, ScaledRope& rope) {
  const auto pairs = static_cast<double>(rope.frequencies.size());
  const auto pair_turning = [&](double turns) {
    return pairs * std::log(original / (turns * 2 * std::numbers::pi)) / std::log(base);
  };
  const double fast = pair_turning(keys.positive("rope.scaling.yarn_beta_fast", 32));
  const double slow = pair_turning(keys.positive("rope.scaling.yarn_beta_slow", 1));
  const double low = std::max(0.0, rounds ? std::floor(fast) : fast);
  const double high = std::min(2 * pairs - 1, rounds ? std::ceil(slow) : slow);
  for (size_t i = 0; i < rope.frequencies.size(); ++i) {
    const double slowed = std::clamp((static_cast<double>(i) - low) / std::max(high - low, 1e-3), 0.0, 1.0);
    rope.frequencies[i] = static_cast<float>(rope.frequencies[i] * (1 - slowed + slowed / factor));
  }
  rope.yarn_log = std::log(std::max(factor, 1.0));
  rope.magnitude = static_cast<float>(rope.magnitude * (1 + 0.1 * rope.yarn_log));
  rope.context = static_cast<int>(std::min(original * factor, 0x1p30));
}

int read_pairs(const Keys& keys, std::string_view key, int head_dim) {
  const int columns = keys.count(key, head_dim, 2, head_dim);
  if (columns % 2 != 0) throw InputError("{} is {}, and must be even", keys.full(key), columns);
  return columns / 2;
}

std::vector<float> read_divisors(int pairs, bool is_short, Weights& weights) {
  graph::Weight divisors = weights.take_if_present("rope_freqs.weight", {pairs});
  if (weights.has("rope_factors_long.weight")) {
    const graph::Weight long_factors = weights.take("rope_factors_long.weight", {pairs});
    const graph::Weight short_factors = weights.take("rope_factors_short.weight", {pairs});
    divisors = is_short ? short_factors : long_factors;
  }
  return divisors != nullptr ? divisors->to_floats() : std::vector<float>(pairs, 1);
}

std::vector<float> frequencies(double base, const std::vector<float>& divisors) {
  std::vector<float> result;
  for (const float divisor : divisors) {
    const double exponent = -static_cast<double>(result.size()) / static_cast<double>(divisors.size());
    result.push_back(divisor >= kStill ? 0 : static_cast<float>(std::pow(base, exponent) / divisor));
  }
  return result;
}

ScaledRope checked(ScaledRope rope, double base) {
  if (!std::ranges::all_of(rope.frequencies, [](float frequency) { return std::isfinite(frequency); })) {
    throw InputError("the model's rope base of {} and its scaling give a frequency that is not finite", base);
  }
  return rope;
}

}  // namespace

ScaledRope read_rope(const Keys& keys, const Config& config, const Conventions& conventions, int context,
                     Weights& weights) {
  const int head_dim = keys.count("attention.key_length", config.shapes.front().head_dim);
  const int pairs = read_pairs(keys, "rope.dimension_count", head_dim);
  // Where layers have two rotations, a file without the key follows some other convention, and no default is safe.
  const double base =
      conventions.local_rope_base != 0 ? keys.positive("rope.freq_base") : keys.positive("rope.freq_base", 10000);
  const bool is_short = context != 0 && context <= keys.count("rope.scaling.original_context_length", 0, 0);
  ScaledRope rope{frequencies(base, read_divisors(pairs, is_short, weights)),
                  static_cast<float>(keys.positive("rope.scaling.attn_factor", 1))};

  // Older files have the factor under another key.
  const double factor = keys.positive_if_set("rope.scaling.factor", keys.positive_if_set("rope.scale_linear", 1));
  const std::string_view type = keys.metadata().find_string(keys.full("rope.scaling.type")).value_or("linear");
  if (type == "linear") {
    for (float& frequency : rope.frequencies) frequency = static_cast<float>(frequency / factor);
  } else if (type == "yarn") {
    const bool rounds = keys.flag("rope.scaling.yarn_truncate", conventions.yarn_rounds);
    apply_yarn(keys, original_context(keys, config), base, factor, rounds, rope);
  } else if (type != "none" && !(type == "longrope" && weights.has("rope_factors_long.weight"))) {
    throw InputError("rope scaling '{}' is not supported; linear, Llama 3, LongRoPE and YaRN scaling are", type);
  }
  return checked(rope, base);
}

ScaledRope read_local_rope(const Keys& keys, const Config& config, const Conventions& conventions) {
  const auto local = std::ranges::find_if(config.shapes, [](const LayerShape& shape) { return shape.window != 0; });
  if (local == config.shapes.end()) return {};
  const int pairs = read_pairs(keys, "rope.dimension_count_swa", local->head_dim);
  const double base = keys.positive("rope.freq_base_swa", conventions.local_rope_base);
  return checked({frequencies(base, std::vector<float>(pairs, 1))}, base);
}

}  // namespace ridge::models
