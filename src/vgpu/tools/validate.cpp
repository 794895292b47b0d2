#include "vgpu/tools/validate.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/half.h"
#include "base/median.h"
#include "gpu/resources.h"
#include "vgpu/tools/argument.h"
#include "vgpu/tools/toolkit.h"

namespace ridge::vgpu::tools {
namespace {

// `evict` reads one word of each sector of a zeroed buffer. Reading leaves no dirty lines for the next kernel to write
// back, as a fill would.
constexpr std::string_view kHelperPtx = R"(.version 7.0
.target sm_75
.address_size 64
.visible .entry nothing() { ret; }
.visible .entry evict(.param .u64 buffer)
{
  .reg .b32 %r<3>;
  .reg .b64 %a;
  .reg .pred %p;
  ld.param.u64 %a, [buffer];
  cvta.to.global.u64 %a, %a;
  mov.u32 %r0, %tid.x;
  mov.u32 %r1, %ctaid.x;
  mad.lo.u32 %r0, %r1, 256, %r0;
  mad.wide.u32 %a, %r0, 32, %a;
  ld.global.u32 %r2, [%a];
  setp.ne.u32 %p, %r2, 0;
  @%p st.global.u32 [%a], %r0;
  ret;
}
)";
constexpr uint32_t kEvictThreads = 256;
constexpr uint64_t kEvictBlockBytes = uint64_t{kEvictThreads} * 32;

// Times launches with cold caches.
class Stopwatch {
 public:
  explicit Stopwatch(gpu::Device& card)
      : card_(card),
        module_(card.load_module({.name = "the kernels of --validate", .ptx = kHelperPtx})),
        evict_(card.find_kernel(module_, "evict")),
        // A virtual GPU's caches start cold.
        blocks_(card.properties().is_virtual ? 1 : 4 * card.properties().l2_bytes / kEvictBlockBytes),
        zeros_(gpu::make_zeroed_buffer(card, blocks_ * kEvictBlockBytes)),
        start_(gpu::make_event(card)),
        stop_(gpu::make_event(card)) {}

  gpu::Launch empty_launch() { return {.kernel = card_.find_kernel(module_, "nothing")}; }

  double seconds(const gpu::Launch& launch) {
    const gpu::Address zeros = zeros_.get();
    // Several passes keep the card busy while the host queues the rest, so that the host's time is not measured.
    for (int pass = 0; pass < kEvictPasses; ++pass) {
      card_.launch({.kernel = evict_,
                    .grid = {blocks_},
                    .block = {kEvictThreads},
                    .parameters = std::as_bytes(std::span(&zeros, 1))});
    }
    card_.signal(start_.get());
    card_.launch(launch);
    card_.signal(stop_.get());
    card_.synchronize(gpu::kDefaultTimeout);
    return card_.seconds_between(start_.get(), stop_.get());
  }

 private:
  static constexpr int kEvictPasses = 4;

  gpu::Device& card_;
  gpu::Module module_;
  gpu::Kernel evict_;
  uint32_t blocks_;
  gpu::Buffer zeros_;
  gpu::OwnedEvent start_;
  gpu::OwnedEvent stop_;
};

// ptxas is preferred to the driver's compiler, which refuses the PTX of a toolkit newer than itself.
gpu::Kernel load_kernel(gpu::Device& card, const SimulatedLaunch& simulated) {
  std::string cubin;
  try {
    if (!card.properties().is_virtual) cubin = assemble(simulated.ptx, card.properties().compute_capability);
  } catch (const IoError&) {
    cubin.clear();
  }
  const gpu::Module module = card.load_module({simulated.kernel.name, simulated.ptx, std::as_bytes(std::span(cubin))});
  return card.find_kernel(module, simulated.kernel.signature.name);
}

double float_at(const std::byte* element, NumberType type) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, type.bytes);
  if (type.bytes == 8) return std::bit_cast<double>(bits);
  if (type.bytes == 4) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return type.kind == NumberType::Kind::kBfloat ? bf16_to_f32(bits) : f16_to_f32(bits);
}

