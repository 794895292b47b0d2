#include "cli/speaker.h"

#include "base/error.h"
#include "cli/draft_arguments.h"
#include "perf/speed.h"

namespace ridge::cli {
namespace {

// The first token comes out of the prefill, so decoding is timed over the others.
perf::Workload decoding_of(const engine::Reply& reply, int prompt_tokens) {
  return {perf::Workload::Kind::kDecode, static_cast<int>(reply.tokens.size()) - 1, prompt_tokens};
}

}  // namespace

engine::Request Speaker::request_for(std::vector<engine::Token> prompt) const {
  if (const int context = runtime.engine().context(); std::ssize(prompt) > context) {
    throw InputError("the prompt has {} tokens, and the context holds {}. Shorten it, or give a larger -c",
                     prompt.size(), context);
  }
  engine::Request request = usual;
  request.prompt = std::move(prompt);
  if (grammar) request.mask = text::grammar::mask_function(*grammar, chat.has_value());
  return request;
}

void Speaker::print_statistics(const engine::Reply& reply, int prompt_tokens) const {
  if (grammar && reply.finish == engine::Finish::kLength) {
    fmt::print(stderr, "note: -n cut the reply off, so it may not meet the constraint\n");
  }
  if (reply.finish == engine::Finish::kContext) {
    fmt::print(stderr, "note: the reply was cut off where it filled the context of {}\n", runtime.engine().context());
  }
  if (reply.prefill_seconds == 0) return;
  const int computed = prompt_tokens - reply.reused_tokens;
  std::string line = fmt::format("prefill {} tokens at {:.1f} tokens/s", computed, computed / reply.prefill_seconds);
  if (const perf::Workload decoding = decoding_of(reply, prompt_tokens); decoding.tokens > 0) {
    const perf::SpeedLimit limit = perf::speed_limit(runtime, decoding);
    const double speed = decoding.tokens / reply.decode_seconds;
    // An accepted draft reads no weights of its own.
    const double steps_per_s = static_cast<double>(decoding.tokens - reply.drafts.accepted) / reply.decode_seconds;
    line += fmt::format("; decode {} tokens at {:.1f} tokens/s, {:.1f} GB/s", reply.tokens.size(), speed,
                        steps_per_s * limit.bytes_per_token / 1e9);
    if (limit.tokens_per_s > 0)
      line += fmt::format(", {:.0f}% of this machine's limit", 100 * steps_per_s / limit.tokens_per_s);
  }
  if (const std::string drafts = describe_drafts(reply.drafts, reply.decode_seconds); !drafts.empty()) {
    fmt::print(stderr, "{}\n", drafts);
  }
  fmt::print(stderr, "{}\n", line);
}

}  // namespace ridge::cli
