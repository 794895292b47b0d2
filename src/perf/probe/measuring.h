#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/elapsed.h"
#include "base/median.h"
#include "base/progress.h"
#include "hardware/profile.h"
#include "perf/probe/kernels/parameters.h"

// What the experiments on GPUs and CPUs share.
namespace ridge::perf::probe {

using ridge::median;

inline constexpr uint64_t kKiB = 1 << 10;
inline constexpr uint64_t kMiB = 1 << 20;
inline constexpr uint64_t kGiB = 1 << 30;

// An f32, or two f16, of either sign and from 1/8 to 2.
inline constexpr Pattern kFloats{.keep = 0x81ffffff, .set = 0x3e000000};
inline constexpr Pattern kHalves{.keep = 0x8fff8fff, .set = 0x30003000};

// In words of 4 bytes.
inline constexpr int kLargestReadStride = 64;

class Timer {
 public:
  double seconds() const { return seconds_since(start_); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Tells Progress which experiment is running. Each tick() is also a chance to cancel.
class Stages {
 public:
  Stages(Progress progress, int count) : progress_(std::move(progress)), count_(count) {}

  void begin(std::string_view name) {
    name_ = name;
    ++begun_;
    tick();
  }
  void tick() const {
    if (progress_) progress_(name_, std::max(begun_ - 1, 0), count_);
  }
  std::string_view name() const { return name_; }

 private:
  Progress progress_;
  int count_;
  int begun_ = 0;
  std::string_view name_;
};

// The powers of two from `least` to `most`, and halfway between each two.
inline std::vector<uint64_t> size_ladder(uint64_t least, uint64_t most) {
  std::vector<uint64_t> sizes;
  for (uint64_t size = least; size <= most; size *= 2) {
    sizes.push_back(size);
    if (size + size / 2 <= most) sizes.push_back(size + size / 2);
  }
  return sizes;
}

inline void add_sample(hardware::Curve& curve, uint64_t x, double y) { curve.push_back({static_cast<double>(x), y}); }

// The value of the sample whose x is nearest by ratio; 0 if there is none.
inline double value_near(const hardware::Curve& curve, double x) {
  const auto distance = [x](const hardware::Sample& sample) { return std::abs(std::log((sample.x + 1) / (x + 1))); };
  return curve.empty() ? 0 : std::ranges::min(curve, {}, distance).y;
}

inline double best_value(const hardware::Curve& curve) {
  return curve.empty() ? 0 : std::ranges::max(curve, {}, &hardware::Sample::y).y;
}

// [rows][depth] times [columns][depth].
inline hardware::Work matmul_work(int rows, int columns, int depth, int element_bytes, double seconds) {
  const double m = rows, n = columns, k = depth;
  return {rows, 2 * m * n * k, element_bytes * (m * k + n * k + m * n), seconds};
}

inline hardware::Work add_work(int side, int element_bytes, double seconds) {
  const double elements = 1.0 * side * side;
  return {side, elements, 3 * element_bytes * elements, seconds};
}

inline double best_matmul_rate(const hardware::Profile& profile) {
  double best = profile.matmul.flops_per_s();
  for (const hardware::Work& work : profile.matmul_sweep) best = std::max(best, work.flops_per_s());
  return best;
}

}  // namespace ridge::perf::probe
