#include "backends/cpu/sampling.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <string_view>

namespace ridge::backends::cpu {
namespace {

static_assert(kPeakLogits == Candidates::kPeakLogits);
constexpr int64_t kPieceLogits = 4096;

bool uses_avx2([[maybe_unused]] const Workers& workers) {
#if defined(__x86_64__)
  return workers.kernels.name != std::string_view("portable") && __builtin_cpu_supports("avx2") &&
         __builtin_cpu_supports("fma");
#else
  return false;
#endif
}

// log(sum(exp(logits))), which is not finite if they hold a NaN or +infinity, or nothing finite.
double log_total(std::span<const LogitSummary> pieces) {
  const double largest = std::ranges::max(pieces, {}, &LogitSummary::largest).largest;
  double total = 0;
  for (const LogitSummary& piece : pieces) total += piece.total * std::exp(piece.largest - largest);
  return largest + std::log(total);
}

}  // namespace

SampleNode::SampleNode(Workers& workers)
    : workers_(workers),
      shared_({uses_avx2(workers),
               [&workers](int64_t count, const std::function<void(int64_t)>& task) {
                 workers.for_each(count, [&](int64_t index, int /*thread*/) { task(index); });
               }}),
      of_threads_(workers.pool.size(), Sampler({uses_avx2(workers)})) {}

void SampleNode::run(std::span<const Output> outputs, std::span<const float> logits, StepResult& result) {
  const auto rows = std::ssize(outputs);
  const int64_t width = std::ssize(logits) / rows;
  const int64_t pieces = ceil_div(width, kPieceLogits);
  const int64_t runs = ceil_div(width, kPeakLogits);
  summaries_.resize(rows * pieces);
  peaks_.resize(rows * runs);
  workers_.for_each_row(rows * pieces, std::min(width, kPieceLogits), [&](int64_t index, int /*thread*/) {
    const int64_t row = index / pieces;
    const int64_t first = index % pieces * kPieceLogits;
    summaries_[index] = workers_.kernels.summarise(&logits[row * width + first], std::min(kPieceLogits, width - first),
                                                   &peaks_[row * runs + first / kPeakLogits]);
  });
  size_samples(outputs, result);
  const auto sample_from = [&](int64_t first, Sampler& sampler) {
    sample_in_turn(outputs, first, result, [&](size_t row, const Output& output) {
      const double total = log_total(std::span(summaries_).subspan(row * pieces, pieces));
      return sampler.sample(logits.subspan(row * width, width), output, total,
                            std::span(peaks_).subspan(row * runs, runs));
    });
  };
  if (rows == 1) return sample_from(0, shared_);
  workers_.for_each_row(rows, width, [&](int64_t row, int thread) { sample_from(row, of_threads_[thread]); });
}

}  // namespace ridge::backends::cpu
