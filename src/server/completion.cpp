#include "server/completion.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "base/error.h"
#include "server/completion_prompt.h"

namespace ridge::server {
namespace {

constexpr std::chrono::seconds kLongWait{30};

backends::Sampling resolve(const SamplingWish& wish, const backends::Sampling& usual) {
  return {.temperature = wish.temperature.value_or(usual.temperature),
          .top_k = wish.top_k.value_or(usual.top_k),
          .top_p = wish.top_p.value_or(usual.top_p),
          .min_p = wish.min_p.value_or(usual.min_p)};
}

// The first reply has the seed itself, as `ridge run` does. The others are far from any seed that a user would pick.
uint64_t seed_of_reply(uint64_t seed, int reply) { return seed ^ (static_cast<uint64_t>(reply) << 40); }

void check_reply_count(const CompletionRequest& request) {
  const auto* raw = std::get_if<std::vector<RawPrompt>>(&request.prompt);
  const int64_t count = (raw != nullptr ? std::ssize(*raw) : 1) * request.replies;
  if (count > kMaxReplies) throw InputError("the request asks for {} replies, and the limit is {}", count, kMaxReplies);
}

// Tokenizing many megabytes takes seconds, so a text that cannot be meant to fit is refused on an estimate.
void check_text_size(const CompletionRequest& request, int context) {
  constexpr int64_t kSpareBytes = 1 << 20, kMostBytesPerToken = 32, kUsualBytesPerToken = 4;
  const auto check = [&](int64_t bytes) {
    if (bytes > kSpareBytes + kMostBytesPerToken * context)
      throw engine::ContextOverflow(bytes / kUsualBytesPerToken, context);
  };
  if (std::holds_alternative<ChatPrompt>(request.prompt)) check(std::ssize(request.text_fields));
  if (const auto* raw = std::get_if<std::vector<RawPrompt>>(&request.prompt)) {
    for (const RawPrompt& prompt : *raw) {
      if (const auto* text = std::get_if<std::string>(&prompt)) check(std::ssize(*text));
    }
  }
}

}  // namespace

Completion::Completion(Models& models, CompletionRequest request, const http::Request& source, http::Response& response)
    : request_(std::move(request)), response_(response) {
  check_reply_count(request_);
  const Clock::time_point start = Clock::now();
  lease_ = acquire_model(models, request_.model, response);
  loaded_at_ = Clock::now();
  timings_.load = loaded_at_ - start;

  sampling_ = resolve(request_.sampling, lease_->sampling());
  if (!request_.sampling.seed) request_.sampling.seed = lease_->deterministic() ? 0 : std::random_device()();
  for (const engine::LogitBias& bias : request_.sampling.biases) check_token(*lease_, bias.token);
  samplers_ = {.sampling = sampling_, .penalties = request_.sampling.penalties, .biases = request_.sampling.biases};
  request_.sampling.samplers.over(models.settings().samplers).apply(samplers_, lease_->tokenizer());
  check_text_size(request_, lease_.context);
  prompts_ = prepare_prompts(lease_, request_);
  for (const text::PreparedPrompt& prompt : prompts_) {
    if (std::ssize(prompt.tokens) >= lease_.context) {
      throw engine::ContextOverflow(std::ssize(prompt.tokens), lease_.context);
    }
  }
  for (const text::PreparedPrompt& prompt : prompts_) {
    engine::Order order = order_for(prompt);
    order.tenant = source.tenant;
    generations_.push_back(lease_->service().start(std::move(order)));
    for (int i = 0; i < request_.replies; ++i) replies_.push_back({.index = static_cast<int>(replies_.size())});
  }
  cached_.resize(prompts_.size());
  drafts_.resize(replies_.size());
  report_unenforced();
}

int Completion::room_after(const text::PreparedPrompt& prompt) const {
  return lease_.context - static_cast<int>(prompt.tokens.size());
}

engine::Order Completion::order_for(const text::PreparedPrompt& prompt) const {
  engine::Order order{.boundaries = prompt.boundaries,
                      .top_logprobs = request_.alternatives.value_or(0),
                      .score_prompt = request_.score_prompt};
  const int room = room_after(prompt);
  for (int reply = 0; reply < request_.replies; ++reply) {
    engine::Request& request = order.replies.emplace_back(samplers_);
    request.prompt = prompt.tokens;
    request.max_tokens = std::min(request_.max_tokens.value_or(room), room);
    request.seed = seed_of_reply(*request_.sampling.seed, reply);
    if (!request_.ignore_end) request.end_tokens = prompt.end_tokens;
    request.mask = prompt.make_mask();
  }
  if (request_.ignore_end && order.replies.front().mask) {
    throw InputError("ignore_eos cannot go with tools, a schema, a grammar or a reasoning budget, which end the reply");
  }
  return order;
}

void Completion::report_unenforced() const {
  constexpr size_t kMaxBytes = 1000;  // proxies refuse long headers
  std::string list;
  for (const auto* source : {&request_.unenforced, &prompts_.front().unenforced}) {
    for (const std::string& item : *source) list += (list.empty() ? "" : ", ") + item;
  }
  if (list.size() > kMaxBytes) list = list.substr(0, kMaxBytes) + "...";
  std::ranges::replace_if(list, [](char c) { return static_cast<unsigned char>(c) > '~'; }, '?');
  if (!list.empty()) response_.set_header("Ridge-Unenforced", list);
}

void Completion::stream(ReplyListener& listener) {
  const http::WhenGone watch(response_, [&] {
    for (const auto& generation : generations_) generation->cancel();
  });
  // The engine works on all the prompts at once, and the later ones' updates wait for their turn.
  for (size_t prompt = 0; prompt < prompts_.size(); ++prompt) follow(prompt, listener);
  const Usage used = usage();
  response_.note(fmt::format("{} in ({} cached), {} out", used.prompt, used.cached, used.generated));
}

void Completion::wait() {
  response_.promise_json();
  ReplyListener nobody;
  stream(nobody);
}

void Completion::follow(size_t prompt, ReplyListener& listener) {
  engine::Generation& generation = *generations_[prompt];
  const std::span<Reply> replies = std::span(replies_).subspan(prompt * request_.replies, request_.replies);
  const ReplyBuilder::Options options{
      .scores = request_.alternatives.has_value(),
      .context_limits = !request_.max_tokens || *request_.max_tokens > room_after(prompts_[prompt]),
      .cutoff = request_.cutoff};
  std::vector<ReplyBuilder> builders;
  for (Reply& reply : replies) builders.emplace_back(reply, prompts_[prompt].make_parser(), options, listener);

  for (size_t open = replies.size(); open > 0;) {
    listener.flush();
    std::vector<engine::Update> updates = generation.next(kLongWait);
    if (response_.gone()) throw Interrupted();
    if (updates.empty()) {
      listener.still_waiting();
      continue;
    }
    if (!updates.back().in_prompt) note_time();
    if (cached_[prompt] == 0) cached_[prompt] = generation.cached_tokens();
    for (engine::Update& update : updates) {
      const int index = update.reply;
      const bool engine_ended = update.finish.has_value();
      if (replies[index].ending) continue;
      drafts_[replies[index].index] = update.drafts;
      builders[index].take(std::move(update));
      if (!replies[index].ending) continue;
      if (!engine_ended) generation.stop(index);
      --open;
    }
  }
}

void Completion::note_time() {
  const Clock::time_point now = Clock::now();
  if (!first_token_at_) {
    first_token_at_ = now;
    response_.note_first_token();
  }
  timings_.prefill = *first_token_at_ - loaded_at_;
  timings_.decode = now - *first_token_at_;
}

const std::vector<engine::Token>& Completion::prompt_of(const Reply& reply) const {
  return prompts_[reply.index / request_.replies].tokens;
}

engine::DraftStats Completion::drafts() const {
  engine::DraftStats total;
  for (const engine::DraftStats& each : drafts_) total += each;
  return total;
}

Usage Completion::usage() const {
  Usage used{.cached = std::accumulate(cached_.begin(), cached_.end(), int64_t{0})};
  for (const text::PreparedPrompt& prompt : prompts_) used.prompt += std::ssize(prompt.tokens);
  for (const Reply& reply : replies_) {
    used.generated += std::ssize(reply.tokens);
    used.reasoning += reply.reasoning_tokens;
  }
  return used;
}

Lease acquire_model(Models& models, ModelWish wish, const http::Response& response) {
  wish.abandoned = [&] { return response.gone(); };
  return models.acquire(wish);
}

int64_t count_prompt_tokens(Models& models, const CompletionRequest& request, const http::Response& response) {
  return std::ssize(prepare_prompts(acquire_model(models, request.model, response), request).front().tokens);
}

}  // namespace ridge::server
