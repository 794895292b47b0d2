#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "engine/scheduler.h"
#include "graph/cost.h"

namespace ridge::engine {

class HostSampler;
class Speculator;

// The loop that every front end shares: it batches the requests of many sequences onto one program. One thread at a
// time. An unknown id, or a call that needs an idle sequence on a busy one, is an InputError. After a DeviceError it
// can only be destroyed.
class Engine {
 public:
  struct Options {
    std::vector<graph::Cache> caches;
    backends::ProgramOptions limits;  // as the program was loaded with
    int vocabulary = 0;
    bool has_hidden = false;
    // Submits each step before the one ahead of it ends. The program must both embed and sample.
    bool pipelined = false;
  };

  Engine(backends::Program& program, Options options);
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  int context() const { return options_.limits.max_context; }
  int parallel() const { return options_.limits.max_spans; }
  int max_rows() const { return options_.limits.max_rows; }
  int free_pages(int cache) const { return pools_.at(cache).free_pages(); }
  const PagePools& pools() const { return pools_; }

  // From now on, sequences made with a tenant share a PrefixCache of this capacity.
  PrefixCache& cache_prefixes(int capacity) { return prefixes_.emplace(pools_, capacity); }
  // From now on, steps verify its drafts. They change no token.
  void speculate(std::unique_ptr<Speculator> speculator);
  // Shorter steps let decoding requests and new ones in sooner. Takes parallel() to max_rows().
  void limit_step_rows(int rows) { step_rows_ = std::clamp(rows, parallel(), max_rows()); }

  SequenceId create();
  // `boundaries` ascend, and are lengths at which a later prompt is likely to part from this sequence.
  SequenceId create(std::string tenant, std::vector<int> boundaries);
  void remove(SequenceId id);
  // Every prompt so far and every token generated.
  std::span<const Token> tokens(SequenceId id) const;
  // How many of them need not be computed again.
  int cached_tokens(SequenceId id) const;
  // How many have come from the prefix cache.
  int reused_tokens(SequenceId id) const;
  // Of its latest request.
  const DraftStats& draft_stats(SequenceId id) const { return find(id).draft_stats; }

  // These three need an idle sequence. See SequenceCache.
  SequenceId fork(SequenceId id);
  void checkpoint(SequenceId id);
  void roll_back(SequenceId id, int length);

  // Queues a request on an idle sequence. A prompt that does not fit the context is an InputError, and changes nothing.
  void start(SequenceId id, Request request);
  // Throws what start() would on a sequence of this length. Any thread may call it.
  void check(const Request& request, int earlier_length = 0) const;
  // Ends the sequence's request, if it has one. No more events come for it.
  void cancel(SequenceId id);

  // Whether step() has anything left to do.
  bool busy() const;
  // Waits for one step. The events, and the rows that they point to, last until the next call.
  std::span<const Event> step();
  // Of the step that step() last waited for.
  const graph::StepShape& last_shape() const { return last_shape_; }
  int64_t preemptions() const { return preemptions_; }
  // Steps until idle, for callers with one kind of work: throws InputError if a request fails. `after_step` may cancel
  // requests or throw.
  void run(const std::function<void(const Event&)>& on_event, const std::function<void()>& after_step = {});

 private:
  Sequence& find(SequenceId id);
  const Sequence& find(SequenceId id) const;
  Sequence& find_idle(SequenceId id);
  Sequence* find_running(const Batch::Share& share);
  bool may_queue();
  bool submit_next();
  void steer(Batch& batch);
  void share_pages(Sequence& sequence, bool finished);
  void deliver(const Batch::Share& share, size_t first_output, size_t outputs);
  std::optional<Finish> take_output(SequenceId id, const Batch::Output& output, size_t index, size_t outputs);
  void finish(SequenceId id, int position, Finish reason);
  void release_dropped_pages();

  backends::Program& program_;
  Options options_;
  PagePools pools_;
  backends::Traits traits_;
  std::optional<PrefixCache> prefixes_;
  Sequences sequences_;
  std::deque<Batch> in_flight_;
  int step_rows_;
  bool last_generated_ = false;  // the kind of the step last submitted
  graph::StepShape last_shape_;
  int64_t preemptions_ = 0;
  backends::StepResult result_;
  std::vector<Event> events_;
  SequenceId next_id_ = 0;
  int64_t next_ticket_ = 1;
  std::unique_ptr<HostSampler> host_sampler_;
  std::unique_ptr<Speculator> speculator_;
};

}  // namespace ridge::engine
