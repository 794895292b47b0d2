#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "collectives/link.h"

namespace ridge::collectives {
namespace {

// That a sender may be ahead by, which bounds the memory of a pipeline whose first rank is the fastest.
constexpr size_t kMostUnread = 4;
// Longer than the wait at most exchanges, where waking a thread would cost more than the exchange.
constexpr std::chrono::microseconds kSpinBeforeSleep{500};

struct Mailboxes {
  explicit Mailboxes(int ranks) : size(ranks), queues(static_cast<size_t>(ranks) * ranks) {}

  int size;
  std::mutex mutex;
  std::condition_variable changed;
  // What a rank watches as it spins. If it took the mutex to look, its partner would find that held, and sleep.
  std::atomic<uint64_t> changes = 0;
  std::vector<std::deque<std::vector<std::byte>>> queues;  // [from][to]
  std::string failure;
};

class ThreadLink final : public Link {
 public:
  ThreadLink(std::shared_ptr<Mailboxes> shared, int rank) : shared_(std::move(shared)), rank_(rank) {}

  int rank() const override { return rank_; }
  int size() const override { return shared_->size; }

  void transfer(std::span<const Outgoing> sends, std::span<const Incoming> receives) override {
    for (const Outgoing& send : sends) {
      std::vector<std::byte> message(send.bytes.begin(), send.bytes.end());
      auto& queue = shared_->queues[rank_ * size() + send.to];
      when([&] { return queue.size() < kMostUnread; }, [&] { queue.push_back(std::move(message)); });
    }
    for (const Incoming& receive : receives) {
      std::vector<std::byte> message;
      auto& queue = shared_->queues[receive.from * size() + rank_];
      when([&] { return !queue.empty(); },
           [&] {
             message = std::move(queue.front());
             queue.pop_front();
           });
      if (message.size() != receive.bytes.size()) {
        fail(fmt::format("it expected {} bytes from rank {}, and got {}", receive.bytes.size(), receive.from,
                         message.size()));
        check();
      }
      std::ranges::copy(message, receive.bytes.begin());
    }
  }

  void fail(const std::string& cause) override {
    const std::lock_guard lock(shared_->mutex);
    if (shared_->failure.empty()) shared_->failure = rank_ == 0 ? cause : fmt::format("rank {}: {}", rank_, cause);
    shared_->changed.notify_all();
  }

  std::string failure() const override {
    const std::lock_guard lock(shared_->mutex);
    return shared_->failure;
  }

 private:
  template <class Ready, class Change>
  void when(const Ready& ready, const Change& change) {
    const auto sleeps_at = std::chrono::steady_clock::now() + kSpinBeforeSleep;
    std::unique_lock lock(shared_->mutex);
    while (shared_->failure.empty() && !ready()) {
      if (std::chrono::steady_clock::now() > sleeps_at) {
        shared_->changed.wait(lock);
        continue;
      }
      const uint64_t seen = shared_->changes;
      lock.unlock();
      while (shared_->changes == seen && std::chrono::steady_clock::now() <= sleeps_at) {
        if (!fetch_ahead()) std::this_thread::yield();
      }
      lock.lock();
    }
    if (!shared_->failure.empty()) throw DeviceError("{}", shared_->failure);
    change();
    lock.unlock();
    ++shared_->changes;
    shared_->changed.notify_all();
  }

  std::shared_ptr<Mailboxes> shared_;
  int rank_;
};

}  // namespace

std::vector<std::shared_ptr<Link>> link_threads(int size) {
  const auto shared = std::make_shared<Mailboxes>(size);
  std::vector<std::shared_ptr<Link>> links(size);
  for (int rank = 0; rank < size; ++rank) links[rank] = std::make_shared<ThreadLink>(shared, rank);
  return links;
}

}  // namespace ridge::collectives
