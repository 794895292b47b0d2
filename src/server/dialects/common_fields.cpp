#include "server/dialects/common_fields.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"

namespace ridge::server::dialects {
namespace {

constexpr double kMaxTemperature = 100;
constexpr double kMaxPenalty = 100;
constexpr double kMaxBias = 1e6;

void refuse_other_samplers(const Field& fields) {
  constexpr std::pair<std::string_view, double> kOffAt[] = {{"tfs_z", 1}, {"dynatemp_range", 0}, {"min_tokens", 0}};
  for (const auto& [key, off] : kOffAt) {
    const Field field = fields[key];
    if (field.number(-HUGE_VAL, HUGE_VAL).value_or(off) != off) {
      field.refuse(fmt::format("is not supported; leave it out, or give {}", off));
    }
  }
}

engine::Penalties read_penalties(const Field& fields, PenaltyScope scope) {
  engine::Penalties penalties;
  penalties.presence = fields["presence_penalty"].number(-kMaxPenalty, kMaxPenalty).value_or(0);
  penalties.frequency = fields["frequency_penalty"].number(-kMaxPenalty, kMaxPenalty).value_or(0);
  const Field repeat = either(fields["repeat_penalty"], fields["repetition_penalty"]);
  penalties.repeat = repeat.number(0, kMaxPenalty).value_or(1);
  if (penalties.repeat == 0) penalties.repeat = 1;  // Go's clients send a zero for what is unset
  if (const std::optional<int> window = fields["repeat_last_n"].count(-1)) {
    penalties.window = *window;
  } else if (fields["repetition_penalty"] && penalties.repeat != 1) {
    penalties.window = -1;  // as transformers defines it
  } else if (scope == PenaltyScope::kReply && penalties.repeat == 1) {
    penalties.window = -1;
    penalties.reply_only = true;
  }
  return penalties;
}

std::optional<std::vector<std::string>> read_breakers(const Field& given) {
  if (!given) return std::nullopt;
  const std::vector<Field> items = given.items();
  if (std::ssize(items) > engine::kMaxBreakers)
    given.refuse(fmt::format("has more than {} texts", engine::kMaxBreakers));
  std::vector<std::string> breakers;
  for (const Field& item : items) {
    if (std::ssize(breakers.emplace_back(item.string())) > engine::kMaxBreakerBytes) {
      item.refuse(fmt::format("is longer than {} bytes", engine::kMaxBreakerBytes));
    }
  }
  return breakers;
}

// `penalties` are those of the same fields.
engine::SamplerSettings read_samplers(const Field& fields, const engine::Penalties& penalties) {
  const auto if_named = [](const Field& field, auto value) { return field ? std::optional(value) : std::nullopt; };
  return {.repeat_penalty = if_named(either(fields["repeat_penalty"], fields["repetition_penalty"]), penalties.repeat),
          .presence_penalty = if_named(fields["presence_penalty"], penalties.presence),
          .frequency_penalty = if_named(fields["frequency_penalty"], penalties.frequency),
          .repeat_last_n = if_named(fields["repeat_last_n"], penalties.window),
          .dry_multiplier = fields["dry_multiplier"].number(0, kMaxPenalty),
          .dry_base = fields["dry_base"].number(0, kMaxPenalty),
          .dry_allowed_length = fields["dry_allowed_length"].integer(0, engine::kMaxPenaltyWindow),
          .dry_penalty_last_n = fields["dry_penalty_last_n"].count(-1),
          .dry_sequence_breakers = read_breakers(fields["dry_sequence_breakers"]),
          .top_n_sigma = fields["top_n_sigma"].number(-kMaxPenalty, kMaxPenalty),
          .typical_p = fields["typical_p"].number(0, 1),
          .xtc_probability = fields["xtc_probability"].number(0, 1),
          .xtc_threshold = fields["xtc_threshold"].number(0, 1),
          .mirostat = fields["mirostat"].integer(0, 2),
          .mirostat_tau = fields["mirostat_tau"].number(0, kMaxPenalty),
          .mirostat_eta = fields["mirostat_eta"].number(0, kMaxPenalty)};
}

float read_bias(const Field& bias) {
  if (bias.is_bool() && !bias.bool_or(false)) return -HUGE_VALF;
  return *bias.required().number(-kMaxBias, kMaxBias);
}

// OpenAI's {"id": bias}, or llama-server's [[id, bias]].
std::vector<engine::LogitBias> read_biases(const Field& given) {
  std::vector<engine::LogitBias> biases;
  if (given.is_list()) {
    for (const Field& item : given.items()) {
      const std::vector<Field> pair = item.items();
      if (pair.size() != 2) item.refuse("must be a token id and its bias");
      biases.push_back({*pair[0].required().count(0), read_bias(pair[1])});
    }
    return biases;
  }
  for (const auto& [key, bias] : given.members()) {
    engine::Token token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc() || end != key.data() + key.size()) given.refuse("must have token ids as its keys");
    biases.push_back({token, read_bias(bias)});
  }
  return biases;
}

RawPrompt read_raw_prompt(const Field& prompt) {
  return prompt.is_list() ? RawPrompt(prompt.tokens()) : RawPrompt(prompt.string());
}

Json token_json(const text::Tokenizer& tokenizer, engine::Token token, float logprob, bool with_id) {
  const std::string_view bytes = tokenizer.bytes(token);
  Json json = Json::object({{"token", bytes}, {"logprob", finite_logprob(logprob)}, {"bytes", bytes_json(bytes)}});
  if (with_id) json.add("id", token);
  return json;
}

}  // namespace

