#include "engine/service.h"

#include <algorithm>
#include <thread>

#include "engine/dispatcher.h"

namespace ridge::engine {

void Update::throw_if_failed(std::string_view what) const {
  if (finish != Finish::kFailed) return;
  const std::string message = fmt::format("{} failed: {}", what, failure);
  if (fault == Fault::kConstraint) throw InputError("{}", message);
  if (fault == Fault::kDevice) throw DeviceError("{}", message);
  throw Error("{}", message);
}

// Hands tasks to the dispatcher's thread, and its figures back.
class Service::Loop {
 public:
  Loop(Runtime& runtime, const ServiceOptions& options)
      : engine_(runtime.engine()),
        most_tasks_(int64_t{engine_.parallel()} + options.max_queued),
        dispatcher_(runtime, options),
        stats_(dispatcher_.stats()),
        thread_(&Loop::run, this) {}

  ~Loop() {
    notify(closing_);
    thread_.join();
  }

  const Engine& engine() const { return engine_; }

  std::unique_ptr<Generation> start(Order order) {
    std::vector<Request> requests = std::exchange(order.replies, {});
    if (std::ssize(requests) > most_tasks_) {
      throw InputError("the request asks for {} replies, and the server holds {} at once", requests.size(),
                       most_tasks_);
    }
    const auto channel = std::make_shared<Channel>(requests.size());
    const auto shared = std::make_shared<const Order>(std::move(order));
    {
      const std::lock_guard lock(mutex_);
      if (!stats_.failure.empty()) throw DeviceError("{}", stats_.failure);
      const int64_t waiting = stats_.queued + std::ssize(arrivals_);
      if (stats_.running + waiting + std::ssize(requests) > most_tasks_) {
        throw Overloaded("the server is full, with {} replies running and {} waiting", stats_.running, waiting);
      }
      for (int reply = 0; reply < std::ssize(requests); ++reply) {
        arrivals_.push_back({channel, shared, reply, std::move(requests[reply])});
      }
    }
    wake_.notify_one();
    return std::make_unique<Handle>(*this, channel);
  }

  ServiceStats stats() const {
    const std::lock_guard lock(mutex_);
    ServiceStats stats = stats_;
    stats.queued += static_cast<int>(arrivals_.size());
    stats.disk_bytes = dispatcher_.disk_bytes();
    return stats;
  }

 private:
  class Handle final : public Generation {
   public:
    Handle(Loop& loop, std::shared_ptr<Channel> channel) : loop_(loop), channel_(std::move(channel)) {}
    ~Handle() override { cancel(); }

    std::vector<Update> next(std::chrono::milliseconds timeout) override { return channel_->take(timeout); }
    int cached_tokens() const override { return channel_->cached_tokens(); }

    void stop(int reply) override {
      channel_->stop(reply);
      loop_.notify(loop_.any_stopped_);
    }

    void cancel() override {
      channel_->close();
      loop_.notify(loop_.any_stopped_);
    }

   private:
    Loop& loop_;
    std::shared_ptr<Channel> channel_;
  };

  void notify(bool& flag) {
    {
      const std::lock_guard lock(mutex_);
      flag = true;
    }
    wake_.notify_one();
  }

  void run() {
    try {
      while (take_news()) dispatcher_.advance();
      dispatcher_.fail_all("the model is being unloaded", Update::Fault::kOther);
      dispatcher_.close();
    } catch (const std::exception& error) {
      const std::lock_guard lock(mutex_);
      for (Task& task : std::exchange(arrivals_, {})) dispatcher_.add(std::move(task));
      dispatcher_.fail_all(error.what(), Update::Fault::kDevice);
      stats_.running = stats_.queued = 0;
      stats_.failure = error.what();
    }
  }

  // Waits until there is work. False once the service closes.
  bool take_news() {
    while (true) {
      const bool idle = !dispatcher_.has_work();
      ServiceStats stats = current_stats(idle);
      std::unique_lock lock(mutex_);
      stats_ = std::move(stats);
      // A caller who sees a reply end finds its place free and its tokens counted.
      lock.unlock();
      dispatcher_.send_updates();
      lock.lock();
      if (idle) wake_.wait(lock, [this] { return closing_ || !arrivals_.empty(); });
      stats_.queued += static_cast<int>(arrivals_.size());
      for (Task& task : std::exchange(arrivals_, {})) dispatcher_.add(std::move(task));
      if (closing_) return false;
      if (!std::exchange(any_stopped_, false)) return true;
      lock.unlock();
      dispatcher_.drop_stopped();
    }
  }

  ServiceStats current_stats(bool idle) {
    constexpr std::chrono::milliseconds kCountEvery{250};
    ServiceStats stats = dispatcher_.stats();
    const auto now = std::chrono::steady_clock::now();
    if (idle || now - counted_ > kCountEvery || (stats.running == 0 && pages_in_use_ != 0)) {
      pages_in_use_ = stats.pages_in_use - dispatcher_.cached_pages();
      counted_ = now;
    }
    stats.pages_cached = std::max<int64_t>(stats.pages_in_use - pages_in_use_, 0);
    stats.pages_in_use -= stats.pages_cached;
    return stats;
  }

  const Engine& engine_;
  int64_t most_tasks_;
  Dispatcher dispatcher_;
  int64_t pages_in_use_ = 0;  // by sequences, when last counted
  std::chrono::steady_clock::time_point counted_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Task> arrivals_;
  bool any_stopped_ = false;
  bool closing_ = false;
  ServiceStats stats_;
  std::thread thread_;
};

Service::Service(Runtime& runtime, const ServiceOptions& options) : loop_(std::make_unique<Loop>(runtime, options)) {}

Service::~Service() = default;

std::unique_ptr<Generation> Service::start(Order order) {
  if (order.replies.empty()) throw InputError("an order needs at least one reply");
  if (order.top_logprobs < 0 || order.top_logprobs > kMaxAlternatives) {
    throw InputError("a token can have 0 to {} alternatives, not {}", kMaxAlternatives, order.top_logprobs);
  }
  if (!std::ranges::is_sorted(order.boundaries)) throw InputError("a prompt's boundaries must ascend");
  for (const Request& request : order.replies) {
    const int64_t length = std::ssize(request.prompt);
    if (length + std::min(request.max_tokens, 1) > context()) throw ContextOverflow(length, context());
    loop_->engine().check(request);
  }
  return loop_->start(std::move(order));
}

int Service::context() const { return loop_->engine().context(); }

ServiceStats Service::stats() const { return loop_->stats(); }

}  // namespace ridge::engine
