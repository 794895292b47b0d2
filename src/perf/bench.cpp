#include "perf/bench.h"

#include <algorithm>
#include <chrono>

#include "base/elapsed.h"
#include "base/error.h"

namespace ridge::perf {

Bench::Bench(engine::Runtime& runtime, const backends::Sampling& sampling, Progress progress)
    : runtime_(runtime), sampling_(sampling), progress_(std::move(progress)) {}

engine::Request Bench::random_request(int prompt_tokens, int max_tokens) {
  engine::Request request = samplers_;
  request.max_tokens = max_tokens;
  request.sampling = sampling_;
  request.seed = random_();
  request.draft_tokens = 0;
  request.prompt.resize(prompt_tokens);
  for (engine::Token& token : request.prompt)
    token = static_cast<engine::Token>(random_() % runtime_.model().vocabulary);
  return request;
}

void Bench::run(const std::string& task) {
  runtime_.engine().run({}, [&] {
    if (progress_) progress_(task, 0, 0);
  });
}

void Bench::fill(const Workload& workload) {
  engine::Engine& engine = runtime_.engine();
  while (std::ssize(sequences_) < workload.parallel) sequences_.push_back(engine.create());
  const auto used = std::span(sequences_).first(workload.parallel);
  for (const engine::SequenceId id : used) {
    const int kept = std::min<int>(workload.depth, std::ssize(engine.tokens(id)));
    engine.roll_back(id, kept);
    if (engine.cached_tokens(id) < workload.depth) engine.start(id, random_request(workload.depth - kept, 0));
  }
  run("filling the cache");
  for (const engine::SequenceId id : used) engine.checkpoint(id);
}

double Bench::measure(const Workload& workload) {
  fill(workload);
  const bool prefill = workload.kind == Workload::Kind::kPrefill;
  std::vector<engine::Request> requests(workload.parallel);
  for (auto& request : requests)
    request = prefill ? random_request(workload.tokens, 1) : random_request(1, workload.tokens);

  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < workload.parallel; ++i) runtime_.engine().start(sequences_[i], std::move(requests[i]));
  run(workload.name());
  const double elapsed = seconds_since(start);
  return static_cast<double>(workload.tokens) * workload.parallel / elapsed;
}

double Bench::step_seconds(const Workload& workload, int drafts) {
  fill(workload);
  engine::Engine& engine = runtime_.engine();
  const auto used = std::span(sequences_).first(workload.parallel);
  for (const engine::SequenceId id : used) {
    engine::Request request = random_request(1, (workload.tokens + 1) * (drafts + 1) + 1);
    request.draft_tokens = drafts;
    engine.start(id, std::move(request));
  }
  engine.step();  // the prompts, which have no drafts
  const auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < workload.tokens; ++step) engine.step();
  const double elapsed = seconds_since(start);
  for (const engine::SequenceId id : used) engine.cancel(id);
  run(workload.name());
  if (progress_) progress_(workload.name(), 0, 0);
  const engine::DraftStats& last = engine.draft_stats(used.back());
  if (drafts > 0 && last.drafted <= last.steps * drafts / 2) {
    throw InputError("a step has no room for {} drafts of each of {} sequences", drafts, workload.parallel);
  }
  return elapsed / workload.tokens;
}

// A GPU plans a step in each of its two slots, and records it when it comes there again. A prompt of one short step
// takes four runs to get through that.
void Bench::warm_up(const Workload& workload) {
  constexpr double kShortSeconds = 0.05;
  for (int run = 0; run < 4; ++run) {
    if (1.0 * workload.tokens * workload.parallel / measure(workload) > kShortSeconds) return;
  }
}

Summary summarize(std::vector<double> samples) {
  std::ranges::sort(samples);
  return {(samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2,
          (samples.back() - samples.front()) / 2};
}

std::vector<std::vector<double>> measure_in_turns(std::span<Bench> sides, const Workload& workload, int repeats) {
  for (Bench& side : sides) side.warm_up(workload);
  std::vector<std::vector<double>> samples(sides.size());
  for (int round = 0; round < repeats; ++round) {
    for (size_t turn = 0; turn < sides.size(); ++turn) {
      const size_t side = round % 2 == 0 ? turn : sides.size() - 1 - turn;
      samples[side].push_back(sides[side].measure(workload));
    }
  }
  return samples;
}

std::vector<std::vector<double>> measure_verification(Bench& bench, const Workload& workload,
                                                      std::span<const int> drafts, int repeats) {
  for (const int count : drafts) bench.step_seconds(workload, count);
  std::vector<std::vector<double>> samples(drafts.size());
  for (int round = 0; round < repeats; ++round) {
    const double plain = bench.step_seconds(workload, 0);
    for (size_t index = 0; index < drafts.size(); ++index) {
      samples[index].push_back(bench.step_seconds(workload, drafts[index]) / plain);
    }
  }
  return samples;
}

}  // namespace ridge::perf
