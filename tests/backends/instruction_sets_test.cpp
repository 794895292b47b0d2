#include "backends/cpu/instruction_sets.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "backends/check/trial.h"
#include "backends/conformance.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/panels.h"
#include "base/error.h"

namespace ridge::backends::cpu {

namespace avx_vnni_twin {
extern const Kernels kKernels;
}
namespace avx512_twin {
extern const Kernels kKernels;
}
namespace avx512_bf16_twin {
void extend(Kernels& kernels);
}
namespace amx_twin {
void extend(Kernels& kernels);
}

namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Kernels twin_with(void (*extend)(Kernels&)) {
  Kernels kernels = avx512_twin::kKernels;
  extend(kernels);
  return kernels;
}

// The largest code of a type meets activations that all round to +127 or to -127, and so does its smallest.
void expect_no_saturation(Backend& backend) {
  constexpr int kColumns = 512;
  constexpr int kTokens = 19;
  check::Random random("extremes");
  check::Weights weights(random);
  const auto reference = make_reference_backend();
  std::vector<float> x(kTokens * kColumns);
  for (size_t i = 0; i < x.size(); ++i) x[i] = i / kColumns % 2 == 0 ? 127 * 512.0F : -127 * 512.0F;
  for (const quant::TypeInfo& info : quant::all_types()) {
    if (quant::is_float(info.type) || info.type == quant::Type::kIQ1_M) continue;  // whose scale has no field
    format::Tensor matrix = *weights.random(info.type, kColumns, 4, 1);
    // Each row's blocks are one byte repeated, but for the scales that the file's floats hold.
    std::vector<std::byte> bytes(matrix.data, matrix.data + matrix.bytes());
    const NarrowFields kept = kernels_for({}).for_type(info.type).narrow;
    for (int64_t at = 0; at < matrix.bytes(); ++at) {
      constexpr uint8_t kFills[] = {0x00, 0xff, 0x80, 0x7f};
      const int64_t within = at % info.block_bytes - kept.offset;
      if (within < 0 || within >= int64_t{kept.count} * kept.bytes)
        bytes[at] = std::byte{kFills[at / matrix.row_bytes()]};
    }

    matrix.data = bytes.data();
    graph::Graph graph;
    const graph::ValueId input = check::append(graph, graph::Receive{}, {}, {kColumns});
    graph.carry = check::append(graph, graph::Linear{{{&matrix}}}, {input}, {4});
    const std::vector<float> weight_values = matrix.to_floats();
    for (const int tokens : {1, kTokens}) {
      const Step step = check::row_step(tokens, {x.begin(), x.begin() + tokens * kColumns});
      const std::vector<float> exact = check::run_once(*reference, graph, step).carry;
      const std::vector<float> found = check::run_once(backend, graph, step).carry;
      const float largest = std::abs(std::ranges::max(weight_values, {}, [](float w) { return std::abs(w); }));
      EXPECT_THAT(found, testing::Pointwise(testing::FloatNear(1e-5F * largest * x[0] * kColumns), exact)) << info.name;
    }
  }
}

void expect_right(const Kernels& kernels, std::initializer_list<std::string_view> filters = {""}) {
  const auto backend = make_cpu_backend({}, kernels);
  for (const std::string_view filter : filters) test::expect_conformance(*backend, filter);
  expect_no_saturation(*backend);
}

TEST(InstructionSets, ThoseOfThisProcessorAgreeWithTheReference) {
  for (const InstructionSet& set : instruction_sets()) {
    if (set.supported()) expect_right(set.kernels());
  }
}

TEST(InstructionSets, EmulatedAvx512AgreesWithTheReference) { expect_right(avx512_twin::kKernels); }

#if defined(__x86_64__)
TEST(InstructionSets, EmulatedAvxVnniAgreesWithTheReference) {
  if (!instruction_sets()[1].supported()) GTEST_SKIP() << "the emulation needs AVX2";
  expect_right(avx_vnni_twin::kKernels, {"linear/", "experts/"});
}
#endif

TEST(InstructionSets, EmulatedAvx512Bf16AgreesWithTheReference) {
  expect_right(twin_with(avx512_bf16_twin::extend), {"BF16"});
}

TEST(InstructionSets, EmulatedAmxAgreesWithTheReference) {
  expect_right(twin_with(amx_twin::extend), {"linear/", "experts/", "BF16"});
}

// Steps of 19 and 35 tokens fill tiles and leave some over.
TEST(InstructionSets, ExtensionsGiveATokenTheSameBitsInAnyBatch) {
  constexpr int kColumns = 768;
  constexpr int kRows = 37;
  constexpr int kTokens = 35;
  check::Random random("batches");
  check::Weights weights(random);
  const std::vector<float> x = random.normals(kTokens * kColumns);
  for (const Kernels& kernels : {twin_with(avx512_bf16_twin::extend), twin_with(amx_twin::extend)}) {
    const auto backend = make_cpu_backend({}, kernels);
    for (const quant::Type type : {quant::Type::kBF16, quant::Type::kQ4_K, quant::Type::kQ6_K}) {
      graph::Graph graph;
      const graph::ValueId input = check::append(graph, graph::Receive{}, {}, {kColumns});
      graph.carry = check::append(graph, graph::Linear{{{weights.random(type, kColumns, kRows, 1)}}}, {input}, {kRows});
      const auto first_rows = [&](int tokens) {
        return check::run_once(*backend, graph, check::row_step(tokens, {x.begin(), x.begin() + tokens * kColumns}))
            .carry;
      };
      const std::vector<float> all = first_rows(kTokens);
      for (const int tokens : {1, 19}) {
        EXPECT_EQ(first_rows(tokens), std::vector(all.begin(), all.begin() + tokens * kRows)) << kernels.name;
      }
    }
  }
}

TEST(InstructionSets, RoundingToBf16TakesTheNearestOrTheEven) {
  std::vector<float> x = {1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x1.02p-8F, -3.4e38F, std::bit_cast<float>(0x7f800001U)};
  x.resize(32);
  std::vector<uint16_t> out(64);
  twin_with(amx_twin::extend).round_to_bf16(x.data(), 32, out.data());
  EXPECT_THAT(std::vector(out.begin() + 32, out.begin() + 35),
              testing::ElementsAre(0x3b80, 0xbb80, 0xbb7e));  // the remainders
  out.resize(6);
  EXPECT_THAT(out, testing::ElementsAre(0x3f80, 0x3f82, 0x3f81, 0xff80, 0x7fc0, 0));
}

TEST(InstructionSets, TheDefaultIsTheWidestThatHasRunOnHardwareAndThatTheLeversAllow) {
  std::vector<InstructionSet> sets(instruction_sets().begin(), instruction_sets().end());
  for (InstructionSet& set : sets) set.supported = [] { return true; };
#if defined(__x86_64__)
  EXPECT_EQ(choose_set(sets, {}).id, "amx");
  EXPECT_EQ(choose_set(sets, {.disabled = {"amx"}}).id, "avx512");
  EXPECT_EQ(choose_set(sets, {.disabled = {"avx512"}}).id, "avx-vnni");
  EXPECT_EQ(choose_set(sets, {.disabled = {"avx2"}}).id, "portable");
  EXPECT_EQ(choose_set(sets, {.instruction_set = "avx512-bf16"}).id, "avx512-bf16");
  EXPECT_THAT([&] { choose_set(sets, {.disabled = {"avx512"}, .instruction_set = "amx"}); },
              ThrowsMessage<UsageError>(HasSubstr("--disable avx512 rules out")));
#else
  EXPECT_EQ(choose_set(sets, {}).id, "portable");
#endif
}

// A card that streams weights from the host's panels relies on this.
TEST(InstructionSets, PanelsOfPairsRepeatAfterTheirBlock) {
  check::Random random("pairs");
  check::Weights weights(random);
  const graph::Weight matrix = weights.random(quant::Type::kBF16, 64, 32, 1);
  const PanelLayout layout(*matrix, twin_with(amx_twin::extend));
  std::vector<std::byte> panel(layout.panel_bytes());
  layout.pack(0, panel.data());
  const int64_t block = layout.block_bytes();
  for (int64_t row = 0; row < 32; ++row) {
    for (int64_t at = 0; at < matrix->row_bytes(); ++at) {
      ASSERT_EQ(panel[(at / block * 32 + row) * block + at % block], matrix->row(row)[at]);
    }
  }
}

TEST(InstructionSets, ANameChoosesOneOrIsRefusedWithTheCause) {
  EXPECT_EQ(make_cpu_backend({.threads = 1, .instruction_set = "Portable"})->description(), "cpu (portable, 1 thread)");
  EXPECT_THAT([] { kernels_for({.instruction_set = "mmx"}); }, ThrowsMessage<UsageError>(HasSubstr("has portable")));
  for (const InstructionSet& set : instruction_sets()) {
    const BackendOptions options{.instruction_set = std::string(set.id)};
    if (set.supported()) {
      EXPECT_EQ(&kernels_for(options), &set.kernels());
    } else {
      EXPECT_THAT([&] { kernels_for(options); }, ThrowsMessage<DeviceError>(HasSubstr("lacks")));
    }
  }
}

}  // namespace
}  // namespace ridge::backends::cpu
