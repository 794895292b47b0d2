#include "engine/scheduler.h"

#include <algorithm>
#include <climits>

namespace ridge::engine {
namespace {

using graph::kPageTokens;

// A prompt lets a younger one share its steps if it has this many times as much left to read.
constexpr int kLongerPromptRatio = 4;

// The positions that a request can take from the prefix cache: neither its last nor one whose row it wants.
std::span<const Token> resumable_tokens(const Sequence& sequence, const StepLimits& limits) {
  const Job& job = *sequence.job;
  int length = sequence.length() - 1;
  if (job.reported < job.request.report.size()) length = std::min(length, job.request.report[job.reported]);
  if (limits.separate_generated) length = std::min(length, sequence.prompt_length);
  return std::span(sequence.tokens).first(length);
}

class Planner {
 public:
  Planner(Sequences& sequences, PagePools& pools, const StepLimits& limits, PrefixCache* prefixes)
      : pools_(pools), limits_(limits), prefixes_(prefixes) {
    for (auto& [id, sequence] : sequences) queue_.push_back({id, &sequence});
    // Whoever comes last gives up its pages first.
    std::ranges::sort(queue_, {}, [](const Entry& entry) {
      const Sequence& sequence = *entry.sequence;
      return sequence.job ? std::pair(0, sequence.job->ticket) : std::pair(1, -sequence.last_ticket);
    });
    for (; requests_ < queue_.size() && queue_[requests_].sequence->job; ++requests_) {
      Sequence& sequence = *queue_[requests_].sequence;
      sequence.cache.slide();
      if (prefixes_ == nullptr || !sequence.sharing || ready_rows(sequence) <= 1) continue;
      resume(sequence);
      queue_[requests_].follows = follows_older(requests_);
    }
  }

  Batch plan() && {
    fill(limits_.separate_generated && limits_.generated_first);
    if (limits_.separate_generated && batch_.shares.empty()) fill(!limits_.generated_first);
    for (const Entry& entry : queue_) {
      if (entry.sequence->job) entry.sequence->job->drafts.clear();
    }
    return std::move(batch_);
  }

 private:
  struct Entry {
    SequenceId id;
    Sequence* sequence;
    bool follows = false;  // an older request is about to compute its next page, or a checkpoint of use to it
  };

  void fill(bool generated) {
    batch_.step.generated = generated;
    promised_.assign(pools_.size(), 0);
    for (size_t rank = 0; rank < requests_ && std::ssize(batch_.shares) < limits_.max_spans; ++rank) {
      Sequence& sequence = *queue_[rank].sequence;
      if (ready_rows(sequence) == 0 || queue_[rank].follows) continue;
      if (!make_room(rank)) break;
      const int ready = ready_rows(sequence), rows = affordable_rows(sequence, chunk_rows(rank));
      if (rows > 0) add_share(queue_[rank].id, sequence, rows, take_drafts(sequence, rows));
      if (ready > 1) prompt_rows_ += rows;
      for (size_t cache = 0; cache < pools_.size(); ++cache) promised_[cache] += needed(sequence, cache, ready - rows);
    }
  }

  // The rows whose tokens are known, on the host or on the device.
  int ready_rows(const Sequence& sequence) const {
    const Job& job = *sequence.job;
    if (job.submitted_all) return 0;
    if (!job.unseen_output) return sequence.length() - sequence.cache.length();
    return sequence.cache.length() == sequence.length() && (limits_.steers_late || !is_steered(job.request)) ? 1 : 0;
  }

  // How many of them this step could take.
  int wanted_rows(const Entry& entry) const {
    const Sequence& sequence = *entry.sequence;
    const int position = sequence.cache.length();
    int rows = entry.follows ? 0 : ready_rows(sequence);
    if (limits_.separate_generated) {
      const bool generated = position >= sequence.prompt_length;
      rows = generated != batch_.step.generated
                 ? 0
                 : std::min(rows, generated ? backends::kMaxGeneratedRows : sequence.prompt_length - position);
    }
    if (sequence.sharing) {
      const std::vector<int>& checkpoints = sequence.sharing->checkpoints;
      const auto next = std::ranges::upper_bound(checkpoints, position);
      if (next != checkpoints.end()) rows = std::min(rows, *next - position);
    }
    return rows;
  }

