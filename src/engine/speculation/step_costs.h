#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace ridge::engine {

// A cost that came out too high keeps drafts from running, and so from being measured again, for this many steps.
inline constexpr int kStepsToForgetCosts = 1024;

// The median of the last few samples, which a step that was held up does not move.
class RecentMedian {
 public:
  void add(double sample);
  int64_t count() const { return count_; }
  // None until there are three samples.
  std::optional<double> value() const { return median_; }

 private:
  std::vector<double> samples_;
  int64_t count_ = 0;
  std::optional<double> median_;
};

// What a decoding step of more rows costs beside a plain one, which has a row for each sequence. It starts from the
// cost model, and follows the steps that it is told of.
class StepCosts {
 public:
  struct Options {
    // expected[rows - 1] is the cost of a step with that many rows, in any unit. It ascends.
    std::vector<double> expected;
    int warm_ups = 0;   // steps of each shape that are slower than the rest will be
    bool timed = true;  // if not, ratios stay as expected, so that the same requests always get the same drafts
  };

  explicit StepCosts(Options options) : options_(std::move(options)) {}

  int max_rows() const { return static_cast<int>(options_.expected.size()); }
  double ratio(int sequences, int rows) const;
  // The time of a plain step, if that was measured lately at about this depth, which is summed over the sequences.
  std::optional<double> plain_seconds(int sequences, int64_t depth) const;
  void record(int sequences, int rows, int64_t depth, double seconds);

 private:
  struct Shape {
    int seen = 0;
    RecentMedian ratio;
  };

  double expected_excess(int sequences, int rows) const;
  double warm_ratio(int sequences, int rows) const;
  bool is_like_plain(int sequences, int64_t depth) const;

  Options options_;
  RecentMedian plain_;
  int plain_sequences_ = 0;
  int64_t plain_depth_ = 0;
  int steps_since_plain_ = 0;
  int64_t plain_steps_in_a_row_ = 0;
  std::map<std::pair<int, int>, Shape> shapes_;  // by sequences and rows
};

}  // namespace ridge::engine
