#include "backends/cpu/instruction_sets.h"

#if defined(__x86_64__)
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include <algorithm>

#include "backends/cpu/kernels.h"
#include "base/ascii.h"
#include "base/error.h"

namespace ridge::backends::cpu {

// What CMakeLists.txt compiles: whole sets of kernels, and extensions of the AVX-512 ones.
#define RIDGE_WHOLE_SET(isa)     \
  namespace isa {                \
  extern const Kernels kKernels; \
  }
#define RIDGE_EXTENSION(isa)     \
  namespace isa {                \
  void extend(Kernels& kernels); \
  }
RIDGE_WHOLE_SET(portable)
RIDGE_WHOLE_SET(avx2)
RIDGE_WHOLE_SET(avx_vnni)
RIDGE_WHOLE_SET(avx512)
RIDGE_EXTENSION(avx512_bf16)
RIDGE_EXTENSION(amx)
RIDGE_WHOLE_SET(neon_dot)
RIDGE_WHOLE_SET(neon_i8mm)

namespace {

template <const Kernels& kWhole>
const Kernels& whole() {
  return kWhole;
}

#if defined(__x86_64__)

template <void (*kExtend)(Kernels&)>
const Kernels& extended() {
  static const Kernels kExtended = [] {
    Kernels kernels = avx512::kKernels;
    kExtend(kernels);
    return kernels;
  }();
  return kExtended;
}

struct Features {
  unsigned eax = 0;
  unsigned edx = 0;
};

// CPUID's leaf 7, for what not every compiler's __builtin_cpu_supports knows.
Features extended_features(unsigned subleaf) {
  Features features;
  unsigned unused = 0;
  __get_cpuid_count(7, subleaf, &features.eax, &unused, &unused, &features.edx);
  return features;
}

// These two also ask whether the system saves the registers. Every processor with AVX2 and FMA has F16C.
bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }

bool has_avx512() {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
         __builtin_cpu_supports("avx512vnni");
}

bool has_avx_vnni() { return has_avx2() && (extended_features(1).eax & bit_AVXVNNI) != 0; }
bool has_avx512_bf16() { return has_avx512() && (extended_features(1).eax & bit_AVX512BF16) != 0; }

// Linux lets a process use the tiles only once it has asked to.
bool has_amx() {
  constexpr unsigned kBf16TileAndInt8 = 1U << 22 | 1U << 24 | 1U << 25;
  constexpr long kTileData = 18;
  return has_avx512() && (extended_features(0).edx & kBf16TileAndInt8) == kBf16TileAndInt8 &&
         syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, kTileData) == 0;
}

#elif defined(__aarch64__)

bool has_neon_dot() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
bool has_neon_i8mm() { return has_neon_dot() && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0; }

#endif

constexpr InstructionSet kSets[] = {
    {"portable", true, [] { return true; }, whole<portable::kKernels>},
#if defined(__x86_64__)
    {"avx2", true, has_avx2, whole<avx2::kKernels>},
    {"avx-vnni", true, has_avx_vnni, whole<avx_vnni::kKernels>},
    {"avx512", true, has_avx512, whole<avx512::kKernels>},
    {"avx512-bf16", true, has_avx512_bf16, extended<avx512_bf16::extend>, false},
    {"amx", true, has_amx, extended<amx::extend>},
#elif defined(__aarch64__)
    {"neon-dot", false, has_neon_dot, whole<neon_dot::kKernels>},
    {"neon-i8mm", false, has_neon_i8mm, whole<neon_i8mm::kKernels>},
#endif
};

std::string list_of(std::span<const InstructionSet> sets, bool only_supported) {
  std::string list;
  for (const InstructionSet& set : sets) {
    if (!only_supported || set.supported()) list += fmt::format("{}{}", list.empty() ? "" : ", ", set.id);
  }
  return list;
}

}  // namespace

std::span<const InstructionSet> instruction_sets() { return kSets; }

const InstructionSet& choose_set(std::span<const InstructionSet> sets, const BackendOptions& options) {
  // A lever has the name of a set, and turns off that one and all that are wider. The first set is always there.
  const auto end = std::find_if(sets.begin() + 1, sets.end(),
                                [&](const InstructionSet& set) { return options.disabled.contains(set.id); });
  const std::string& name = options.instruction_set;
  if (name.empty()) {
    auto set = end - 1;
    while (!set->proven || !set->gains || !set->supported()) --set;
    return *set;
  }
  const auto set =
      std::ranges::find_if(sets, [&](const InstructionSet& each) { return equal_ignoring_case(each.id, name); });
  if (set == sets.end())
    throw UsageError("there is no instruction set '{}'; this build has {}", name, list_of(sets, false));
  if (set >= end) throw UsageError("--disable {} rules out --instruction-set {}", end->id, set->id);
  if (!set->supported()) {
    throw DeviceError("this processor or system lacks the instruction set {}; it has {}", set->id, list_of(sets, true));
  }
  return *set;
}

const Kernels& kernels_for(const BackendOptions& options) { return choose_set(kSets, options).kernels(); }

}  // namespace ridge::backends::cpu
