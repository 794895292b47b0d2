#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "engine/channel.h"
#include "engine/disk_cache.h"
#include "engine/pacing.h"
#include "engine/runtime.h"

namespace ridge::engine {

// One reply of an order, on its way through the service.
struct Task {
  std::shared_ptr<Channel> channel;
  std::shared_ptr<const Order> order;  // without its replies
  int reply = 0;
  Request request;
  int restored_pages = 0;  // that memory had of its prompt, when reading them from disk last paused
};

// The part of a Service that lives on its thread: it admits tasks to the engine, steps it, and sends what comes out.
class Dispatcher {
 public:
  Dispatcher(Runtime& runtime, const ServiceOptions& options);

  void add(Task task) { queue_.push_back(std::move(task)); }
  void drop_stopped();

  bool has_work() const;
  // One step of the engine, or one page for the disk.
  void advance();
  // Sends what the steps gave. It is a call of its own so that stats() can be published first.
  void send_updates();

  // Tells every task that it has failed, and leaves the engine alone, since it may be the cause.
  void fail_all(const std::string& cause, Update::Fault fault);
  // Frees the engine's sequences, and stores what the disk lacks.
  void close();

  ServiceStats stats() const;
  // Any thread may ask.
  uint64_t disk_bytes() const { return store_ ? store_->bytes() : 0; }
  // Walks the whole prefix cache, so stats() leaves these pages among those in use.
  int64_t cached_pages() const { return prefixes_ != nullptr ? prefixes_->spare_pages() : 0; }

 private:
  using Clock = std::chrono::steady_clock;
  struct Running {
    Task task;
    std::vector<Token> scored;  // the prompt, where the order wants it scored
    int prompt_tokens = 0;
    bool counted = false;
    std::string mask_failure;
  };
  struct Unsent {
    std::shared_ptr<Channel> channel;
    Update update;
    int cached_tokens = 0;
  };

  void open_disk(const ServiceOptions& options);
  void admit();
  void start(Task task);
  void step();
  void deliver(const Event& event);
  void retire(SequenceId id);
  void save_a_page();

  Runtime& runtime_;
  Engine& engine_;
  PrefixCache* prefixes_ = nullptr;
  std::optional<PageStore> store_;
  std::optional<DiskCache> disk_;
  std::deque<Task> queue_;
  std::map<SequenceId, Running> running_;
  std::vector<Unsent> unsent_;
  ServiceStats totals_;
  Pacer pacer_{engine_.parallel(), engine_.max_rows()};
  Clock::time_point next_save_;
};

}  // namespace ridge::engine
