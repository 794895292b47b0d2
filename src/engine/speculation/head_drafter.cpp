#include "engine/speculation/head_drafter.h"

#include <algorithm>
#include <deque>
#include <numeric>

#include "base/arithmetic.h"
#include "engine/speculation/acceptance.h"

namespace ridge::engine {
namespace {

// The host keeps this many of a sequence's last hidden states until the head has read them.
constexpr int kMostUnreadRows = 1024;

class HeadDrafter final : public Drafter {
 public:
  HeadDrafter(std::unique_ptr<backends::Program> program, backends::ProgramOptions limits, int width, double cost)
      : program_(std::move(program)),
        limits_(std::move(limits)),
        width_(width),
        cost_(cost),
        seats_(limits_.max_spans) {
    std::iota(seats_.rbegin(), seats_.rend(), 0);
  }

  double expected_cost() const override { return cost_; }

  void computed(SequenceId id, int position, std::span<const float> rows) override {
    if (!followers_.contains(id) && seats_.empty()) return;
    const auto [place, is_new] = followers_.try_emplace(id);
    Follower& own = place->second;
    if (is_new) {
      own.seat = seats_.back();
      seats_.pop_back();
    }
    if (position > own.next + std::ssize(own.unread)) own = {.seat = own.seat, .origin = position, .next = position};
    for (; !rows.empty(); rows = rows.subspan(width_), ++position) {
      if (position < own.next) continue;
      own.unread.resize(position - own.next);
      own.unread.emplace_back(rows.begin(), rows.begin() + width_);
      if (std::ssize(own.unread) <= std::min(kMostUnreadRows, limits_.max_context / 2 + kDraftRoom)) continue;
      own.unread.pop_front();
      own.origin = ++own.next;
    }
  }

  Outlook outlook(SequenceId id, const Sequence& sequence, int most) override {
    const int rows = certain_rows(id, sequence);
    return rows > 0 ? Outlook{acceptance_.chances(id, sequence, most), rows - 1} : Outlook{};
  }

  void draft(std::span<Wish> wishes) override {
    std::vector<Chain> chains;
    for (Wish& wish : wishes) {
      if (certain_rows(wish.id, *wish.sequence) > 0) chains.push_back(catch_up(wish));
    }
    while (!chains.empty()) {
      extend(chains);
      std::erase_if(chains, [](const Chain& chain) { return chain.tokens.empty(); });
    }
  }

  void verified(SequenceId id, int drafted, int accepted) override { acceptance_.add(id, drafted, accepted); }

  void forget(SequenceId id) override {
    acceptance_.forget(id);
    if (const auto gone = followers_.extract(id)) seats_.push_back(gone.mapped().seat);
  }

 private:
  static constexpr int kDraftRoom = backends::kMaxGeneratedRows;

  // Positions are the model's. The head's cache holds those from `origin` up to `next`.
  struct Follower {
    int seat = 0;
    int origin = 0;
    int next = 0;
    std::deque<std::vector<float>> unread;  // the hidden states from `next` on
  };
  // The rows that the head reads next for one wish.
  struct Chain {
    Wish* wish = nullptr;
    int position = 0;
    std::vector<Token> tokens;
    std::vector<float> hidden;
  };

  // The unread rows that no rejected draft went into, or 0 if the last of them has not come.
  int certain_rows(SequenceId id, const Sequence& sequence) const {
    const auto found = followers_.find(id);
    if (found == followers_.end()) return 0;
    const int rows = sequence.length() - 1 - found->second.next;
    return rows <= std::ssize(found->second.unread) ? rows : 0;
  }

  Chain take_rows(Wish& wish, int rows) {
    Follower& own = followers_.at(wish.id);
    const auto first = wish.sequence->tokens.begin() + own.next + 1;
    Chain chain{&wish, own.next, {first, first + rows}};
    for (; rows > 0; --rows, ++own.next, own.unread.pop_front()) {
      chain.hidden.insert(chain.hidden.end(), own.unread.front().begin(), own.unread.front().end());
    }
    return chain;
  }

  // Reads the rows that would not fit into one step beside those of the other sequences, and gives the rest.
  Chain catch_up(Wish& wish) {
    Follower& own = followers_.at(wish.id);
    if (wish.sequence->length() + wish.count - own.origin > limits_.max_context) own.origin = own.next;
    const int share = limits_.max_rows / limits_.max_spans;
    for (int rows = 0; (rows = certain_rows(wish.id, *wish.sequence)) > share;) {
      backends::Step step;
      add_span(step, take_rows(wish, std::min(rows - 1, limits_.max_rows)));
      program_->submit(step);
      program_->collect();
    }
    Chain chain = take_rows(wish, certain_rows(wish.id, *wish.sequence));
    own.unread.clear();
    return chain;
  }

  void add_span(backends::Step& step, const Chain& chain) const {
    const Follower& own = followers_.at(chain.wish->id);
    const int position = chain.position - own.origin, rows = static_cast<int>(chain.tokens.size());
    std::vector<int32_t> pages(ceil_div(position + rows, graph::kPageTokens));
    std::iota(pages.begin(), pages.end(), own.seat * ceil_div(limits_.max_context, graph::kPageTokens));
    step.spans.push_back({position, rows, {std::move(pages)}});
    step.tokens.insert(step.tokens.end(), chain.tokens.begin(), chain.tokens.end());
    step.carry.insert(step.carry.end(), chain.hidden.begin(), chain.hidden.end());
  }

  // Drafts one token on each chain, with the draw that the model will make there. One that is done has no tokens.
  void extend(std::vector<Chain>& chains) {
    backends::Step step{.want_hidden = true};
    for (Chain& chain : chains) {
      add_span(step, chain);
      chain.position += static_cast<int>(chain.tokens.size());
      const Request& request = chain.wish->sequence->job->request;
      step.outputs.push_back(
          {static_cast<int32_t>(step.tokens.size()) - 1, request.sampling, draw_for(request.seed, chain.position)});
    }
    program_->submit(step);
    const backends::StepResult result = program_->collect();
    auto hidden = result.hidden.begin();
    for (size_t index = 0; index < chains.size(); ++index, hidden += width_) {
      Chain& chain = chains[index];
      chain.tokens.clear();
      if (result.tokens[index] == backends::kNoToken) continue;
      chain.wish->drafts.push_back(result.tokens[index]);
      if (std::ssize(chain.wish->drafts) == chain.wish->count) continue;
      chain.tokens = {result.tokens[index]};
      chain.hidden.assign(hidden, hidden + width_);
    }
  }

  std::unique_ptr<backends::Program> program_;
  backends::ProgramOptions limits_;
  int width_;
  double cost_;
  std::vector<int> seats_;  // that are free; each has a context's worth of pages
  std::map<SequenceId, Follower> followers_;
  Acceptance acceptance_;
};

}  // namespace

std::unique_ptr<Drafter> make_head_drafter(std::unique_ptr<backends::Program> program,
                                           const backends::ProgramOptions& limits, int width, double cost) {
  return std::make_unique<HeadDrafter>(std::move(program), limits, width, cost);
}

}  // namespace ridge::engine
