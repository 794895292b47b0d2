#include "cli/sampler_arguments.h"

#include <charconv>
#include <cmath>

#include "backends/common/validate.h"
#include "base/error.h"
#include "engine/runtime.h"

namespace ridge::cli {
namespace {

// "15043+1.5", "15043-2" or "15043-inf".
engine::LogitBias parse_bias(const std::string& text) {
  engine::LogitBias bias;
  const char* end = text.data() + text.size();
  const auto [sign, token_error] = std::from_chars(text.data(), end, bias.token);
  if (token_error == std::errc() && bias.token >= 0 && sign != end && (*sign == '+' || *sign == '-')) {
    const auto [stop, error] = std::from_chars(sign + 1, end, bias.bias);
    if (error == std::errc() && stop == end && bias.bias >= 0)
      return {bias.token, *sign == '-' ? -bias.bias : bias.bias};
  }
  throw UsageError("--logit-bias takes a token id, a sign and a number, such as 15043+1 or 15043-inf, not '{}'", text);
}

// A line break is hard to type in an argument.
std::string unescaped(std::string_view text) {
  constexpr std::string_view kLetters = "nrt\\", kMeanings = "\n\r\t\\";
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t letter =
        text[at] == '\\' && at + 1 < text.size() ? kLetters.find(text[at + 1]) : std::string_view::npos;
    plain += letter == std::string_view::npos ? text[at] : kMeanings[letter];
    if (letter != std::string_view::npos) ++at;
  }
  return plain;
}

}  // namespace

void SamplingArguments::declare(Arguments& arguments) {
  arguments.option("--temp,--temperature", temperature_, "0 takes the likeliest token (default: the model's, or 0.8)");
  arguments.option("--top-k", top_k_, "Keep this many tokens; 0 keeps all (default: the model's, or 40)");
  arguments.option("--top-p", top_p_, "Keep this much probability (default: the model's, or 0.95)");
  arguments.option("--min-p", min_p_, "Keep tokens this likely beside the best (default: the model's, or 0.05)");
}

backends::Sampling SamplingArguments::resolve(const format::ModelFile& file) const {
  const backends::Sampling defaults = engine::default_sampling(file);
  const backends::Sampling sampling{temperature_.value_or(defaults.temperature), top_k_.value_or(defaults.top_k),
                                    top_p_.value_or(defaults.top_p), min_p_.value_or(defaults.min_p)};
  try {
    backends::check_sampling(sampling);
  } catch (const InputError& error) {
    throw UsageError("{}", error.what());
  }
  return sampling;
}

void SamplerArguments::declare(Arguments& arguments) {
  engine::SamplerSettings& to = settings_;
  arguments.option("--typical,--typical-p", to.typical_p, "Keep this much of the most typical tokens (default: 1)");
  arguments.option("--top-nsigma,--top-n-sigma", to.top_n_sigma, "Keep logits within so many deviations of the best");
  arguments.option("--xtc-probability", to.xtc_probability, "How often to drop the top choices but one (default: 0)");
  arguments.option("--xtc-threshold", to.xtc_threshold, "The probability of a top choice (default: 0.1)");
  arguments.option("--repeat-penalty", to.repeat_penalty, "Divides the logits of recent tokens (default: 1)");
  arguments.option("--presence-penalty", to.presence_penalty, "Taken from the logits of recent tokens (default: 0)");
  arguments.option("--frequency-penalty", to.frequency_penalty, "The same for each occurrence (default: 0)");
  arguments.option("--repeat-last-n", to.repeat_last_n, "The tokens that are recent; -1 is all (default: 64)");
  arguments.option("--dry-multiplier", to.dry_multiplier, "The penalty for extending a repetition (default: 0)");
  arguments.option("--dry-base", to.dry_base, "Its growth with each further token (default: 1.75)");
  arguments.option("--dry-allowed-length", to.dry_allowed_length, "Repetitions up to this are free (default: 2)");
  arguments.option("--dry-penalty-last-n", to.dry_penalty_last_n, "The tokens to search; -1 is all (default: 64)");
  arguments.repeated("--dry-sequence-breaker", breakers_,
                     R"(Ends a repetition; repeatable, or none (default: \n : " *))");
  arguments.option("--mirostat", to.mirostat, "1 or 2 holds the surprise steady, in place of filters and penalties");
  arguments.option("--mirostat-ent", to.mirostat_tau, "Its target, in bits (default: 5)");
  arguments.option("--mirostat-lr", to.mirostat_eta, "Its learning rate (default: 0.1)");
  arguments.repeated("-l,--logit-bias", biases_, "Such as 15043+1, or 15043-inf to ban that token; repeatable");
}

bool SamplerArguments::is_given() const {
  const engine::SamplerSettings& given = settings_;
  // The other flags only tune these.
  return given.typical_p || given.top_n_sigma || given.xtc_probability || given.repeat_penalty ||
         given.presence_penalty || given.frequency_penalty || given.dry_multiplier || given.mirostat ||
         !biases_.empty();
}

engine::SamplerSettings SamplerArguments::settings() const {
  engine::SamplerSettings settings = settings_;
  for (const std::string& text : biases_) settings.biases.push_back(parse_bias(text));
  if (!breakers_.empty()) settings.dry_sequence_breakers.emplace();
  for (const std::string& text : breakers_) {
    if (text != "none") settings.dry_sequence_breakers->push_back(unescaped(text));
  }
  try {
    settings.check();
  } catch (const InputError& error) {
    throw UsageError("{}", error.what());
  }
  return settings;
}

}  // namespace ridge::cli
