#include "text/chat/reply_mask.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "text/chat/reply_reader.h"

namespace ridge::text {
namespace {

// Closes the reasoning once it has used up its budget.
class Budget {
 public:
  Budget(std::shared_ptr<const ReplyShape> shape, int64_t logits)
      : shape_(std::move(shape)), close_(shape_->tokenizer.encode(shape_->reasoning->close, {.add_special = false})) {
    if (close_.empty() || std::ranges::max(close_) >= logits) {
      throw InputError("the model has no tokens for {}, which a reasoning budget needs", shape_->reasoning->close);
    }
  }
  // A reader cannot be copied, so a copy reads the reply again, but only if it gets as far as the budget could end.
  Budget(const Budget& other) : shape_(other.shape_), close_(other.close_), free_until_(other.free_until_) {}
  Budget& operator=(const Budget&) = delete;

  // The token that has to follow `reply`, which extends that of the call before.
  std::optional<Token> forced_after(std::span<const Token> reply) {
    if (!reader_ && std::ssize(reply) < free_until_) return std::nullopt;
    if (!reader_) reader_.emplace(shape_, StopStrings());
    for (; read_ < reply.size(); ++read_) read(reply[read_]);
    // Only with channels can reasoning start again.
    const bool is_over = has_reasoned_ && !reader_->is_reasoning() && !shape_->has_channels();
    free_until_ = is_over ? INT64_MAX : std::ssize(reply) + left_;
    return reader_->is_reasoning() && left_ == 0 ? std::optional(close_[closed_]) : std::nullopt;
  }

 private:
  void read(Token token) {
    has_reasoned_ |= reader_->is_reasoning();
    if (reader_->is_reasoning() && left_ > 0) {
      --left_;
    } else if (reader_->is_reasoning() && token == close_[closed_]) {
      closed_ = (closed_ + 1) % close_.size();
    }
    reader_->push(token);
  }

  std::shared_ptr<const ReplyShape> shape_;
  std::vector<Token> close_;
  int64_t free_until_ = 0;  // nothing is forced after a shorter reply
  std::optional<ReplyReader> reader_;
  size_t read_ = 0;
  int64_t left_ = shape_->reasoning_budget;
  size_t closed_ = 0;  // tokens of close_ that have been forced
  bool has_reasoned_ = false;
};

// A copy goes on independently.
class ReplyMask {
 public:
  ReplyMask(const std::shared_ptr<const ReplyShape>& shape, std::optional<grammar::Matcher> matcher, int64_t logits)
      : matcher_(std::move(matcher)), words_(ceil_div(logits, int64_t{32})) {
    if (shape->reasoning_budget >= 0) budget_.emplace(shape, logits);
  }

  std::span<const uint32_t> operator()(std::span<const Token> history) {
    if (!prompt_length_) prompt_length_ = seen_ = history.size();
    for (; seen_ < history.size(); ++seen_) lost_ |= matcher_ && !matcher_->accept(history[seen_]);
    if (lost_) return only(std::nullopt);
    const std::span<const uint32_t> allowed = matcher_ ? matcher_->mask() : std::span<const uint32_t>();
    const std::optional<Token> next = budget_ ? budget_->forced_after(history.subspan(*prompt_length_)) : std::nullopt;
    // Inside a character, the grammar first has that finished.
    return next && (allowed.empty() || (allowed[*next / 32] >> (*next % 32) & 1U) != 0) ? only(next) : allowed;
  }

 private:
  std::span<const uint32_t> only(std::optional<Token> token) {
    single_.assign(words_, 0);
    if (token && *token / 32 < words_) single_[*token / 32] = 1U << (*token % 32);
    return single_;
  }

  std::optional<grammar::Matcher> matcher_;
  std::optional<Budget> budget_;
  int64_t words_;
  std::optional<size_t> prompt_length_;
  size_t seen_ = 0;
  bool lost_ = false;
  std::vector<uint32_t> single_;
};

grammar::Matcher matcher_at_start(const ReplyShape& shape, const grammar::Grammar& grammar) {
  grammar::Matcher matcher(grammar, !shape.continues_text);
  if (!shape.answer_so_far.empty() && !matcher.accept_text(shape.answer_so_far)) {
    throw InputError("the message that is to be continued does not fit the required format");
  }
  return matcher;
}

}  // namespace

std::function<MaskFunction()> mask_maker(std::shared_ptr<const ReplyShape> shape,
                                         const std::optional<grammar::Grammar>& grammar, int64_t logits) {
  if (!grammar && shape->reasoning_budget < 0) return [] { return MaskFunction(); };
  std::optional<grammar::Matcher> matcher;
  if (grammar) matcher = matcher_at_start(*shape, *grammar);
  return [shape = std::move(shape), matcher, logits]() -> MaskFunction { return ReplyMask(shape, matcher, logits); };
}

}  // namespace ridge::text
