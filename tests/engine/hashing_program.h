#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "backends/common/validate.h"
#include "base/error.h"
#include "engine/request.h"

namespace ridge::test {

// A model whose next token is a hash of all that its caches let it see, so that any wrong page changes it.
// Like a GPU it runs a step only when it must, and a page that was released or never written holds garbage.
class HashingProgram final : public backends::Program {
 public:
  static constexpr int kVocabulary = 1000;
  static constexpr engine::Token kPoison = 999;  // the row of this token has NaN logits; it is never sampled

  HashingProgram(const std::vector<graph::Cache>& caches, const backends::ProgramOptions& options,
                 backends::Traits traits = {})
      : caches_(caches), traits_(traits), validator_(graph_with(caches), options) {
    for (const int pages : options.pages) memory_.emplace_back(pages, garbage());
  }

  // What follows `history`, computed without pages. `prompt_length` matters where generated rows differ.
  engine::Token expected(std::span<const engine::Token> history, float draw, size_t prompt_length = 0) const {
    uint64_t seen = 0;
    for (const graph::Cache& cache : caches_) {
      uint64_t hash = 0;
      const size_t first = cache.window == 0 ? 0 : history.size() - std::min<size_t>(cache.window, history.size());
      for (size_t i = first; i < history.size(); ++i) hash = absorb(hash, stored(history[i], i >= prompt_length));
      seen = absorb(seen, hash);
    }
    return choose(seen, draw);
  }

  void submit(const backends::Step& step) override {
    if (awaits_sampling_) throw InputError("the step before has yet to be sampled");
    validator_.check(step);
    awaits_sampling_ = step.sample_later;
    steps.push_back(step);
    most_in_flight = std::max(most_in_flight, ++in_flight_);
    queue_.emplace_back([this, step] { run(step); });
  }

  backends::Traits traits() const override { return traits_; }
  void sample(std::span<const backends::Output> /*outputs*/) override {
    if (!std::exchange(awaits_sampling_, false)) throw InputError("no step is waiting to be sampled");
  }

  backends::StepResult collect() override {
    if (awaits_sampling_ && in_flight_ == 1) throw InputError("the step has yet to be sampled");
    for (; results_.empty(); queue_.pop_front()) queue_.front()();
    --in_flight_;
    backends::StepResult result = std::move(results_.front());
    results_.pop_front();
    return result;
  }

  void copy_page(int cache, int32_t from, int32_t to) override {
    queue_.emplace_back([=, this] { memory_[cache].at(to) = memory_[cache].at(from); });
  }
  void release_page(int cache, int32_t page) override {
    queue_.emplace_back([=, this] { memory_[cache].at(page) = garbage(); });
  }

  uint64_t page_bytes(int /*cache*/) const override { return graph::kPageTokens * sizeof(uint64_t); }
  void read_page(int cache, int32_t page, std::span<std::byte> to) override {
    run_all();
    std::ranges::copy(std::as_bytes(std::span(memory_[cache].at(page))), to.begin());
  }
  void write_page(int cache, int32_t page, std::span<const std::byte> from) override {
    run_all();
    std::ranges::copy(from, std::as_writable_bytes(std::span(memory_[cache].at(page))).begin());
  }

  int in_flight() const { return in_flight_; }

  std::vector<backends::Step> steps;
  int most_in_flight = 0;

 private:
  using Slots = std::vector<uint64_t>;

  static Slots garbage() { return Slots(graph::kPageTokens, 0xbad); }
  engine::Token stored(engine::Token token, bool generated) const {
    return generated && traits_.generated_rows_differ ? token + kVocabulary : token;
  }
  static uint64_t absorb(uint64_t hash, uint64_t value) {
    return (hash ^ (hash >> 29) ^ (value + 1)) * 0x9e3779b97f4a7c15;
  }
  static engine::Token choose(uint64_t seen, float draw) {
    return static_cast<engine::Token>((absorb(seen, static_cast<uint64_t>(draw * 1e6)) >> 32) % kPoison);
  }

  graph::Graph graph_with(const std::vector<graph::Cache>& caches) const {
    return {.values = {{kVocabulary}},
            .nodes = {{"embed", graph::Embed{&table_}, {}, {0}}, {"sample", graph::Sample{}, {0}, {}}},
            .caches = caches};
  }

  uint64_t advance(size_t cache, const std::vector<int32_t>& pages, int position, engine::Token token) {
    const auto slot = [&](int p) -> uint64_t& {
      return memory_[cache].at(pages.at(p / graph::kPageTokens))[p % graph::kPageTokens];
    };
    if (caches_[cache].kind == graph::CacheKind::kRecurrent)
      return slot(0) = absorb(position == 0 ? 0 : slot(0), token);
    slot(position) = token;
    const int window = caches_[cache].window;
    uint64_t hash = 0;
    for (int p = window == 0 ? 0 : std::max(0, position - window + 1); p <= position; ++p) hash = absorb(hash, slot(p));
    return hash;
  }

  void run(const backends::Step& step) {
    std::vector<uint64_t> seen;
    for (const backends::Span& span : step.spans) {
      for (int position = span.position; position < span.position + span.rows; ++position) {
        const int32_t given = step.tokens[seen.size()];
        uint64_t& row = seen.emplace_back();
        for (size_t cache = 0; cache < caches_.size(); ++cache) {
          const engine::Token token = stored(given < 0 ? sampled_[-1 - given] : given, step.generated);
          row = absorb(row, advance(cache, span.pages[cache], position, token));
        }
      }
    }
    sampled_.clear();
    for (const backends::Output& output : step.outputs) {
      sampled_.push_back(step.tokens[output.row] == kPoison ? backends::kNoToken
                                                            : choose(seen[output.row], output.draw));
    }
    results_.push_back({.tokens = sampled_, .logprobs = std::vector<float>(sampled_.size())});
  }

  void run_all() {
    for (; !queue_.empty(); queue_.pop_front()) queue_.front()();
  }

  format::Tensor table_{.shape = {1, kVocabulary}};
  std::vector<graph::Cache> caches_;
  backends::Traits traits_;
  backends::StepValidator validator_;
  std::vector<std::vector<Slots>> memory_;
  std::deque<std::function<void()>> queue_;
  std::vector<int32_t> sampled_;
  std::deque<backends::StepResult> results_;
  int in_flight_ = 0;
  bool awaits_sampling_ = false;
};

}  // namespace ridge::test