  void resume(Sequence& sequence) {
    Sharing& sharing = *sequence.sharing;
    const int before = sequence.cache.length();
    prefixes_->resume(sharing.tenant, resumable_tokens(sequence, limits_), sequence.cache);
    if (const int length = sequence.cache.length(); length > before) {
      // The checkpoint that it starts from serves as well as one just after it.
      std::erase_if(sharing.checkpoints,
                    [&](int next) { return next > length && next < length + kLeastResumedTokens; });
    }
    sharing.reused += std::max(0, std::min(sequence.cache.length(), sequence.prompt_length) - sharing.reached);
    sharing.reached = std::max(sharing.reached, sequence.cache.length());
  }

  // The next length at which `older` leaves something that is worth waiting for to a sequence that has `length`.
  int next_handover(const Sequence& older, int length) const {
    if (!prefixes_->needs_checkpoints()) return (length / kPageTokens + 1) * kPageTokens;
    const std::vector<int>& checkpoints = older.sharing->checkpoints;
    const auto next = std::ranges::upper_bound(checkpoints, std::max(length + kPageTokens - 1, older.cache.length()));
    return next == checkpoints.end() ? INT_MAX : *next;
  }

  bool follows_older(size_t rank) const {
    const Sequence& sequence = *queue_[rank].sequence;
    const auto resumable = std::ssize(resumable_tokens(sequence, limits_));
    return std::any_of(queue_.begin(), queue_.begin() + static_cast<ptrdiff_t>(rank), [&](const Entry& entry) {
      const Sequence& older = *entry.sequence;
      if (!older.sharing) return false;
      const int end = next_handover(older, sequence.cache.length());
      if (end > resumable || older.cache.length() >= end || older.prompt_length < end) return false;
      // From the end, where prompts that share a long start differ.
      return older.sharing->tenant == sequence.sharing->tenant &&
             std::equal(older.tokens.rend() - end, older.tokens.rend(), sequence.tokens.rend() - end);
    });
  }

  // A sliding window frees pages as fast as later chunks take them, and a chunk is cut to the pages that it can have.
  int needed(const Sequence& sequence, size_t cache, int rows) const {
    const auto pages_for = [&](int count) { return sequence.cache.pages_needed(static_cast<int>(cache), count); };
    const graph::Cache& shape = pools_[cache].shape();
    if (shape.kind != graph::CacheKind::kSlidingWindow) return pages_for(rows);
    const PageRange held = live_pages(shape, sequence.cache.length());
    const int to_fill_window = pages_for_sequence(shape, INT_MAX - kPageTokens, 1) - (held.end - held.first);
    return std::clamp(to_fill_window, pages_for(std::min(rows, 1)), pages_for(rows));
  }

  int affordable_rows(const Sequence& sequence, int rows) {
    for (int cache = 0; cache < std::ssize(pools_); ++cache) {
      while (rows > 1 && !can_have(cache, [&] { return sequence.cache.pages_needed(cache, rows); })) {
        rows = std::max(rows - kPageTokens, 1);
      }
    }
    return rows;
  }

  // Whether wanted() pages of the cache can be had, if need be from the prefix cache and from checkpoints.
  template <class Wanted>
  bool can_have(size_t cache, const Wanted& wanted) {
    const auto enough = [&] {
      const int pages = wanted();
      return pages == 0 || pages + promised_[cache] <= pools_[cache].free_pages();
    };
    if (!enough() && prefixes_ != nullptr) prefixes_->evict(cache, enough);
    while (!enough() && pools_[cache].shape().kind != graph::CacheKind::kFull) {
      const auto checkpoints = [](const Entry& entry) { return entry.sequence->cache.checkpoints(); };
      const Entry& richest = *std::ranges::max_element(queue_.rbegin(), queue_.rend(), {}, checkpoints);
      if (checkpoints(richest) == 0) break;
      richest.sequence->cache.drop_oldest_checkpoint();
    }
    return enough();
  }

