#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "engine/request.h"

namespace ridge::engine {

class Runtime;

// The prompt leaves no room for a reply.
class ContextOverflow : public InputError {
 public:
  ContextOverflow(int64_t prompt, int context)
      : InputError("the prompt has {} tokens, and the context holds {} with the reply", prompt, context),
        prompt_tokens(prompt),
        context_tokens(context) {}

  int64_t prompt_tokens;
  int context_tokens;
};

// The queue is full. The same request may succeed later.
class Overloaded : public Error {
 public:
  using Error::Error;
};

inline constexpr int kMaxAlternatives = 256;

// One prompt, and one or more replies to it.
struct Order {
  // One for each reply. All have the same prompt, which is computed once. `mask` runs on the service's threads, and
  // may be destroyed there after the Generation is gone, so it owns what it uses. If it throws, that reply fails.
  std::vector<Request> replies;
  // Orders share cached prefixes only within a tenant.
  std::string tenant;
  // Ascending prompt lengths at which a later prompt is likely to part from this one: the ends of messages.
  std::vector<int> boundaries;
  int top_logprobs = 0;  // alternatives to give with each token
  // Whether each reply first gets an update for every prompt token but the first. No prefix is then reused.
  bool score_prompt = false;
};

struct Alternative {
  Token token = 0;
  float logprob = 0;
};

// The next token of a reply, or its end.
struct Update {
  enum class Fault : uint8_t { kOther, kConstraint, kDevice };

  // With Finish::kFailed, throws "`what` failed: `failure`": an InputError for a constraint, a DeviceError for a
  // device.
  void throw_if_failed(std::string_view what) const;

  int reply = 0;
  std::optional<Finish> finish;  // set in a reply's last update, which has no token
  Token token = 0;               // an end token arrives like any other
  float logprob = 0;
  std::vector<Alternative> alternatives;  // likeliest first
  std::string failure;                    // the cause, with Finish::kFailed
  Fault fault = Fault::kOther;            // and whose it is
  bool in_prompt = false;                 // see Order::score_prompt
  DraftStats drafts;                      // of the reply so far
  std::vector<float> logits;              // of a row in the request's `report`, whose update is `in_prompt`
};

// An order in progress. Destroying it cancels what is left, promptly, and it must not outlive its service.
class Generation {
 public:
  virtual ~Generation() = default;

  // Takes every update that is ready, waiting up to `timeout` for the first. One thread at a time.
  virtual std::vector<Update> next(std::chrono::milliseconds timeout) = 0;
  // Ends one reply, as a stop string does. No further update comes for it.
  virtual void stop(int reply) = 0;
  // Ends every reply, and makes next() return at once from now on. Any thread may call it.
  virtual void cancel() = 0;

  // Prompt tokens that came from the prefix cache. Final once an update has come.
  virtual int cached_tokens() const = 0;
};

struct ServiceOptions {
  int max_queued = 512;  // replies that wait, beyond those that run
  bool prefix_cache = true;
  std::filesystem::path cache_dir;  // empty keeps prefixes in memory only
  uint64_t cache_dir_bytes = uint64_t{16} << 30;
  // Told, on any thread, when the disk cache cannot do its job. Requests are served all the same.
  std::function<void(const std::string&)> warn;
};

struct ServiceStats {
  int running = 0;
  int queued = 0;
  // Of all pools. Pages that only the prefix cache holds are cached, and not in use.
  int64_t pages = 0;
  int64_t pages_in_use = 0;
  int64_t pages_cached = 0;
  uint64_t disk_bytes = 0;
  // Totals since the start.
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;  // those of prompt_tokens that were not computed
  int64_t generated_tokens = 0;
  int64_t preemptions = 0;
  int64_t steps = 0;
  double busy_seconds = 0;
  double limit_seconds = 0;  // the least that the hardware could take for the same steps; 0 if unknown
  std::string failure;       // why the device can serve no more, or empty
  DraftStats drafts;
};

// Runs a model's engine on a thread of its own, for any number of callers on other threads.
class Service {
 public:
  // Nothing else may use the runtime's engine while the service lives.
  Service(Runtime& runtime, const ServiceOptions& options);
  // Finishes writing the disk cache.
  ~Service();

  // Throws ContextOverflow, Overloaded, InputError for a malformed request, or DeviceError after a failure.
  std::unique_ptr<Generation> start(Order order);

  int context() const;
  ServiceStats stats() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace ridge::engine
