#include "engine/speculation/lookup_drafter.h"

#include <algorithm>
#include <array>
#include <map>

namespace ridge::engine {
namespace {

constexpr int kLongestMatch = 32;
constexpr int kMostCandidates = 48;
constexpr int kHashBits = 14;

// Matches of at least `length` tokens, and how often the next token matches too in a reply that is not known yet.
struct Grade {
  int length;
  float prior;
};
constexpr std::array<Grade, 7> kGrades = {
    {{2, 0.2F}, {3, 0.35F}, {4, 0.45F}, {5, 0.55F}, {7, 0.7F}, {11, 0.8F}, {20, 0.92F}}};

size_t grade_of(int length) {
  return std::ranges::upper_bound(kGrades, length, {}, &Grade::length) - kGrades.begin() - 1;
}

// One sequence's tokens, indexed by each pair of them.
class History {
 public:
  void read(const Sequence& sequence) {
    const std::vector<Token>& tokens = sequence.tokens;
    for (auto last = static_cast<int>(earlier_.size()); last < sequence.length(); ++last) {
      if (matched_ > 0) score(grade_of(matched_), tokens[source_] == tokens[last]);
      earlier_.push_back(last == 0 ? 0 : std::exchange(latest_[hash(tokens[last - 1], tokens[last])], last));
      if (last >= sequence.prompt_length - 1) match(tokens, last);
    }
  }

  std::vector<float> chances(int most) const {
    // Where short matches lead nowhere, longer ones that have not come up yet are not likely to either.
    const float luck = std::min(overall_.rate(kGrades[0].prior) / kGrades[0].prior, 1.0F);
    std::vector<float> chances;
    for (int length = matched_; matched_ > 0 && length < matched_ + most; ++length) {
      const size_t grade = grade_of(length);
      chances.push_back(tallies_[grade].rate(kGrades[grade].prior * luck));
    }
    return chances;
  }

  // A match that overlaps the end goes on into its own drafts. Without a match, the last token is repeated.
  std::vector<Token> continuation(std::span<const Token> tokens, int count) const {
    const std::span<const Token> period = matched_ > 0 ? tokens.subspan(source_) : tokens.last(1);
    std::vector<Token> drafts(count);
    for (size_t index = 0; index < drafts.size(); ++index) drafts[index] = period[index % period.size()];
    return drafts;
  }

 private:
  static size_t hash(Token first, Token second) {
    return ((uint64_t{static_cast<uint32_t>(first)} << 32 | static_cast<uint32_t>(second)) * 0x9e3779b97f4a7c15) >>
           (64 - kHashBits);
  }

  void score(size_t grade, bool right) {
    tallies_[grade].add(right);
    overall_.add(right);
  }

  // A match that goes on is kept, and else the latest of the longest wins.
  void match(std::span<const Token> tokens, int last) {
    if (matched_ > 0 && tokens[source_] == tokens[last]) {
      ++source_;
      matched_ = std::min(matched_ + 1, kLongestMatch);
    } else {
      matched_ = 0;
    }
    int tried = 0;
    for (int end = earlier_[last]; end > 0 && tried < kMostCandidates && matched_ < kLongestMatch;
         end = earlier_[end]) {
      ++tried;
      int length = 0;
      while (length < kLongestMatch && length <= end && tokens[end - length] == tokens[last - length]) ++length;
      if (length <= matched_ || length < kGrades[0].length) continue;
      matched_ = length;
      source_ = end + 1;
    }
  }

  std::vector<int> latest_ = std::vector<int>(size_t{1} << kHashBits);  // by hash: where such a pair last ended, or 0
  std::vector<int> earlier_;  // by position: where a pair of the same hash ended before, or 0
  int matched_ = 0;           // how many of the last tokens also come just before `source_`
  int source_ = 0;
  std::array<Tally, kGrades.size()> tallies_;
  Tally overall_;
};

class LookupDrafter final : public Drafter {
 public:
  Outlook outlook(SequenceId id, const Sequence& sequence, int most) override {
    return {.chances = history_of(id, sequence).chances(most)};
  }

  void draft(std::span<Wish> wishes) override {
    for (Wish& wish : wishes) {
      wish.drafts = history_of(wish.id, *wish.sequence).continuation(wish.sequence->tokens, wish.count);
    }
  }

  void forget(SequenceId id) override { histories_.erase(id); }

 private:
  const History& history_of(SequenceId id, const Sequence& sequence) {
    History& history = histories_[id];
    history.read(sequence);
    return history;
  }

  std::map<SequenceId, History> histories_;
};

}  // namespace

std::unique_ptr<Drafter> make_lookup_drafter() { return std::make_unique<LookupDrafter>(); }

}  // namespace ridge::engine
