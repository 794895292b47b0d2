#include "engine/steering.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "engine/dry.h"
#include "engine/shaping.h"

namespace ridge::engine {
namespace {

static_assert(kMaxPenaltyWindow + kMaxBiases <= backends::kMaxAdjustments);

// Far past any use, and small enough that no adjusted logit overflows.
constexpr float kLargestSetting = 1'000'000;

bool penalises(const Request& request) {
  const Penalties& penalties = request.penalties;
  return request.shaping.mirostat == 0 && penalties.window != 0 &&
         (penalties.repeat != 1 || penalties.presence != 0 || penalties.frequency != 0);
}

bool uses_dry(const Request& request) {
  return request.shaping.mirostat == 0 && request.dry.multiplier != 0 && request.dry.base >= 1 &&
         request.dry.window != 0;
}

void check_range(std::string_view what, float value, float least, float most = kLargestSetting) {
  if (!(value >= least && value <= most)) throw InputError("{} must be {} to {}, not {}", what, least, most, value);
}

void check_shaping(const Shaping& shaping) {
  check_range("top-n-sigma", shaping.top_n_sigma, -kLargestSetting);
  check_range("typical-p", shaping.typical_p, 0, 1);
  check_range("the XTC probability", shaping.xtc_probability, 0, 1);
  check_range("the XTC threshold", shaping.xtc_threshold, 0, 1);
  check_range("the Mirostat version", static_cast<float>(shaping.mirostat), 0, 2);
  check_range("Mirostat's target entropy", shaping.mirostat_tau, 0);
  check_range("Mirostat's learning rate", shaping.mirostat_eta, 0);
}

}  // namespace

bool samples_on_host(const Request& request) { return is_shaped(request); }

bool is_steered(const Request& request) {
  return request.mask || penalises(request) || uses_dry(request) || !request.biases.empty() ||
         (request.shaping.mirostat != 0 && is_shaped(request));
}

void check_steering(const Request& request, int vocabulary) {
  check_range("the repeat penalty", request.penalties.repeat, 1 / kLargestSetting);
  check_range("the presence penalty", request.penalties.presence, -kLargestSetting);
  check_range("the frequency penalty", request.penalties.frequency, -kLargestSetting);
  check_range("the DRY multiplier", request.dry.multiplier, 0);
  check_range("the DRY base", request.dry.base, 0);
  check_range("DRY's allowed length", static_cast<float>(request.dry.allowed_length), 0);
  check_shaping(request.shaping);
  if (std::ssize(request.biases) > kMaxBiases) {
    throw InputError("there are {} logit biases, and the most is {}", request.biases.size(), kMaxBiases);
  }
  for (const auto& [token, bias] : request.biases) {
    if (token < 0 || token >= vocabulary) {
      throw InputError("a logit bias names token {}, and the model's vocabulary has {}", token, vocabulary);
    }
    if (bias != -INFINITY) check_range("a logit bias", bias, -kLargestSetting);
  }
}

std::span<const backends::Adjustment> Adjuster::after(const Request& request, std::span<const Token> history,
                                                      int prompt_length) {
  const Penalties& penalties = request.penalties;
  if (penalises(request)) {
    const auto length = static_cast<int>(history.size());
    const int first = std::max(length - window_tokens(penalties.window), penalties.reply_only ? prompt_length : 0);
    if (end_ == 0) begin_ = end_ = first;
    for (; end_ < length; ++end_) ++counts_[history[end_]];
    for (; begin_ < first; ++begin_) {
      if (--counts_[history[begin_]] == 0) counts_.erase(history[begin_]);
    }
  }
  adjustments_.clear();
  for (const auto& [token, count] : counts_) {
    adjustments_.push_back(
        {token, 0, penalties.repeat, static_cast<float>(count) * penalties.frequency + penalties.presence});
  }
  const auto adjustment_of = [this](Token token) {
    const auto place = std::ranges::lower_bound(adjustments_, token, {}, &backends::Adjustment::token);
    return place != adjustments_.end() && place->token == token ? place : adjustments_.insert(place, {token});
  };
  for (const auto& [token, bias] : request.biases) adjustment_of(token)->bias += bias;
  if (uses_dry(request)) {
    for (const auto& [token, penalty] : dry_penalties(request.dry, history)) adjustment_of(token)->penalty += penalty;
  }
  return adjustments_;
}

void DraftSteering::steer(const Request& request, Adjuster adjuster, std::vector<Token> history, int prompt_length,
                          std::span<const Token> drafts, std::span<backends::Output> outputs) {
  const auto mask = request.mask;
  for (size_t index = 0; index < drafts.size(); ++index) {
    history.push_back(drafts[index]);
    const std::span<const uint32_t> allowed = mask ? mask(history) : std::span<const uint32_t>();
    outputs[index].mask = masks_.emplace_back(allowed.begin(), allowed.end());
    const std::span<const backends::Adjustment> adjustments = adjuster.after(request, history, prompt_length);
    outputs[index].adjustments = adjustments_.emplace_back(adjustments.begin(), adjustments.end());
  }
}

}  // namespace ridge::engine
