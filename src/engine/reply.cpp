#include "engine/reply.h"

#include <algorithm>
#include <chrono>

#include "base/elapsed.h"

namespace ridge::engine {

Reply generate_reply(Engine& engine, SequenceId sequence, const text::Tokenizer& tokenizer, Request request,
                     const ReplyOptions& options) {
  const auto shared_end = std::ranges::mismatch(request.prompt, engine.tokens(sequence)).in1;
  engine.roll_back(sequence, static_cast<int>(shared_end - request.prompt.begin()));
  engine.checkpoint(sequence);
  request.prompt.erase(request.prompt.begin(), shared_end);
  request.end_tokens.assign(tokenizer.end_tokens().begin(), tokenizer.end_tokens().end());
  engine.start(sequence, std::move(request));
  return await_reply(engine, sequence, tokenizer, options);
}

Reply await_reply(Engine& engine, SequenceId sequence, const text::Tokenizer& tokenizer, const ReplyOptions& options) {
  Reply reply{.reused_tokens = engine.cached_tokens(sequence)};
  text::Detokenizer detokenizer(tokenizer, options.decode);
  const auto emit = [&](const std::string& piece) {
    reply.text += piece;
    if (options.on_text && !piece.empty()) options.on_text(piece);
  };
  const auto start = std::chrono::steady_clock::now();
  const auto on_event = [&](const Event& event) {
    const double elapsed = seconds_since(start);
    if (reply.tokens.empty()) reply.prefill_seconds = elapsed;
    if (event.kind == Event::Kind::kFinished) reply.finish = event.finish;
    if (event.kind != Event::Kind::kToken) return;
    reply.decode_seconds = elapsed - reply.prefill_seconds;
    reply.tokens.push_back(event.token);
    reply.logprobs.push_back(event.logprob);
    if (options.on_token) options.on_token(event.token);
    if (!tokenizer.ends_generation(event.token)) emit(detokenizer.push(event.token));
  };
  engine.run(on_event, [&] {
    if (options.cancelled && options.cancelled()) engine.cancel(sequence);
  });
  emit(detokenizer.flush());
  reply.reused_tokens += engine.reused_tokens(sequence);
  reply.drafts = engine.draft_stats(sequence);
  return reply;
}

}  // namespace ridge::engine
