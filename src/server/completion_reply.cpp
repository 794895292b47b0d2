#include "server/completion_reply.h"

#include <algorithm>
#include <random>

#include "base/error.h"

namespace ridge::server {

std::string Reply::text(Part::Kind kind) const {
  std::string joined;
  for (const Part& part : parts) {
    if (part.kind == kind) joined += part.text;
  }
  return joined;
}

std::vector<TokenScore> Reply::scores() const {
  std::vector<TokenScore> all;
  for (const Part& part : parts) all.insert(all.end(), part.scores.begin(), part.scores.end());
  return all;
}

void ReplyBuilder::take(engine::Update update) {
  update.throw_if_failed("the reply");
  if (update.in_prompt)
    return reply_.prompt_scores.push_back({update.token, update.logprob, std::move(update.alternatives)});
  if (update.finish) {
    for (const text::ReplyEvent& event : parser_->finish()) take(event);
    const bool full = update.finish == engine::Finish::kContext || options_.context_limits;
    const Ending limit = full ? Ending::kContext : Ending::kLength;
    return end(early_.value_or(update.finish == engine::Finish::kEndToken ? Ending::kEndToken : limit));
  }
  reply_.tokens.push_back(update.token);
  reply_.logprob += update.logprob;
  const std::vector<text::ReplyEvent> events = parser_->push(update.token);
  if (const int reasoning = parser_->reasoning_tokens(); reasoning != reply_.reasoning_tokens) {
    reply_.reasoning_tokens = reasoning;
    held_.clear();
  } else if (options_.scores) {
    held_.push_back({update.token, update.logprob, std::move(update.alternatives)});
  }
  for (const text::ReplyEvent& event : events) take(event);
  if (early_) end(*early_);
}

void ReplyBuilder::take(const text::ReplyEvent& event) {
  using Kind = text::ReplyEvent::Kind;
  if (early_) return;
  switch (event.kind) {
    case Kind::kReasoning:
      return extend(Part::Kind::kReasoning, event.text);
    case Kind::kText: {
      const std::optional<size_t> kept = options_.cutoff ? options_.cutoff(event.text) : std::nullopt;
      if (kept) early_ = Ending::kLength;
      return extend(Part::Kind::kText, std::string_view(event.text).substr(0, kept.value_or(event.text.size())));
    }
    case Kind::kCall:
      // A model's own ids repeat from one reply to the next, and clients key their history by them.
      return begin({.kind = Part::Kind::kCall, .name = event.text, .id = random_id(), .call = event.call});
    case Kind::kArguments:
      return extend(Part::Kind::kCall, event.text);
    case Kind::kStop:
      reply_.stop = event.text;
      early_ = Ending::kStopString;
      return;
  }
}

void ReplyBuilder::begin(Part part) {
  if (!reply_.parts.empty()) listener_.part_ended(reply_);
  reply_.parts.push_back(std::move(part));
  listener_.part_began(reply_);
}

void ReplyBuilder::extend(Part::Kind kind, std::string_view piece) {
  if (piece.empty()) return;
  if (reply_.parts.empty() || reply_.parts.back().kind != kind) begin({.kind = kind});
  Part& part = reply_.parts.back();
  part.text += piece;
  const size_t scored = part.scores.size();
  if (kind == Part::Kind::kText) std::ranges::move(held_, std::back_inserter(part.scores));
  held_.clear();
  listener_.part_grew(reply_, piece, std::span(part.scores).subspan(scored));
}

void ReplyBuilder::end(Ending ending) {
  const bool in_call = !early_ && parser_->call_was_cut_off();
  if (ending == Ending::kEndToken && in_call) {
    ending = Ending::kLength;
  } else if (ending == Ending::kEndToken && std::ranges::count(reply_.parts, Part::Kind::kCall, &Part::kind) != 0) {
    ending = Ending::kCalls;
  }
  reply_.ending = ending;
  reply_.reasoning_tokens = parser_->reasoning_tokens();
  if (!reply_.parts.empty()) {
    Part& last = reply_.parts.back();
    last.cut_off = last.kind == Part::Kind::kCall ? in_call : reply_.cut_off();
    listener_.part_ended(reply_);
  }
  listener_.reply_ended(reply_);
}

std::string random_id() {
  constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuv";
  constexpr int kWords = 4;
  constexpr int kDigitsInWord = 6;
  std::random_device device;
  std::string id;
  for (int word = 0; word < kWords; ++word) {
    uint32_t bits = device();
    for (int digit = 0; digit < kDigitsInWord; ++digit, bits /= kDigits.size()) id += kDigits[bits % kDigits.size()];
  }
  return id;
}

}  // namespace ridge::server