// ptxas fuses products into sums, and atomics add in any order. A few last places for the short types, and what a sum
// of a million terms loses for the long ones.
double tolerance(NumberType type) {
  if (type.bytes == 2) return type.kind == NumberType::Kind::kBfloat ? 3e-2 : 4e-3;
  return type.bytes == 4 ? 1e-4 : 1e-12;
}

// A sum that cancels is judged against the values around it.
double typical_size(std::span<const std::byte> piece, NumberType type) {
  double total = 0;
  for (size_t at = 0; at < piece.size(); at += type.bytes) {
    if (const double value = float_at(&piece[at], type); std::isfinite(value)) total += std::abs(value);
  }
  return total * static_cast<double>(type.bytes) / static_cast<double>(piece.size());
}

void compare_piece(std::span<const std::byte> ours, std::span<const std::byte> theirs, NumberType type,
                   BufferComparison& comparison) {
  const bool is_float = type.is_float() && type.bytes >= 2 && type.bytes <= 8;
  const double typical = is_float ? typical_size(ours, type) : 0;
  const auto is_rounding = [&](size_t at) {
    const double a = float_at(&ours[at], type);
    const double b = float_at(&theirs[at], type);
    if (!std::isfinite(a) || !std::isfinite(b)) return std::isnan(a) && std::isnan(b);
    return std::abs(a - b) <= tolerance(type) * std::max(std::abs(a), typical);
  };
  for (size_t at = 0; at < ours.size(); at += type.bytes, ++comparison.elements) {
    if (std::memcmp(&ours[at], &theirs[at], type.bytes) == 0) continue;
    if (is_float && is_rounding(at)) {
      ++comparison.rounded;
    } else if (comparison.different++ == 0) {
      comparison.first_different = comparison.elements;
    }
  }
}

BufferComparison compare(gpu::Device& card, gpu::Address buffer, const SimulatedLaunch& simulated, size_t index) {
  BufferComparison comparison{.argument = index};
  const Argument& argument = simulated.arguments[index];
  for_each_piece(argument.layout(), [&](uint64_t offset, std::span<std::byte> ours) {
    std::vector<std::byte> theirs(ours.size());
    simulated.device.download(ours.data(), simulated.buffers[index] + offset, ours.size());
    simulated.device.synchronize(gpu::kDefaultTimeout);
    card.download(theirs.data(), buffer + offset, theirs.size());
    card.synchronize(gpu::kDefaultTimeout);
    compare_piece(ours, theirs, argument.element(), comparison);
  });
  return comparison;
}

}  // namespace

Validation validate(gpu::Device& card, const SimulatedLaunch& simulated) {
  Validation validation{.device = card.properties().name};
  Stopwatch stopwatch(card);
  const gpu::Launch empty = stopwatch.empty_launch();
  gpu::Launch launch = simulated.launch;
  launch.kernel = load_kernel(card, simulated);
  std::vector<double> times;
  std::vector<double> empty_times;
  // The first launch gives the outputs, and warms up.
  for (int i = 0; i <= Validation::kTimedLaunches; ++i) {
    const BoundArguments bound = bind_arguments(card, simulated.kernel, simulated.arguments);
    launch.parameters = bound.parameters;
    const double seconds = stopwatch.seconds(launch);
    const double empty_seconds = stopwatch.seconds(empty);
    for (size_t index = 0; index < bound.buffers.size(); ++index) {
      if (bound.buffers[index] == 0) continue;
      if (i == 0) validation.buffers.push_back(compare(card, bound.buffers[index], simulated, index));
      card.free(bound.buffers[index]);
    }
    if (i == 0) continue;
    times.push_back(seconds);
    empty_times.push_back(empty_seconds);
  }
  validation.seconds = median(times);
  validation.empty_seconds = median(empty_times);
  return validation;
}

}  // namespace ridge::vgpu::tools
