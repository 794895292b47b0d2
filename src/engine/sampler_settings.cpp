#include "engine/sampler_settings.h"

#include <climits>

#include "base/error.h"
#include "engine/dry.h"
#include "engine/steering.h"

namespace ridge::engine {
namespace {

// Calls visit(member of the settings, the field that it sets) for each number.
template <class Visit>
void for_each_number(Request& request, const Visit& visit) {
  using Settings = SamplerSettings;
  visit(&Settings::repeat_penalty, request.penalties.repeat);
  visit(&Settings::presence_penalty, request.penalties.presence);
  visit(&Settings::frequency_penalty, request.penalties.frequency);
  visit(&Settings::repeat_last_n, request.penalties.window);
  visit(&Settings::dry_multiplier, request.dry.multiplier);
  visit(&Settings::dry_base, request.dry.base);
  visit(&Settings::dry_allowed_length, request.dry.allowed_length);
  visit(&Settings::dry_penalty_last_n, request.dry.window);
  visit(&Settings::top_n_sigma, request.shaping.top_n_sigma);
  visit(&Settings::typical_p, request.shaping.typical_p);
  visit(&Settings::xtc_probability, request.shaping.xtc_probability);
  visit(&Settings::xtc_threshold, request.shaping.xtc_threshold);
  visit(&Settings::mirostat, request.shaping.mirostat);
  visit(&Settings::mirostat_tau, request.shaping.mirostat_tau);
  visit(&Settings::mirostat_eta, request.shaping.mirostat_eta);
}

void set_numbers(const SamplerSettings& settings, Request& request) {
  // OpenAI's scope is for the two penalties that it has.
  if (request.penalties.reply_only && (settings.repeat_last_n || settings.repeat_penalty.value_or(1) != 1)) {
    request.penalties.reply_only = false;
    request.penalties.window = Penalties().window;
  }
  for_each_number(request, [&](auto member, auto& field) { field = (settings.*member).value_or(field); });
  request.biases.insert(request.biases.end(), settings.biases.begin(), settings.biases.end());
}

}  // namespace

SamplerSettings SamplerSettings::over(const SamplerSettings& usual) const {
  SamplerSettings merged = *this;
  Request unused;
  for_each_number(unused, [&](auto member, const auto& /*field*/) {
    if (!(merged.*member)) merged.*member = usual.*member;
  });
  if (!dry_sequence_breakers) merged.dry_sequence_breakers = usual.dry_sequence_breakers;
  merged.biases.insert(merged.biases.end(), usual.biases.begin(), usual.biases.end());
  return merged;
}

void SamplerSettings::check() const {
  Request request;
  set_numbers(*this, request);
  check_steering(request, INT_MAX);
  for (const int window : {request.penalties.window, request.dry.window}) {
    if (window < -1) throw InputError("a penalty looks back over 0 or more tokens, or -1 for all, not {}", window);
  }
  if (!dry_sequence_breakers) return;
  if (std::ssize(*dry_sequence_breakers) > kMaxBreakers) {
    throw InputError("there are {} DRY sequence breakers, and the most is {}", dry_sequence_breakers->size(),
                     kMaxBreakers);
  }
  for (const std::string& text : *dry_sequence_breakers) {
    if (std::ssize(text) > kMaxBreakerBytes) {
      throw InputError("a DRY sequence breaker has {} bytes, and the most is {}", text.size(), kMaxBreakerBytes);
    }
  }
}

void SamplerSettings::apply(Request& request, const text::Tokenizer& tokenizer) const {
  check();
  set_numbers(*this, request);
  if (request.dry.multiplier == 0) return;
  const std::vector<std::string> usual = {"\n", ":", "\"", "*"};
  request.dry.breakers = std::make_shared<const Breakers>(tokenizer, dry_sequence_breakers.value_or(usual));
}

}  // namespace ridge::engine
