#pragma once

#include <cstddef>
#include <cstdint>

#include "base/error.h"

namespace ridge::text::jinja {

// Templates come with downloaded models, so everything that they can spend is bounded.
inline constexpr size_t kMaxSourceBytes = size_t{1} << 20;
inline constexpr int kMaxSyntaxNesting = 100;               // brackets and blocks inside each other
inline constexpr int kMaxExpressionHeight = 400;            // which also bounds chains such as a + b + c
inline constexpr int kMaxEvaluationDepth = 1000;            // open blocks and expressions, through macro calls
inline constexpr int kMaxDataDepth = 200;                   // lists and dicts inside each other
inline constexpr size_t kMaxTextBytes = size_t{64} << 20;   // one string, or the output
inline constexpr size_t kMaxDataBytes = size_t{256} << 20;  // one list or dict, with all that it holds
inline constexpr size_t kMaxItems = size_t{1} << 21;
inline constexpr size_t kMaxLiveBytes = size_t{256} << 20;  // the strings and lists that a rendering has made and holds
inline constexpr int kMaxKeysWithOneHash = 32;              // in a dict; only NaN and huge integers come near it
inline constexpr int64_t kMaxRange = 100'000;               // as in Jinja2's sandbox
// A step is one statement, expression or turn of a loop, or kBytesPerStep bytes that one of them reads or builds.
// Slower work counts as several, so that a step is 10 to 30 ns whatever it is spent on.
inline constexpr uint64_t kMaxSteps = 50'000'000;
inline constexpr uint64_t kBytesPerStep = 32;

// A template went past one of the limits above.
class LimitError : public InputError {
 public:
  using InputError::InputError;
};

inline void check_item_count(size_t count) {
  if (count > kMaxItems) throw LimitError("a list has more than the limit of {} items", kMaxItems);
}

// Counts how deep a recursion is for as long as it lives.
class DepthGuard {
 public:
  DepthGuard(int& depth, int limit) : depth_(depth) {
    if (depth_ >= limit) throw LimitError("nesting is deeper than the limit of {}", limit);
    ++depth_;
  }
  ~DepthGuard() { --depth_; }
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;

 private:
  int& depth_;
};

}  // namespace ridge::text::jinja
