#include "cli/chat/responder.h"

#include <algorithm>

#include "base/error.h"
#include "cli/chat/reply_view.h"
#include "cli/chat/storage.h"
#include "cli/command.h"

namespace ridge::cli {
namespace {

void print_cache_note(const std::string& text) { fmt::print(stderr, "note: {}\n", text); }

void print_dropped(const Transcript& transcript, size_t first_kept, int context) {
  constexpr size_t kMostListed = 8;
  const size_t first = transcript.dropped_turns;
  fmt::print(stderr, "note: the context of {} tokens is full, so the model no longer sees {}:\n", context,
             first + 1 == first_kept ? fmt::format("turn {}", first_kept)
                                     : fmt::format("turns {} to {}", first + 1, first_kept));
  for (size_t index = first; index < std::min(first_kept, first + kMostListed); ++index) {
    fmt::print(stderr, "  {}. {}\n", index + 1, excerpt(transcript.turns[index].user));
  }
  if (first_kept - first > kMostListed) fmt::print(stderr, "  and {} more\n", first_kept - first - kMostListed);
}

void add_reply(Responder::Totals& totals, const engine::Reply& reply, int prompt_tokens) {
  ++totals.replies;
  totals.computed_tokens += prompt_tokens - reply.reused_tokens;
  totals.reused_tokens += reply.reused_tokens;
  totals.generated_tokens += std::ssize(reply.tokens);
  totals.decoded_tokens += std::max<int64_t>(std::ssize(reply.tokens) - 1, 0);
  totals.prefill_seconds += reply.prefill_seconds;
  totals.decode_seconds += reply.decode_seconds;
  totals.drafts += reply.drafts;
  totals.context_tokens = prompt_tokens + static_cast<int>(reply.tokens.size());
}

}  // namespace

Responder::Responder(const Speaker& speaker, uint64_t disk_bytes)
    : speaker_(speaker),
      cache_(speaker.runtime, {.folder = chat_cache_folder(), .folder_bytes = disk_bytes, .warn = print_cache_note}),
      has_disk_(disk_bytes != 0 && !chat_cache_folder().empty()) {
  if (speaker.chat) model_.emplace(*speaker.chat, speaker.tokenizer, speaker.runtime.model().vocabulary);
}

bool Responder::reply(Transcript& transcript, int attempt) {
  Turn& turn = transcript.turns.back();
  const text::PreparedPrompt prompt =
      model_ ? fit(transcript) : text::PreparedPrompt{.tokens = speaker_.tokenizer.encode(turn.user)};
  engine::Request request = speaker_.request_for(prompt.tokens);
  request.seed += attempt;
  if (std::exchange(looks_on_disk_, false)) use_disk([&] { cache_.load(prompt.tokens); });
  const engine::Reply reply = stream(std::move(request), prompt, turn);
  if (!reply.finish && reply.tokens.empty()) return false;
  const int prompt_tokens = static_cast<int>(prompt.tokens.size());
  speaker_.print_statistics(reply, prompt_tokens);
  add_reply(totals_, reply, prompt_tokens);
  return true;
}

void Responder::save_cache() {
  use_disk([this] { cache_.save(); });
}

void Responder::use_disk(const std::function<void()>& action) {
  try {
    if (has_disk_) action();
  } catch (const IoError& error) {
    has_disk_ = false;
    print_cache_note(error.what());
  }
}

// Dropping a turn costs a prefill of all that stays, so it frees half the context at once.
text::PreparedPrompt Responder::fit(Transcript& transcript) const {
  constexpr int kMostReservedTokens = 2048;
  const int reserved = std::min({context() / 4, speaker_.usual.max_tokens, kMostReservedTokens});
  const size_t last = transcript.turns.size() - 1;
  if (context() > transcript.context) transcript.dropped_turns = 0;
  transcript.context = context();
  transcript.dropped_turns = std::min(transcript.dropped_turns, last);
  if (auto prompt = prepare_within(transcript, transcript.dropped_turns, context() - reserved)) return *prompt;

  text::PreparedPrompt best = model_->prepare_chat(chat_request(transcript, last));
  if (std::ssize(best.tokens) > context() || transcript.dropped_turns == last) return best;
  size_t first = last;
  for (size_t too_early = transcript.dropped_turns; first - too_early > 1;) {
    const size_t middle = (too_early + first) / 2;
    std::optional<text::PreparedPrompt> prompt = prepare_within(transcript, middle, context() / 2);
    (prompt ? first : too_early) = middle;
    if (prompt) best = std::move(*prompt);
  }
  print_dropped(transcript, first, context());
  transcript.dropped_turns = first;
  return best;
}

std::optional<text::PreparedPrompt> Responder::prepare_within(const Transcript& transcript, size_t first,
                                                              int tokens) const {
  // Spares the template a conversation that is far too long.
  constexpr size_t kMostBytesPerToken = 64;
  size_t bytes = 0;
  for (const Turn& turn : std::span(transcript.turns).subspan(first)) bytes += turn.user.size() + turn.assistant.size();
  if (bytes > kMostBytesPerToken * tokens) return std::nullopt;
  text::PreparedPrompt prompt = model_->prepare_chat(chat_request(transcript, first));
  if (std::ssize(prompt.tokens) > tokens) return std::nullopt;
  return prompt;
}

engine::Reply Responder::stream(engine::Request request, const text::PreparedPrompt& prompt, Turn& turn) {
  // A raw or constrained reply is neither Markdown nor reasoning.
  const std::unique_ptr<text::ReplyParser> parser = model_ && !speaker_.grammar ? prompt.make_parser() : nullptr;
  ReplyView view(parser && output_takes_styles());
  const auto show = [&](const std::vector<text::ReplyEvent>& events) {
    for (const text::ReplyEvent& event : events) {
      const bool thinks = event.kind == text::ReplyEvent::Kind::kReasoning;
      (thinks ? turn.reasoning : turn.assistant) += event.text;
      thinks ? view.reasoning(event.text) : view.answer(event.text);
    }
  };
  engine::ReplyOptions options{.decode = {.starts_text = model_.has_value()}, .cancelled = interrupt_requested};
  if (parser) {
    options.on_token = [&](engine::Token token) { show(parser->push(token)); };
  } else {
    options.on_text = [&](std::string_view piece) { show({{.text = std::string(piece)}}); };
  }
  engine::Reply reply = cache_.reply(speaker_.tokenizer, std::move(request), options, prompt.boundaries);
  if (parser) show(parser->finish());
  view.finish();
  return reply;
}

}  // namespace ridge::cli