SamplingWish read_sampling(const Field& fields, PenaltyScope scope) {
  refuse_other_samplers(fields);
  SamplingWish wish{.temperature = fields["temperature"].number(0, kMaxTemperature),
                    .top_k = fields["top_k"].count(-1),
                    .top_p = fields["top_p"].number(0, 1),
                    .min_p = fields["min_p"].number(0, 1),
                    .seed = fields["seed"].bits(),
                    .penalties = read_penalties(fields, scope),
                    .biases = read_biases(fields["logit_bias"])};
  wish.samplers = read_samplers(fields, wish.penalties);
  // llama-server and Ollama write -1 for no top-k, and for a random seed.
  if (wish.top_k == -1) wish.top_k = 0;
  if (wish.seed == ~uint64_t{0}) wish.seed.reset();
  return wish;
}

std::optional<int> read_token_limit(const Field& limit) {
  const int tokens = limit.count(-2).value_or(-1);
  return tokens < 0 ? std::nullopt : std::optional(tokens);
}

void copy_constraints(const Field& body, Json& text_fields) {
  for (const char* key : {"stop", "grammar", "regex"}) {
    if (!body[key].empty()) text_fields.add(key, body[key].json());
  }
  copy_fields(body, {"response_format", "json_schema"}, text_fields);
}

void copy_fields(const Field& from, std::initializer_list<std::string_view> keys, Json& to) {
  for (const std::string_view key : keys) {
    if (const Field field = from[key]) to.add(key, field.json());
  }
}

void refuse_fields(const Field& body, std::initializer_list<std::string_view> keys, std::string_view advice) {
  for (const std::string_view key : keys) {
    const Field field = body[key];
    if (field.is_bool() ? field.bool_or(false) : !field.empty()) {
      field.refuse(fmt::format("is not supported; {}", advice));
    }
  }
}

std::vector<RawPrompt> read_raw_prompts(const Field& prompt) {
  if (!prompt.is_list() || prompt.is_token_list()) return {read_raw_prompt(prompt)};
  if (prompt.empty()) prompt.refuse("is empty");
  std::vector<RawPrompt> prompts;
  for (const Field& item : prompt.items()) prompts.push_back(read_raw_prompt(item));
  return prompts;
}

Json schema_format(const Field& schema) {
  return Json::object({{"type", "json_schema"}, {"json_schema", Json::object({{"schema", schema.required().json()}})}});
}

Json scores_json(const text::Tokenizer& tokenizer, std::span<const TokenScore> scores, bool with_ids) {
  Json list = Json::list();
  for (const TokenScore& score : scores) {
    Json alternatives = Json::list();
    for (const auto& [token, logprob] : score.alternatives) {
      alternatives.push(token_json(tokenizer, token, logprob, with_ids));
    }
    list.push(token_json(tokenizer, score.token, score.logprob, with_ids).add("top_logprobs", alternatives));
  }
  return list;
}

float finite_logprob(float logprob) {
  constexpr float kImpossible = -9999;  // as OpenAI writes it
  return std::max(kImpossible, logprob);
}

Json bytes_json(std::string_view bytes) { return std::vector<uint8_t>(bytes.begin(), bytes.end()); }

Json timings_json(const Completion& completion) {
  const Usage usage = completion.usage();
  Json json = Json::object({{"cache_n", usage.cached}});
  const auto add = [&](const std::string& phase, int64_t tokens, int64_t timed, std::chrono::nanoseconds time) {
    const double ms = std::chrono::duration<double, std::milli>(time).count();
    const bool known = timed > 0 && ms > 0;
    json.add({{phase + "_n", tokens},
              {phase + "_ms", ms},
              {phase + "_per_token_ms", known ? ms / timed : 0},
              {phase + "_per_second", known ? 1000 * timed / ms : 0}});
  };
  add("prompt", usage.prompt - usage.cached, usage.prompt - usage.cached, completion.timings().prefill);
  // The first token of a reply comes out of the prefill.
  add("predicted", usage.generated, usage.generated - std::ssize(completion.replies()), completion.timings().decode);
  if (const engine::DraftStats drafts = completion.drafts(); drafts.drafted > 0) {
    json.add({{"draft_n", drafts.drafted},
              {"draft_n_accepted", drafts.accepted},
              {"draft_saved_ms", 1000 * drafts.saved_seconds}});
  }
  return json;
}

int served_context(const Models& models, const ModelFacts& facts) {
  for (const ModelStatus& status : models.loaded()) {
    if (status.facts.name == facts.name) return status.context;
  }
  const int chosen = models.settings().load.context;
  return chosen > 0 ? chosen : facts.trained_context;
}

int64_t unix_seconds(std::chrono::system_clock::time_point time) {
  return std::chrono::floor<std::chrono::seconds>(time.time_since_epoch()).count();
}

std::string rfc3339(std::chrono::system_clock::time_point time) {
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date(day);
  const std::chrono::hh_mm_ss clock(std::chrono::floor<std::chrono::microseconds>(time - day));
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()), clock.hours().count(),
                     clock.minutes().count(), clock.seconds().count(), clock.subseconds().count());
}

}  // namespace ridge::server::dialects