  // Whether the pages for all its known tokens can be had.
  bool fits(const Sequence& sequence) {
    for (size_t cache = 0; cache < pools_.size(); ++cache) {
      if (!can_have(cache, [&] { return needed(sequence, cache, ready_rows(sequence)); })) return false;
    }
    return true;
  }

  bool make_room(size_t rank) {
    Sequence& sequence = *queue_[rank].sequence;
    if (fits(sequence)) return true;
    for (size_t victim = queue_.size() - 1; victim > rank; --victim) {
      Sequence& other = *queue_[victim].sequence;
      // Those that wait hold only what the prefix cache has too. They go together, since each look searches all of it.
      const bool waits = other.job && !other.job->running && other.sharing;
      if (!waits && fits(sequence)) return true;
      if (other.job && std::exchange(other.job->running, false)) ++batch_.preemptions;
      other.cache.roll_back(0);
      // In this step it would start from nothing, and evict its own pages from the prefix cache to do so.
      requests_ = std::min(requests_, victim);
    }
    if (rank == 0 && prefixes_ != nullptr && !fits(sequence)) prefixes_->clear();
    return fits(sequence);
  }

  // What a prompt leaves for younger requests: a row for each that decodes, and up to half the rest for short prompts.
  struct Reserve {
    int spans = 0;
    int rows = 0;
  };
  Reserve reserve_after(size_t rank, int room) const {
    const int own = ready_rows(*queue_[rank].sequence);
    const int free_spans = limits_.max_spans - static_cast<int>(batch_.shares.size()) - 1;
    int decoders = 0, short_rows = 0;
    for (size_t next = rank + 1; own > 1 && next < requests_; ++next) {
      const int rows = wanted_rows(queue_[next]);
      if (rows == 1) ++decoders;
      if (rows > 1 && ready_rows(*queue_[next].sequence) <= own / kLongerPromptRatio) {
        short_rows = std::min(short_rows + rows, room);
      }
    }
    decoders = std::min(decoders, free_spans);
    // Of the whole step, or else each long prompt in turn would halve what the one before it left.
    const int half = std::max(room + prompt_rows_ - decoders, 0) / 2;
    return {decoders, decoders + (decoders < free_spans ? std::min(short_rows, half) : 0)};
  }

  // Whether the request samples from the row at this position.
  static bool samples_at(const Sequence& sequence, int position) {
    const Job& job = *sequence.job;
    return position == sequence.length() - (job.unseen_output ? 0 : 1) && position + 1 < job.end;
  }

  int chunk_rows(size_t rank) const {
    const Sequence& sequence = *queue_[rank].sequence;
    const Job& job = *sequence.job;
    const int room = limits_.max_rows - static_cast<int>(batch_.step.tokens.size());
    const Reserve reserve = reserve_after(rank, room);
    const int most = std::min(wanted_rows(queue_[rank]), room - reserve.rows);
    int outputs = limits_.max_outputs - reserve.spans - static_cast<int>(batch_.step.outputs.size());
    size_t next_report = job.reported;
    int rows = 0;
    for (; rows < most; ++rows) {
      const int position = sequence.cache.length() + rows;
      const bool reported = next_report < job.request.report.size() && job.request.report[next_report] == position;
      if (reported) ++next_report;
      if ((reported || samples_at(sequence, position)) && --outputs < 0) break;
    }
    return rows;
  }

