#pragma once

#include <algorithm>
#include <cstdint>

#include "text/grammar/limits.h"
#include "text/grammar/syntax.h"

namespace ridge::text::grammar {

// Bounds the time that one pattern or number takes to compile, and that all of a grammar's take together. Small ones
// always pass, so that a lenient schema loses only its costly keywords.
class Effort {
 public:
  explicit Effort(Syntax& syntax) : total_(syntax.effort()), allowed_(allowance(total_)) {}
  Effort(const Effort&) = delete;
  Effort& operator=(const Effort&) = delete;
  // Steps that are charged before they are taken count only as far as they were allowed.
  ~Effort() { total_ += std::min(spent_, allowed_ + 1); }

  int64_t spent() const { return spent_; }
  void spend(int64_t steps) {
    spent_ += steps;
    if (spent_ > allowed_) run_out();
  }

  [[noreturn]] static void give_up() {
    throw InputError("it is too complex: the limits are an automaton of {} states and {} steps", kMaxStates,
                     kMaxEffort);
  }

 private:
  static int64_t allowance(int64_t total) {
    constexpr int64_t kSmall = 50'000;
    const int64_t if_small = std::clamp<int64_t>(kMaxTotalEffort + kMaxEffort - total, 0, kSmall);
    return std::clamp(kMaxTotalEffort - total, if_small, kMaxEffort);
  }

  // Apart, so that spend() is inlined.
  [[noreturn, gnu::noinline]] void run_out() const {
    if (allowed_ == kMaxEffort) give_up();
    throw InputError("with the other patterns and numbers it is too complex: the limit for all is {} steps",
                     kMaxTotalEffort);
  }

  int64_t& total_;
  int64_t allowed_;
  int64_t spent_ = 0;
};

}  // namespace ridge::text::grammar
