#include "cli/server_bench.h"

#include "base/error.h"
#include "cli/descriptors.h"
#include "cli/dispatch.h"
#include "cli/quantities.h"
#include "server/http/json.h"
#include "server/load/generator.h"

namespace ridge::cli {
namespace {

namespace load = server::load;

constexpr int kRequestsPerClient = 4;
constexpr int kMaxRequests = 1'000'000;
constexpr int kMaxVocabulary = 1 << 24;

std::string name_of(const load::Workload& workload) {
  return fmt::format("pp{}+tg{}", workload.prompt_tokens, workload.output_tokens);
}

double rate(int64_t count, const load::Result& result) { return static_cast<double>(count) / result.seconds; }

std::string to_text(const load::Workload& workload, const load::Result& result) {
  const auto row = [](std::string_view name, const load::Spread& s) {
    return fmt::format("  {:<18} {:>9.1f} {:>9.1f} {:>9.1f} {:>9.1f} {:>9.1f}\n", name, 1e3 * s.mean, 1e3 * s.p50,
                       1e3 * s.p90, 1e3 * s.p99, 1e3 * s.max);
  };
  return fmt::format("{}, {} at once: {} requests in {:.2f} s\n", name_of(workload), workload.clients,
                     workload.requests, result.seconds) +
         fmt::format("  {:.1f} tokens/s out, {:.1f} in ({} of {} cached), {:.2f} requests/s\n",
                     rate(result.output_tokens, result), rate(result.prompt_tokens, result), result.cached_tokens,
                     result.prompt_tokens, rate(workload.requests, result)) +
         fmt::format("  {:<18} {:>9} {:>9} {:>9} {:>9} {:>9}\n", "ms", "mean", "p50", "p90", "p99", "max") +
         row("first token", result.first_token) + row("between tokens", result.inter_token) +
         row("per token", result.per_token) + row("whole request", result.whole);
}

std::string to_json(const std::string& model, const load::Workload& workload, const load::Result& result) {
  std::string members =
      fmt::format(R"("test": "{}", "model": {})", name_of(workload), server::http::json_string(model));
  const auto add = [&](std::string_view key, const auto& value) {
    members += fmt::format(",\n  \"{}\": {}", key, value);
  };
  const auto add_spread = [&](std::string_view key, const load::Spread& s) {
    add(key, fmt::format(R"({{"mean": {:.3f}, "p50": {:.3f}, "p90": {:.3f}, "p99": {:.3f}, "max": {:.3f}}})",
                         1e3 * s.mean, 1e3 * s.p50, 1e3 * s.p90, 1e3 * s.p99, 1e3 * s.max));
  };
  add("depth", 0);
  add("parallel", workload.clients);
  add("requests", workload.requests);
  add("shared_prefix", workload.shared_tokens);
  add("seconds", result.seconds);
  add("tokens_per_s", rate(result.output_tokens, result));
  add("limit_tokens_per_s", "null");
  add("prompt_tokens_per_s", rate(result.prompt_tokens, result));
  add("requests_per_s", rate(workload.requests, result));
  add("prompt_tokens", result.prompt_tokens);
  add("cached_tokens", result.cached_tokens);
  add("output_tokens", result.output_tokens);
  add("inexact_replies", result.inexact_replies);
  add_spread("first_token_ms", result.first_token);
  add_spread("inter_token_ms", result.inter_token);
  add_spread("per_token_ms", result.per_token);
  add_spread("request_ms", result.whole);
  return "{" + members + "}";
}

}  // namespace

void ServerBench::declare(Arguments& arguments) {
  arguments.option("--url", url_, "Load this OpenAI-style server instead; --parallel is then the number of clients");
  arguments.option("--api-key", api_key_, "With --url: the server's key");
  arguments.option("--requests", requests_, "With --url: timed requests in all (default: 4 for each client)");
  arguments.option("--warmup", warmup_, "With --url: untimed requests before those (default: 1 for each client)");
  arguments.option("--shared-prefix", shared_prefix_, "With --url: tokens of -p that all prompts share (default: 0)");
  arguments.flag("--chat", chat_, "With --url: send random words as a chat, to a server that takes no token ids");
  arguments.option("--vocabulary", vocabulary_, "With --url: token ids stay below this (default: 10000)");
  arguments.option("-s,--seed", seed_, "With --url: repeats the prompts, which a server may have cached");
}

bool ServerBench::is_wanted() const {
  if (!url_ && (api_key_ || requests_ || warmup_ || shared_prefix_ || chat_ || vocabulary_ || seed_)) {
    throw UsageError("--api-key, --requests, --warmup, --shared-prefix, --chat, --vocabulary and --seed need --url");
  }
  return url_.has_value();
}

void ServerBench::run(const Plan& plan) const {
  std::vector<load::Workload> workloads;
  for (const int clients : plan.clients) {
    for (const int prompt : plan.prompts) {
      for (const int generation : plan.generations) {
        workloads.push_back({clients,
                             in_range("--requests", requests_.value_or(kRequestsPerClient * clients), 1, kMaxRequests),
                             in_range("--warmup", warmup_.value_or(clients), 0, kMaxRequests), prompt,
                             in_range("--shared-prefix", shared_prefix_.value_or(0), 0, prompt), generation});
      }
    }
  }
  load::Style style{plan.model, plan.sampling, chat_};
  style.vocabulary =
      in_range("--vocabulary", vocabulary_.value_or(style.vocabulary), load::kFirstToken + 2, kMaxVocabulary);
  style.seed = seed_.value_or(std::random_device()());
  allow_more_descriptors();
  load::Generator generator({url_.value_or(""), api_key_.value_or("")}, style, terminal_progress());

  std::string items;
  for (const load::Workload& workload : workloads) {
    const load::Result result = generator.measure(workload);
    clear_progress();
    if (result.inexact_replies > 0) {
      fmt::print(stderr,
                 "warning: {} of {} replies had other token counts than {}; the figures use the server's counts\n",
                 result.inexact_replies, workload.requests, name_of(workload));
    }
    if (!plan.json) write_output(to_text(workload, result));
    items += (items.empty() ? "" : ",\n ") + to_json(generator.model(), workload, result);
  }
  if (plan.json) write_output("[" + items + "]\n");
}

}  // namespace ridge::cli
