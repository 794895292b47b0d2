// The times of a delta net's kernels.

#include <algorithm>

#include "backends/cuda/describe.h"
#include "backends/cuda/kernels/delta_parameters.h"
#include "base/arithmetic.h"
#include "perf/predict/cost_terms.h"

namespace ridge::perf {
namespace {

using namespace backends::cuda;
using enum Constant;

// The rows of the step's spans, the longest first. The chunked kernels take the first, and the recurrent one the last.
std::vector<int64_t> span_rows(const graph::StepShape& shape) {
  std::vector<int64_t> rows(shape.spans.size());
  std::ranges::transform(shape.spans, rows.begin(), &graph::StepShape::Span::rows);
  std::ranges::sort(rows, std::greater());
  return rows;
}

Formula recurrent(const CostTerms& terms, const DeltaParams& params) {
  const std::vector<int64_t> rows = span_rows(terms.step.shape);
  const double jobs = 1.0 * params.span_count * params.value_heads;
  const auto turns = static_cast<double>(ceil_div(params.span_count * params.value_heads, terms.sms()));
  const auto longest = static_cast<double>(rows[rows.size() - params.span_count]);
  // The first state of each SM is loaded while the kernel before runs.
  const double early = terms.step.overlapped ? std::min<double>(jobs, terms.sms()) : 0;
  return {{terms.start(kDeltaOverlapped, kDeltaAlone)},
          {{terms.reading(kDeltaState, (2 * jobs - early) * kDeltaHeadFloats * sizeof(float))},
           {terms.cycles(kDeltaTurn, turns - 1), terms.cycles(kDeltaRow, turns * (longest - 1))}}};
}

Formula scan(const CostTerms& terms, const KernelLaunch& launch, const DeltaParams& params) {
  constexpr double kChunkFlops =
      2.0 * (kDeltaDim / 2.0) * kDeltaChunk * (3 * kDeltaDim + 2 * kDeltaChunk);  // of a block
  const std::vector<int64_t> rows = span_rows(terms.step.shape);
  double chunks = 0;  // of all blocks
  for (int span = 0; span < params.span_count; ++span)
    chunks += 1.0 * ceil_div(rows[span], kDeltaChunk) * launch.grid.x;
  const auto longest = static_cast<double>(ceil_div(rows.front(), kDeltaChunk));
  const double busiest = std::max(longest, chunks / terms.sms());
  return {{terms.cycles(kScanStart)}, {terms.tensor_limit(busiest * kChunkFlops), {terms.cycles(kScanChunk, busiest)}}};
}

}  // namespace

std::optional<Formula> delta_formula(const CostTerms& terms, const KernelLaunch& launch, const KernelWork& work) {
  if (launch.name == "delta_recurrent") return recurrent(terms, parameters_of<DeltaParams>(launch));
  if (launch.name == "delta_scan") return scan(terms, launch, parameters_of<DeltaParams>(launch));
  if (launch.name != "delta_prepare") return std::nullopt;
  return Formula{{terms.cycles(kPrepareStart)},
                 {{terms.reading(kOne, work.bytes)},
                  {terms.cycles(kPrepareBlock, static_cast<double>(ceil_div(blocks_of(launch), terms.sms())))}}};
}

}  // namespace ridge::perf
