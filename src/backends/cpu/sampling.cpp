#include "backends/cpu/sampling.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace ridge::backends::cpu {
namespace {

constexpr int64_t kPieceLogits = 4096;

// log(sum(exp(logits))), which is not finite if they hold a NaN or +infinity, or nothing finite.
double log_total(std::span<const LogitSummary> pieces) {
  const double largest = std::ranges::max(pieces, {}, &LogitSummary::largest).largest;
  double total = 0;
  for (const LogitSummary& piece : pieces) total += piece.total * std::exp(piece.largest - largest);
  return largest + std::log(total);
}

}  // namespace

void SampleNode::run(std::span<const Output> outputs, std::span<const float> logits, StepResult& result) {
  const auto rows = std::ssize(outputs);
  const int64_t width = std::ssize(logits) / rows;
  const int64_t pieces = ceil_div(width, kPieceLogits);
  const int64_t runs = ceil_div(width, kPeakLogits);
  summaries_.resize(rows * pieces);
  peaks_.resize(rows * runs);
  threads_.resize(workers_.pool.size());
  workers_.for_each_row(rows * pieces, std::min(width, kPieceLogits), [&](int64_t index, int /*thread*/) {
    const int64_t row = index / pieces;
    const int64_t first = index % pieces * kPieceLogits;
    summaries_[index] = workers_.kernels.summarise(&logits[row * width + first], std::min(kPieceLogits, width - first),
                                                   &peaks_[row * runs + first / kPeakLogits]);
  });
  result.tokens.assign(rows, kNoToken);
  result.logprobs.assign(rows, 0);
  workers_.for_each_row(rows, width, [&](int64_t row, int thread) {
    const double total = log_total(std::span(summaries_).subspan(row * pieces, pieces));
    if (!std::isfinite(total)) return;
    const int32_t token = threads_[thread].pick(logits.subspan(row * width, width),
                                                std::span(peaks_).subspan(row * runs, runs), outputs[row]);
    if (token == kNoToken) return;
    result.tokens[row] = token;
    result.logprobs[row] = static_cast<float>(logits[row * width + token] - total);
  });
}

int32_t SampleNode::ThreadState::pick(std::span<const float> logits, std::span<const float> peaks,
                                      const Output& output) {
  const size_t wanted = output.sampling.temperature == 0 ? 1 : output.sampling.top_k;
  if (wanted == 0 || wanted > peaks.size() / 2 || !output.mask.empty() || !output.adjustments.empty()) {
    return sampler.sample(logits, output).token;
  }
  ranked.resize(wanted);
  std::ranges::partial_sort_copy(peaks, ranked, std::greater<>());
  const float least = ranked.back();
  shortlist.clear();
  ids.clear();
  for (size_t run = 0; run < peaks.size(); ++run) {
    if (peaks[run] < least) continue;
    for (size_t id = run * kPeakLogits; id < std::min(logits.size(), (run + 1) * kPeakLogits); ++id) {
      if (logits[id] < least) continue;
      shortlist.push_back(logits[id]);
      ids.push_back(static_cast<int32_t>(id));
    }
  }
  return ids[sampler.sample(shortlist, output).token];
}

}  // namespace ridge::backends::cpu
