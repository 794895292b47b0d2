#include "engine/engine.h"

#include <algorithm>

#include "backends/common/validate.h"
#include "base/error.h"
#include "engine/host_sampler.h"
#include "engine/shaping.h"
#include "engine/speculation/speculator.h"

namespace ridge::engine {
namespace {

std::span<const float> row_of(const std::vector<float>& matrix, size_t row, size_t rows) {
  const size_t width = matrix.size() / rows;
  return std::span(matrix).subspan(row * width, width);
}

JobOf jobs_in(const Sequences& sequences) {
  return [&sequences](const Batch::Share& share) -> const Job* {
    const auto found = sequences.find(share.sequence);
    const bool runs = found != sequences.end() && found->second.job && found->second.job->ticket == share.ticket;
    return runs ? &*found->second.job : nullptr;
  };
}

}  // namespace

Engine::Engine(backends::Program& program, Options options)
    : program_(program),
      options_(std::move(options)),
      traits_(program.traits()),
      step_rows_(options_.limits.max_rows),
      host_sampler_(std::make_unique<HostSampler>()) {
  const backends::ProgramOptions& limits = options_.limits;
  if (limits.max_outputs < limits.max_spans || limits.max_rows < limits.max_spans) {
    throw InputError("steps of {} rows and {} outputs cannot serve {} sequences", limits.max_rows, limits.max_outputs,
                     limits.max_spans);
  }
  for (int cache = 0; cache < std::ssize(options_.caches); ++cache) {
    const graph::Cache& shape = options_.caches[cache];
    const int needed = pages_for_sequence(shape, limits.max_context, limits.max_rows);
    if (limits.pages.at(cache) < needed) {
      throw InputError("cache {} has {} pages, and one sequence needs {}", cache, limits.pages[cache], needed);
    }
    pools_.emplace_back(program, cache, shape, limits.pages[cache]);
  }
}

Engine::~Engine() = default;

void Engine::speculate(std::unique_ptr<Speculator> speculator) { speculator_ = std::move(speculator); }

const Sequence& Engine::find(SequenceId id) const {
  const auto found = sequences_.find(id);
  if (found == sequences_.end()) throw InputError("there is no sequence {}", id);
  return found->second;
}

Sequence& Engine::find(SequenceId id) { return const_cast<Sequence&>(std::as_const(*this).find(id)); }

Sequence& Engine::find_idle(SequenceId id) {
  Sequence& sequence = find(id);
  if (sequence.job) throw InputError("sequence {} is still busy with a request", id);
  return sequence;
}

SequenceId Engine::create() {
  sequences_.emplace(next_id_, Sequence{.cache = SequenceCache(pools_)});
  return next_id_++;
}

SequenceId Engine::create(std::string tenant, std::vector<int> boundaries) {
  const SequenceId id = create();
  if (!prefixes_) return id;
  // Each checkpoint ends a step and holds pages, so only the likeliest are kept: the system prompt's and the last few.
  constexpr ptrdiff_t kLastCheckpoints = 3;
  std::erase_if(boundaries, [](int length) { return length < kLeastResumedTokens; });
  if (std::ssize(boundaries) > 1 + kLastCheckpoints) {
    boundaries.erase(boundaries.begin() + 1, boundaries.end() - kLastCheckpoints);
  }
  if (!prefixes_->needs_checkpoints()) boundaries.clear();
  find(id).sharing = Sharing{std::move(tenant), std::move(boundaries)};
  return id;
}

void Engine::remove(SequenceId id) {
  cancel(id);
  sequences_.erase(id);
  release_dropped_pages();
}

std::span<const Token> Engine::tokens(SequenceId id) const { return find(id).tokens; }

int Engine::cached_tokens(SequenceId id) const { return std::min(find(id).cache.length(), find(id).length()); }

int Engine::reused_tokens(SequenceId id) const {
  const std::optional<Sharing>& sharing = find(id).sharing;
  return sharing ? sharing->reused : 0;
}

SequenceId Engine::fork(SequenceId id) {
  sequences_.emplace(next_id_, find_idle(id));
  return next_id_++;
}

void Engine::checkpoint(SequenceId id) { find_idle(id).cache.checkpoint(); }

void Engine::roll_back(SequenceId id, int length) {
  Sequence& sequence = find_idle(id);
  if (length < 0 || length > sequence.length()) {
    throw InputError("cannot roll a sequence of {} tokens back to {}", sequence.length(), length);
  }
  sequence.tokens.resize(length);
  sequence.cache.roll_back(length);
  sequence.prompt_length = std::min(sequence.prompt_length, length);
}

void Engine::check(const Request& request, int earlier_length) const {
  const int64_t length = earlier_length + std::ssize(request.prompt);
  if (length == 0) throw InputError("the prompt is empty");
  if (length > context()) throw InputError("the prompt has {} tokens, and the context holds {}", length, context());
  if (length == context() && request.max_tokens > 0) {
    throw InputError("the prompt has {} tokens, which leaves no room for a reply in a context of {}", length,
                     context());
  }
  for (const Token token : request.prompt) {
    if (token < 0 || token >= options_.vocabulary) {
      throw InputError("the prompt has token {}, and the model's vocabulary has {}", token, options_.vocabulary);
    }
  }
  if (request.max_tokens < 0) throw InputError("cannot generate {} tokens", request.max_tokens);
  backends::check_sampling(request.sampling);
  check_steering(request, options_.vocabulary);
  const std::vector<int>& report = request.report;
  if (!report.empty() && (report.front() < 0 || report.back() >= length ||
                          std::ranges::adjacent_find(report, std::greater_equal<>()) != report.end())) {
    throw InputError("the rows to report must ascend, and lie within the prompt's {} tokens", length);
  }
  if (const int drafts = request.draft_tokens.value_or(0); drafts < 0 || drafts >= backends::kMaxGeneratedRows) {
    throw InputError("a step can verify 0 to {} drafts, not {}", backends::kMaxGeneratedRows - 1, drafts);
  }
  if (request.want_hidden && !options_.has_hidden) throw InputError("the model was loaded without hidden states");
}

void Engine::start(SequenceId id, Request request) {
  Sequence& sequence = find_idle(id);
  check(request, sequence.length());
  // What was generated is now part of a prompt.
  if (traits_.generated_rows_differ) sequence.cache.roll_back(sequence.prompt_length);
  sequence.tokens.insert(sequence.tokens.end(), request.prompt.begin(), request.prompt.end());
  sequence.prompt_length = sequence.length();
  // Rows are not kept, so a cached position whose row is wanted runs again. The last always runs, to end the request.
  sequence.cache.roll_back(request.report.empty() ? sequence.length() - 1 : request.report.front());
  const int room = context() - sequence.length();
  const int end = sequence.length() + std::min(request.max_tokens, room);
  const Finish ending = request.max_tokens > room ? Finish::kContext : Finish::kLength;
  if (sequence.sharing && prefixes_->needs_checkpoints()) {
    // A prompt whose end is far from any boundary may still come again, or be continued in another way.
    std::vector<int>& checkpoints = sequence.sharing->checkpoints;
    const int last = sequence.length() - 1;
    if (last - (checkpoints.empty() ? 0 : checkpoints.back()) >= graph::kPageTokens) checkpoints.push_back(last);
  }
  sequence.draft_stats = {};
  sequence.last_ticket = next_ticket_++;
  sequence.job = Job{.request = std::move(request), .ticket = sequence.last_ticket, .end = end, .ending = ending};
}

void Engine::cancel(SequenceId id) {
  Sequence& sequence = find(id);
  if (!sequence.job) return;
  sequence.job.reset();
  if (speculator_) speculator_->forget(id);
  // A step in flight may be feeding drafts, or a token that will now never be seen.
  sequence.cache.settle(sequence.length());
  share_pages(sequence, true);
}

void Engine::share_pages(Sequence& sequence, bool finished) {
  if (!sequence.sharing) return;
  Sharing& sharing = *sequence.sharing;
  sharing.reached = std::max(sharing.reached, sequence.cache.length());
  const int shareable = traits_.generated_rows_differ ? sequence.prompt_length : sequence.length();
  const int length = std::min(sequence.cache.length(), shareable);
  const bool to_the_end = finished || std::ranges::binary_search(sharing.checkpoints, sequence.cache.length());
  if (!to_the_end && length / graph::kPageTokens == sharing.kept / graph::kPageTokens) return;
  sharing.kept = length;
  sequence.cache.slide();
  prefixes_->keep(sharing.tenant, std::span(sequence.tokens).first(length), sequence.cache, to_the_end);
}

bool Engine::busy() const {
  return !in_flight_.empty() || std::ranges::any_of(sequences_, [](const auto& entry) { return !!entry.second.job; });
}

void Engine::release_dropped_pages() {
  for (PagePool& pool : pools_) pool.release_dropped();
}

// Null if the request that the share belongs to has ended.
Sequence* Engine::find_running(const Batch::Share& share) {
  return jobs_in(sequences_)(share) != nullptr ? &find(share.sequence) : nullptr;
}

// Needs every token that was sampled before this batch.
void Engine::steer(Batch& batch) {
  auto next = batch.step.outputs.begin();
  for (const Batch::Share& share : batch.shares) {
    next += std::ssize(share.outputs);
    Sequence* sequence = find_running(share);
    if (sequence == nullptr || share.outputs.empty() || !share.outputs.back().sampled) continue;
    Job& job = *sequence->job;
    if (!is_steered(job.request) || (!traits_.takes_more_samplers && samples_on_host(job.request))) continue;
    const std::span drafted(next - std::ssize(share.drafts), next);
    backends::Output& output = *std::prev(next, 1 + std::ssize(drafted));
    if (job.request.mask) output.mask = job.request.mask(sequence->tokens);
    output.adjustments = job.adjuster.after(job.request, sequence->tokens, sequence->prompt_length);
    if (drafted.empty()) continue;
    batch.draft_steering.steer(job.request, job.adjuster, sequence->tokens, sequence->prompt_length, share.drafts,
                               drafted);
  }
  if (!std::exchange(batch.step.sample_later, false)) return;
  std::vector<backends::MoreSamplers> more;
  if (traits_.takes_more_samplers) more = attach_more_samplers(batch, jobs_in(sequences_));
  program_.sample(batch.step.outputs);
}

// Drafts follow the last token, so the pipeline runs dry for them. It stays full while none would pay.
bool Engine::may_queue() {
  if (in_flight_.empty()) return true;
  if (!options_.pipelined || in_flight_.size() > 1 || in_flight_.back().awaited) return false;
  return !speculator_ || !speculator_->would_draft(sequences_);
}

bool Engine::submit_next() {
  if (speculator_ && in_flight_.empty()) speculator_->propose(sequences_);
  const StepLimits limits{
      step_rows_,      parallel(), options_.limits.max_outputs, traits_.samples_later, traits_.generated_rows_differ,
      !last_generated_};
  Batch batch = plan_step(sequences_, pools_, limits, prefixes_ ? &*prefixes_ : nullptr);
  preemptions_ += batch.preemptions;
  if (batch.shares.empty()) return false;
  last_generated_ = batch.step.generated;
  batch.step.sample_later = batch.steered && traits_.samples_later;
  if (batch.steered && !batch.step.sample_later) steer(batch);
  std::vector<backends::MoreSamplers> more;
  if (traits_.takes_more_samplers) {
    more = attach_more_samplers(batch, jobs_in(sequences_));
  } else {
    leave_shaping_to_host(batch, jobs_in(sequences_));
  }
  program_.submit(batch.step);
  if (batch.step.sample_later && in_flight_.empty()) steer(batch);
  for (const Batch::Share& share : batch.shares) share_pages(find(share.sequence), false);
  in_flight_.push_back(std::move(batch));
  return true;
}

std::span<const Event> Engine::step() {
  events_.clear();
  // The device is busy with this step's layers while the host computes its masks.
  if (!in_flight_.empty() && in_flight_.front().step.sample_later) steer(in_flight_.front());
  while (may_queue() && submit_next()) {
  }
  if (in_flight_.empty()) return {};
  result_ = program_.collect();
  const Batch batch = std::move(in_flight_.front());
  in_flight_.pop_front();
  last_shape_ = {.outputs = std::ssize(batch.step.outputs)};
  for (const backends::Span& span : batch.step.spans) last_shape_.spans.push_back({span.position, span.rows});
  if (speculator_) speculator_->observe(batch, result_, sequences_);
  size_t first_output = 0;
  for (const Batch::Share& share : batch.shares) {
    deliver(share, first_output, result_.tokens.size());
    first_output += share.outputs.size();
  }
  return events_;
}

// Gives the reason if the output ends the request.
std::optional<Finish> Engine::take_output(SequenceId id, const Batch::Output& output, size_t index, size_t outputs) {
  Sequence& sequence = find(id);
  Job& job = *sequence.job;
  Event event{.kind = Event::Kind::kRow, .sequence = id, .position = output.position};
  if (job.request.want_logits) event.logits = row_of(result_.logits, index, outputs);
  if (job.request.want_hidden) event.hidden = row_of(result_.hidden, index, outputs);
  backends::Sampled sampled{result_.tokens[index], result_.logprobs[index]};
  if (sampled.token != backends::kNoToken && output.sampled && is_shaped(job.request)) {
    if (traits_.takes_more_samplers) {
      learn_surprise(job.request.shaping, result_.drawn_probabilities[index], job.surprise_limit);
    } else {
      sampled = host_sampler_->sample(sequence, row_of(result_.logits, index, outputs), sampled);
    }
  }
  if (sampled.token == backends::kNoToken) return Finish::kFailed;
  if (output.reported) events_.push_back(event);
  if (!output.sampled) return std::nullopt;
  event.kind = Event::Kind::kToken;
  event.token = sampled.token;
  event.logprob = sampled.logprob;
  events_.push_back(event);
  sequence.tokens.push_back(sampled.token);
  if (job.last_sampled == output.position) job.unseen_output.reset();
  if (std::ranges::count(job.request.end_tokens, sampled.token) != 0) return Finish::kEndToken;
  return std::nullopt;
}

// A row's draw depends only on its position, so the token of a row whose drafts were right is the one that a plain step
// would have given.
void Engine::deliver(const Batch::Share& share, size_t first_output, size_t outputs) {
  Sequence* sequence = find_running(share);
  if (sequence == nullptr) return;
  const size_t undrafted = share.outputs.size() - share.drafts.size();
  std::optional<Finish> ending;
  size_t taken = 0;
  for (; taken < share.outputs.size() && !ending; ++taken) {
    if (taken >= undrafted && sequence->tokens.back() != share.drafts[taken - undrafted]) break;
    ending = take_output(share.sequence, share.outputs[taken], first_output + taken, outputs);
  }
  if (!share.drafts.empty()) {
    const int accepted = static_cast<int>(std::max(taken, undrafted) - undrafted);
    sequence->cache.settle(share.outputs[undrafted - 1].position + 1 + accepted);
    speculator_->verified(share.sequence, *sequence, static_cast<int>(share.drafts.size()), accepted);
  }
  if (ending) return finish(share.sequence, share.outputs[taken - 1].position, *ending);
  if (share.ends_request || (!share.drafts.empty() && sequence->length() == sequence->job->end)) {
    finish(share.sequence, sequence->length() - 1, sequence->job->ending);
  }
}

void Engine::finish(SequenceId id, int position, Finish reason) {
  events_.push_back({.kind = Event::Kind::kFinished, .sequence = id, .position = position, .finish = reason});
  cancel(id);
}

void Engine::run(const std::function<void(const Event&)>& on_event, const std::function<void()>& after_step) {
  while (busy()) {
    for (const Event& event : step()) {
      if (event.kind == Event::Kind::kFinished && event.finish == Finish::kFailed) {
        throw InputError(
            "the model's logits at position {} are NaN or infinite; its weights may be damaged, and `--device "
            "reference` shows whether the device is at fault",
            event.position);
      }
      if (on_event) on_event(event);
    }
    if (after_step) after_step();
  }
}

}  // namespace ridge::engine