  // As many of the job's drafts as can follow these rows.
  std::vector<Token> take_drafts(Sequence& sequence, int rows) {
    std::vector<Token> drafts = std::exchange(sequence.job->drafts, {});
    if (drafts.empty() || sequence.job->unseen_output || sequence.cache.length() + rows != sequence.length()) return {};
    // The outputs of the decoding requests that follow are spoken for.
    const auto others = static_cast<ptrdiff_t>(requests_) - std::ssize(batch_.shares) - 1;
    const ptrdiff_t room =
        std::min({limits_.max_rows - std::ssize(batch_.step.tokens) - rows - others,
                  limits_.max_outputs - std::ssize(batch_.step.outputs) - rows - others,
                  ptrdiff_t{backends::kMaxGeneratedRows - rows}, ptrdiff_t{sequence.job->end - 1 - sequence.length()}});
    drafts.resize(std::clamp<ptrdiff_t>(room, 0, std::ssize(drafts)));
    const int span_rows = rows + static_cast<int>(drafts.size());
    for (int cache = 0; cache < std::ssize(pools_) && !drafts.empty(); ++cache) {
      if (!can_have(cache, [&] { return sequence.cache.pages_needed(cache, span_rows, true); })) drafts.clear();
    }
    return drafts;
  }

  // For the step's last row.
  void add_output(const Request& request, const Batch::Output& wanted) {
    backends::Step& step = batch_.step;
    batch_.shares.back().outputs.push_back(wanted);
    backends::Output& output = step.outputs.emplace_back();
    output.row = static_cast<int32_t>(step.tokens.size()) - 1;
    step.want_logits |= request.want_logits;
    step.want_hidden |= request.want_hidden;
    if (!wanted.sampled) return;
    output.sampling = request.sampling;
    output.draw = draw_for(request.seed, wanted.position);
    batch_.steered |= is_steered(request);
  }

  void add_share(SequenceId id, Sequence& sequence, int rows, std::vector<Token> drafts) {
    Job& job = *sequence.job;
    const Request& request = job.request;
    backends::Step& step = batch_.step;
    Batch::Share& share = batch_.shares.emplace_back(Batch::Share{.sequence = id, .ticket = job.ticket});
    const int span_rows = rows + static_cast<int>(drafts.size());
    const int first = step.spans.emplace_back(sequence.cache.extend(span_rows, !drafts.empty())).position;
    // It may have lost what it took from the prefix cache while it waited.
    if (sequence.sharing) sequence.sharing->reused = std::min(sequence.sharing->reused, first);
    for (int position = first; position < first + rows; ++position) {
      step.tokens.push_back(job.unseen_output ? backends::sampled_token(*job.unseen_output)
                                              : sequence.tokens[position]);
      const bool reported = job.reported < request.report.size() && request.report[job.reported] == position;
      const bool sampled = samples_at(sequence, position);
      if (!reported && !sampled) continue;
      if (reported) ++job.reported;
      add_output(request, {position, reported, sampled});
      if (!sampled) continue;
      job.last_sampled = position;
      job.unseen_output = static_cast<int>(step.outputs.size()) - 1;
    }
    for (int position = first + rows; const Token draft : drafts) {
      step.tokens.push_back(draft);
      add_output(request, {.position = position++, .sampled = true});
    }
    batch_.awaited |= !drafts.empty();
    share.drafts = std::move(drafts);
    job.running = true;
    // The last token to be generated is never fed back.
    job.submitted_all = share.ends_request = first + rows == job.end - (request.max_tokens > 0 ? 1 : 0);
  }

  PagePools& pools_;
  StepLimits limits_;
  PrefixCache* prefixes_;
  std::vector<Entry> queue_;
  size_t requests_ = 0;        // the entries that have one and may run in this step, which come first
  int prompt_rows_ = 0;        // in this step so far
  std::vector<int> promised_;  // pages that older requests will take for the rest of their prompts
  Batch batch_;
};

}  // namespace

Batch plan_step(Sequences& sequences, PagePools& pools, const StepLimits& limits, PrefixCache* prefixes) {
  return Planner(sequences, pools, limits, prefixes).plan();
}

}  // namespace ridge::engine
