#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "engine/load_options.h"

namespace ridge::engine {

// Chooses the rows of a server's steps. One that reads prompts holds up every other reply, and whoever comes or leaves
// meanwhile.
class Pacer {
 public:
  Pacer(int parallel, int max_rows)
      : least_rows_(std::min(std::max(kLeastStepRows, 2 * parallel), max_rows)), max_rows_(max_rows) {}

  int rows() const { return rows_; }

  // Only a step that was nearly full tells what a row costs.
  void after_step(int64_t rows, double seconds, bool shared) {
    constexpr double kSharedStepSeconds = 0.25, kLoneStepSeconds = 1;
    if (4 * rows < 3 * int64_t{rows_}) return;
    const double target = shared ? kSharedStepSeconds : kLoneStepSeconds;
    const double fitting =
        seconds > 0 ? std::min<double>(static_cast<double>(rows) * target / seconds, kMaxBatchRows) : 0;
    const auto wanted = static_cast<int>(std::bit_floor(static_cast<unsigned>(fitting)));
    rows_ = std::clamp(wanted, least_rows_, max_rows_);
  }

 private:
  static constexpr int kLeastStepRows = 64;

  int least_rows_;
  int max_rows_;
  int rows_ = least_rows_;
};

}  // namespace ridge::engine
