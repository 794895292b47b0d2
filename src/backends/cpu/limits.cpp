#include "backends/cpu/limits.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <ctime>

#include "base/elapsed.h"
#include "hardware/profile.h"

namespace ridge::backends::cpu {
namespace {

constexpr int64_t kPieceBytes = 1 << 20;
constexpr int64_t kLeastWeightBytes = 64 << 20;
constexpr int64_t kOwnBufferBytes = 128 << 20;
constexpr int64_t kTrialBytesPerThread = 32 << 20;
constexpr double kFlopSeconds = 0.025;

using Clock = std::chrono::steady_clock;

// Trials walk around the whole of `memory`, so none finds its bytes in a cache unless all of them fit there.
double read_rate(Workers& workers, std::span<const std::byte> memory) {
  const int64_t pieces = std::ssize(memory) / kPieceBytes;
  const int64_t count = std::min(pieces, workers.pool.size() * kTrialBytesPerThread / kPieceBytes);
  return best_rate(workers, 0.06, [&](int round) {
    const int streams = round % 2 == 0 ? 1 : 8;  // processors differ in which they read faster
    workers.pool.for_each(count, [&](int64_t index, int /*thread*/) {
      workers.kernels.read(&memory[(round * count + index) % pieces * kPieceBytes], kPieceBytes, streams);
    });
    return static_cast<double>(count * kPieceBytes);
  });
}

double read_rate_of_own_buffer(Workers& workers) {
  const HostBuffer buffer(kOwnBufferBytes, HostBuffer::Pages::kHuge);
  // Untouched pages would all be one page of zeros.
  workers.pool.for_each(kOwnBufferBytes / (2 * kPieceBytes), [&](int64_t index, int /*thread*/) {
    std::memset(buffer.data() + index * 2 * kPieceBytes, 1, 2 * kPieceBytes);
  });
  return read_rate(workers, {buffer.data(), buffer.size()});
}

double flop_rate(Workers& workers, Input input, double seconds) {
  const Kernels& kernels = workers.kernels;
  const auto spin = input == Input::kInt8  ? kernels.spin_int8
                    : input == Input::kF32 ? kernels.spin_float
                                           : kernels.spin_bf16;
  return best_rate(workers, seconds, [&](int /*round*/) {
    std::atomic<double> flops = 0;
    workers.pool.for_each(int64_t{4} * workers.pool.size(),
                          [&](int64_t /*index*/, int /*thread*/) { flops += spin(); });
    return flops.load();
  });
}

}  // namespace

double best_rate(const Workers& workers, double seconds, const std::function<double(int round)>& trial) {
  constexpr int kMostAttempts = 5;
  const int cores = std::min(workers.pool.size(), default_thread_count());
  double best = 0;
  int round = 0;
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    const Clock::time_point begin = Clock::now();
    const std::clock_t used_before = std::clock();
    do {
      const Clock::time_point start = Clock::now();
      const double work = trial(round++);
      best = std::max(best, work / seconds_since(start));
    } while (round < 4 || seconds_since(begin) < seconds);
    const double used = static_cast<double>(std::clock() - used_before) / CLOCKS_PER_SEC;
    if (used > 0.75 * cores * seconds_since(begin)) break;
  }
  return best;
}

double measure_flop_rate(Workers& workers, bool floats, double seconds) {
  return flop_rate(workers, floats ? Input::kF32 : Input::kInt8, seconds);
}

Limits measure_limits(Workers& workers, const WeightStore* weights) {
  const bool large = weights != nullptr && std::ssize(weights->copies()) >= kLeastWeightBytes;
  const Input input = weights != nullptr ? weights->main_input() : Input::kInt8;
  const hardware::StoredProfile stored =
      hardware::stored_profile(hardware::cpu_key(workers.kernels.name, workers.pool.size()));
  if (stored.profile) {
    const hardware::Figures& figures = stored.profile->card.figures;
    // A CPU's profile has no figure for BF16.
    if (input == Input::kBf16) return {figures.read_bytes_per_s, flop_rate(workers, input, kFlopSeconds)};
    return {figures.read_bytes_per_s,
            figures.peak_flops_per_s[input == Input::kF32 ? hardware::NumberType::kF32 : hardware::NumberType::kInt8]};
  }
  // Twice, with the reads between, so that one pause of a virtual core does not halve the figure.
  const double first_flops = flop_rate(workers, input, kFlopSeconds);
  const double bytes = large ? read_rate(workers, weights->copies()) : read_rate_of_own_buffer(workers);
  return {bytes, std::max(first_flops, flop_rate(workers, input, kFlopSeconds))};
}

}  // namespace ridge::backends::cpu
