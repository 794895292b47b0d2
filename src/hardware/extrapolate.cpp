#include "hardware/extrapolate.h"

#include <algorithm>
#include <cmath>

namespace ridge::hardware {
namespace {

HostLink scale_link(const HostLink& link, double factor) {
  const double upload = link.pinned_upload * factor;
  const double download = link.pinned_download * factor;
  // The host's own copy bounds pageable memory, unless the link is slower still.
  return {upload, download, std::min(link.pageable_upload, upload), std::min(link.pageable_download, download)};
}

}  // namespace

int flops_per_sm_cycle(const Card& card, NumberType type) {
  const int capability = card.compute_capability;
  const bool datacenter = capability == 80 || (capability >= 90 && capability < 110);
  const int f16 = tensor_flops_per_sm_cycle(capability, card.name.find("GeForce") != std::string::npos);
  switch (type) {
    case NumberType::kF64:
      if (!datacenter) return 4;
      return capability == 80 ? 64 : 128;
    case NumberType::kF32:
      return capability <= 80 ? 128 : 256;
    case NumberType::kTf32:
      return capability >= 80 ? f16 / 2 : 0;
    case NumberType::kF16:
      return f16;
    case NumberType::kBf16:
      return capability >= 80 ? f16 : 0;
    case NumberType::kFp8:
      return capability >= 89 ? 2 * f16 : 0;
    case NumberType::kInt8:
      return 2 * tensor_flops_per_sm_cycle(capability);
    case NumberType::kDp4a:
      return 512;
  }
  return 0;
}

double formula_flops_per_s(const Card& card, NumberType type, double clock_hz) {
  return clock_hz * card.sm_count * flops_per_sm_cycle(card, type);
}

int pcie_generation(int compute_capability) {
  if (compute_capability < 80) return 3;
  return compute_capability < 90 ? 4 : 5;
}

Figures extrapolate(const Card& card, const Card& measured) {
  const Figures& known = measured.figures;
  const double memory = card.memory_bytes_per_s / measured.memory_bytes_per_s;
  const double clock = card.clock_hz / measured.clock_hz;
  const double cores = clock * card.sm_count / measured.sm_count;
  const auto rate_ratio = [&](NumberType type) {
    return formula_flops_per_s(card, type, card.clock_hz) / formula_flops_per_s(measured, type, measured.clock_hz);
  };

  Figures figures = known;
  figures.read_bytes_per_s *= memory;
  figures.write_bytes_per_s *= memory;
  figures.copy_bytes_per_s *= memory;
  figures.l2_bytes_per_s = std::max(known.l2_bytes_per_s * cores, figures.read_bytes_per_s);
  figures.shared_bytes_per_s *= cores;
  for (const NumberType type : kNumberTypes) figures.peak_flops_per_s[type] *= rate_ratio(type);
  figures.matmul_flops_per_s *= rate_ratio(NumberType::kF16);
  figures.clock_hz *= clock;
  figures.tensor_clock_hz *= clock;
  if (card.compute_capability < 90) figures.overhead_s.dependent = known.overhead_s.graph_kernel;
  const int generations = pcie_generation(card.compute_capability) - pcie_generation(measured.compute_capability);
  figures.host_link = scale_link(known.host_link, std::exp2(generations));
  return figures;
}

}  // namespace ridge::hardware
