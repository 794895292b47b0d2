#pragma once

#include <optional>

#include "perf/kernel_work.h"
#include "perf/predict/gpu_costs.h"

// What the formulas of every family of kernels are made of.
namespace ridge::perf {

inline int64_t blocks_of(const backends::cuda::KernelLaunch& launch) {
  return int64_t{launch.grid.x} * launch.grid.y * launch.grid.z;
}

struct CostTerms {
  const PlannedStep& step;

  int sms() const { return step.card.sm_count; }
  Term cycles(Constant constant, double count = 1) const { return {constant, count / step.card.figures.clock_hz}; }
  Term start(Constant overlapped, Constant alone) const { return cycles(step.overlapped ? overlapped : alone); }
  Term reading(Constant constant, double bytes) const { return {constant, bytes / step.card.figures.read_bytes_per_s}; }

  // The SM with the most blocks cannot beat its tensor cores.
  Terms tensor_limit(double flops_of_one_sm, hardware::NumberType type = hardware::NumberType::kF16) const {
    return {{Constant::kOne, flops_of_one_sm * sms() / step.card.figures.peak_flops_per_s[type]}};
  }
};

// Each gives nothing for a kernel of another family.
std::optional<Formula> delta_formula(const CostTerms& terms, const backends::cuda::KernelLaunch& launch,
                                     const KernelWork& work);
std::optional<Formula> expert_formula(const CostTerms& terms, const backends::cuda::KernelLaunch& launch,
                                      const KernelWork& work);

}  // namespace ridge::perf
