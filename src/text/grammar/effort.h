#pragma once

#include <cstdint>

#include "text/grammar/limits.h"
#include "text/grammar/syntax.h"

namespace ridge::text::grammar {

// Bounds the time that one pattern or number takes to compile, and that all of a grammar's take together. Small ones
// always pass, so that a lenient schema loses only its costly keywords.
class Effort {
 public:
  explicit Effort(Syntax& syntax) : total_(syntax.effort()) {}

  void spend(int64_t steps) {
    own_ += steps;
    total_ += steps;
    if (own_ > kMaxEffort || total_ > kMaxTotalEffort) give_up_unless_small();
  }

  [[noreturn]] static void give_up() {
    throw InputError("it is too complex: the limits are an automaton of {} states and {} steps", kMaxStates,
                     kMaxEffort);
  }

 private:
  // Apart, so that spend() is inlined.
  [[gnu::noinline]] void give_up_unless_small() const {
    constexpr int64_t kSmall = 50'000;
    if (own_ > kMaxEffort) give_up();
    if (own_ <= kSmall && total_ <= kMaxTotalEffort + kMaxEffort) return;
    throw InputError("with the other patterns and numbers it is too complex: the limit for all is {} steps",
                     kMaxTotalEffort);
  }

  int64_t& total_;
  int64_t own_ = 0;
};

}  // namespace ridge::text::grammar
