#include <condition_variable>
#include <deque>
#include <exception>
#include <thread>

#include "capi/local_client.h"
#include "capi/model.h"
#include "capi/request.h"
#include "server/dialects/common_fields.h"
#include "server/dialects/openai/requests.h"

namespace ridge::capi {
namespace {

using server::Part;

int32_t finish_of(const server::Reply& reply) {
  if (!reply.ending) return RIDGE_FINISH_CANCELLED;
  if (reply.cut_off()) return RIDGE_FINISH_LENGTH;
  return reply.ending == server::Ending::kCalls ? RIDGE_FINISH_TOOL_CALLS : RIDGE_FINISH_STOP;
}

}  // namespace

// Follows one completion on a thread of its own, as the server does, and keeps its events until they are read.
class Stream : server::ReplyListener {
 public:
  Stream(std::shared_ptr<server::Models> models, server::CompletionRequest request)
      : models_(std::move(models)),
        completion_(
            std::make_unique<server::Completion>(*models_, std::move(request), server::http::Request(), client_)),
        thread_(&Stream::follow, this) {}

  ~Stream() override {
    cancel();
    thread_.join();
  }

  void cancel() { client_.hang_up(); }

  // A failure is thrown after the events that came before it.
  const ridge_event* next(int32_t timeout_ms) {
    std::unique_lock lock(mutex_);
    if (!wait_until(lock, timeout_ms, [this] { return ended_ || !pieces_.empty(); })) return nullptr;
    if (pieces_.empty()) {
      if (failure_) std::rethrow_exception(failure_);
      taken_ = {RIDGE_EVENT_END, ""};
    } else {
      taken_ = std::move(pieces_.front());
      pieces_.pop_front();
    }
    event_ = {taken_.kind, taken_.text.c_str(), taken_.text.size()};
    return &event_;
  }

  const ridge_reply* wait(int32_t timeout_ms) {
    std::unique_lock lock(mutex_);
    if (!wait_until(lock, timeout_ms, [this] { return ended_; })) return nullptr;
    if (failure_) std::rethrow_exception(failure_);
    return &reply_;
  }

 private:
  struct Piece {
    int32_t kind = RIDGE_EVENT_END;
    std::string text;
  };

  template <class Condition>
  bool wait_until(std::unique_lock<std::mutex>& lock, int32_t timeout_ms, const Condition& ready) {
    if (timeout_ms >= 0) return changed_.wait_for(lock, std::chrono::milliseconds(timeout_ms), ready);
    changed_.wait(lock, ready);
    return true;
  }

  void part_began(const server::Reply& reply) override {
    if (const Part& part = reply.parts.back(); part.kind == Part::Kind::kCall) put(RIDGE_EVENT_CALL, part.name);
  }

  void part_grew(const server::Reply& reply, std::string_view piece,
                 std::span<const server::TokenScore> /*scores*/) override {
    switch (reply.parts.back().kind) {
      case Part::Kind::kText:
        return put(RIDGE_EVENT_TEXT, piece);
      case Part::Kind::kReasoning:
        return put(RIDGE_EVENT_REASONING, piece);
      case Part::Kind::kCall:
        return put(RIDGE_EVENT_ARGUMENTS, piece);
    }
  }

  void put(int32_t kind, std::string_view text) {
    const std::lock_guard lock(mutex_);
    pieces_.push_back({kind, std::string(text)});
  }

  void flush() override { changed_.notify_all(); }

  void follow() {
    std::exception_ptr failure;
    try {
      follow_until_cancelled();
      sum_up();
    } catch (...) {
      failure = std::current_exception();
    }
    // It holds a lease, and a model whose device has failed is loaded again only once it has none.
    completion_.reset();
    const std::lock_guard lock(mutex_);
    failure_ = failure;
    ended_ = true;
    changed_.notify_all();
  }

  void follow_until_cancelled() {
    try {
      completion_->stream(*this);
    } catch (const Interrupted&) {
      if (!client_.gone()) throw;
    }
  }

  void sum_up() {
    const server::Reply& reply = completion_->replies().front();
    const auto seconds = [](std::chrono::duration<double> time) { return time.count(); };
    tokens_ = reply.tokens;
    text_ = reply.text(Part::Kind::kText);
    message_ = server::dialects::chat_message_json(reply).text();
    logprobs_ = server::dialects::scores_json(completion_->model().tokenizer(), reply.scores(), true).text();
    reply_ = {.text = text_.c_str(),
              .text_length = text_.size(),
              .message_json = message_.c_str(),
              .logprobs_json = logprobs_.c_str(),
              .unenforced = client_.unenforced().c_str(),
              .tokens = tokens_.data(),
              .token_count = tokens_.size(),
              .prompt_tokens = completion_->usage().prompt,
              .cached_tokens = completion_->usage().cached,
              .prefill_seconds = seconds(completion_->timings().prefill),
              .decode_seconds = seconds(completion_->timings().decode),
              .finish = finish_of(reply)};
  }

  std::shared_ptr<server::Models> models_;
  LocalClient client_;
  std::unique_ptr<server::Completion> completion_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Piece> pieces_;
  bool ended_ = false;
  std::exception_ptr failure_;

  Piece taken_;
  ridge_event event_{};
  // Written before `ended_` is set.
  std::string text_, message_, logprobs_;
  std::vector<int32_t> tokens_;
  ridge_reply reply_{};
  std::thread thread_;
};

}  // namespace ridge::capi

struct ridge_stream : ridge::capi::Stream {
  using Stream::Stream;
};

ridge_error* ridge_chat(const ridge_model* model, const ridge_request* request, ridge_stream** stream) noexcept {
  using namespace ridge::capi;
  return guarded([&] {
    output(stream, "stream");
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): guarded() catches it
    *stream = new ridge_stream(required(model, "model")->models, chat_request(request));
  });
}

ridge_error* ridge_complete(const ridge_model* model, const ridge_request* request, ridge_stream** stream) noexcept {
  using namespace ridge::capi;
  return guarded([&] {
    output(stream, "stream");
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): guarded() catches it
    *stream = new ridge_stream(required(model, "model")->models, completion_request(request));
  });
}

ridge_error* ridge_stream_next(ridge_stream* stream, int32_t timeout_ms, const ridge_event** event) noexcept {
  using namespace ridge::capi;
  return guarded([&] {
    output(event, "event");
    *event = required(stream, "stream")->next(timeout_ms);
  });
}

ridge_error* ridge_stream_wait(ridge_stream* stream, int32_t timeout_ms, const ridge_reply** reply) noexcept {
  using namespace ridge::capi;
  return guarded([&] {
    output(reply, "reply");
    *reply = required(stream, "stream")->wait(timeout_ms);
  });
}

void ridge_stream_cancel(ridge_stream* stream) noexcept {
  if (stream != nullptr) stream->cancel();
}

void ridge_stream_free(ridge_stream* stream) noexcept { delete stream; }
