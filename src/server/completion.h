#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "server/completion_reply.h"
#include "server/completion_request.h"
#include "server/http/request.h"
#include "server/http/response.h"
#include "text/chat/chat_model.h"

namespace ridge::server {

// In tokens. A prompt counts once, however many replies it has.
struct Usage {
  int64_t prompt = 0;
  int64_t cached = 0;  // of the prompt's
  int64_t generated = 0;
  int64_t reasoning = 0;  // of those generated
};

struct Timings {
  std::chrono::nanoseconds load{};     // waiting for the model
  std::chrono::nanoseconds prefill{};  // from then to the first token, the queue included
  std::chrono::nanoseconds decode{};   // from the first token to the last
};

// One request on its way through a model: prompt, engine, parser. Destroying it cancels what is left.
class Completion {
 public:
  // Loads the model and queues the work. Whatever is wrong with the request is thrown here, before a byte has gone out.
  Completion(Models& models, CompletionRequest request, const http::Request& source, http::Response& response);

  // Call one of these, once. They throw Interrupted if the client goes, and Error if a reply fails.
  void stream(ReplyListener& listener);
  void wait();

  const LoadedModel& model() const { return *lease_; }
  const backends::Sampling& sampling() const { return sampling_; }
  const std::vector<Reply>& replies() const { return replies_; }
  const std::vector<engine::Token>& prompt_of(const Reply& reply) const;
  // So far.
  Usage usage() const;
  const Timings& timings() const { return timings_; }
  engine::DraftStats drafts() const;

 private:
  using Clock = std::chrono::steady_clock;

  int room_after(const text::PreparedPrompt& prompt) const;
  engine::Order order_for(const text::PreparedPrompt& prompt) const;
  void report_unenforced() const;
  void follow(size_t prompt, ReplyListener& listener);
  void note_time();

  CompletionRequest request_;
  http::Response& response_;
  Lease lease_;
  backends::Sampling sampling_;
  engine::Request samplers_;  // what every reply's request starts from
  std::vector<text::PreparedPrompt> prompts_;
  std::vector<std::unique_ptr<engine::Generation>> generations_;  // one for each prompt
  std::vector<Reply> replies_;
  std::vector<int> cached_;  // for each prompt
  Clock::time_point loaded_at_;
  std::optional<Clock::time_point> first_token_at_;
  Timings timings_;
  std::vector<engine::DraftStats> drafts_;  // for each reply
};

// Gives up with Interrupted if the client goes while the model loads.
Lease acquire_model(Models& models, ModelWish wish, const http::Response& response);

// The length of the request's prompt, whether or not it fits the context.
int64_t count_prompt_tokens(Models& models, const CompletionRequest& request, const http::Response& response);

}  // namespace ridge::server
