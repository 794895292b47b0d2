#include <fmt/core.h>
#include <gmock/gmock.h>

#include <set>

#include "backends/conformance.h"
#include "backends/cuda/card.h"
#include "backends/cuda/kernels/clock_parameters.h"
#include "backends/cuda/kernels/row_parameters.h"
#include "configurations.h"
#include "gpu/resources.h"
#include "virtual_card.h"

namespace ridge::test {
namespace {

namespace cuda = backends::cuda;
using Names = std::set<std::string>;

constexpr std::string_view kDecoderCase = "transformer/Q5_0/fused";

Names embedded_kernels(const Target& target) {
  const auto device = checking_device(hardware::find_card(target.card));
  for (const cuda::KernelImage& image : cuda::kernel_images()) {
    if (image.target == target.number) device->load_module(image.module);
  }
  const std::vector<std::string> names = device->loaded_kernels();
  return {names.begin(), names.end()};
}

// No graph launches read_memory. Each word in turn is the only one set, and must reach the sink.
Names check_read_memory(const Target& target) {
  constexpr int kBlocks = 2, kWords = kBlocks * 16 * cuda::kRowThreads;
  auto owned = checking_device(hardware::find_card(target.card));
  vgpu::VirtualDevice& device = *owned;
  cuda::Card card(std::move(owned), {});
  const gpu::Buffer data = gpu::make_zeroed_buffer(device, sizeof(uint32_t) * kWords);
  const gpu::Buffer sink = gpu::make_zeroed_buffer(device, sizeof(uint32_t));
  const cuda::KernelLaunch read = card.prepare("rows", "read_memory", cuda::grid_of(kBlocks), cuda::kRowThreads,
                                               cuda::ReadParams{data.get(), sink.get()});
  int missed = 0;
  for (uint32_t mark = 1; mark <= kWords; ++mark) {
    const gpu::Address word = data.get() + sizeof(uint32_t) * (mark - 1);
    uint32_t seen = 0;
    device.upload(word, &mark, sizeof mark);
    card.launch(read);
    device.download(&seen, sink.get(), sizeof seen);
    device.fill(word, 0, sizeof mark);
    device.synchronize(gpu::kDefaultTimeout);
    missed += seen == mark ? 0 : 1;
  }
  EXPECT_EQ(missed, 0) << "read_memory skips words, so it would overstate the card's read rate";
  const std::vector<std::string> names = device.launched_kernels();
  return {names.begin(), names.end()};
}

// Only a timeline launches stamp_time.
Names check_stamp_time(const Target& target) {
  cuda::Card card(checking_device(hardware::find_card(target.card)), {});
  gpu::Device& device = card.device();
  const gpu::Buffer buffer = gpu::make_buffer(device, sizeof(cuda::Stamp));
  cuda::Stamp stamp{.latest = UINT64_MAX, .before = 0};
  device.upload(buffer.get(), &stamp, sizeof stamp);
  card.launch(card.prepare("clock", "stamp_time", cuda::grid_of(1), 1, cuda::StampParams{buffer.get()}));
  device.download(&stamp, buffer.get(), sizeof stamp);
  device.synchronize(gpu::kDefaultTimeout);
  EXPECT_EQ(stamp.before, UINT64_MAX);
  EXPECT_NE(stamp.latest, UINT64_MAX);
  return {"stamp_time"};
}

// Returns the kernels that it launched.
Names check_configuration(const Target& target, const Configuration& configuration) {
  hardware::Card model = hardware::find_card(target.card);
  if (configuration.sm_count != 0) model.sm_count = configuration.sm_count;
  SCOPED_TRACE(fmt::format("on {} SMs with RIDGE_CUDA_TUNING={}", model.sm_count, configuration.settings));
  const VirtualCard card(model, configuration.settings);
  EXPECT_THAT(card.backend().description(), testing::HasSubstr(fmt::format("sm_{}", target.number)));
  for (const std::string& filter : configuration.cases) expect_conformance(card.backend(), filter);
  const std::vector<std::string> names = card.device().launched_kernels();
  return {names.begin(), names.end()};
}

class Kernels : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override {
    if (!has_kernels(GetParam().number)) GTEST_SKIP() << "this build has no kernels for sm_" << GetParam().number;
  }
};

TEST_P(Kernels, EveryOneAgreesWithTheReference) {
  const Target& target = GetParam();
  Names launched = check_read_memory(target);
  launched.merge(check_stamp_time(target));
  for (const Configuration& configuration : configurations())
    launched.merge(check_configuration(target, configuration));
  EXPECT_THAT(launched, testing::ContainerEq(embedded_kernels(target)))
      << "a kernel that no case launches needs a row in tests/cuda/configurations.h";
}

// With the plainer side in the reference's place, a case's worst error is 0 only if every bit agrees.
TEST_P(Kernels, ReplayAndDependentLaunchChangeNoBit) {
  namespace check = backends::check;
  const std::vector<check::Case> cases = check::all_cases(check::Size::kQuick);
  const auto decoder = std::ranges::find(cases, kDecoderCase, &check::Case::name);
  ASSERT_NE(decoder, cases.end());
  const hardware::Card& model = hardware::find_card(GetParam().card);
  const VirtualCard with(model), without(model, "replay=0,dependent-launch=0");
  const check::Result result = check::run_case(*decoder, with.backend(), without.backend());
  EXPECT_EQ(result.worst, 0) << result.failure;
}

INSTANTIATE_TEST_SUITE_P(Virtual, Kernels, testing::ValuesIn(targets()),
                         [](const auto& info) { return fmt::format("sm_{}", info.param.number); });

bool has_every_target() {
  return std::ranges::all_of(targets(), [](const Target& target) { return has_kernels(target.number); });
}

TEST(Levers, EachCanBeTurnedOff) {
  if (!has_every_target()) GTEST_SKIP() << "this build lacks a target";
  for (const backends::Lever& lever : cuda::all_levers()) {
    SCOPED_TRACE(lever.name);
    const VirtualCard card(hardware::find_card("h100-sxm"), fmt::format("{}=0", lever.name));
    expect_conformance(card.backend(), kDecoderCase);
  }
}

// Cards of one target differ in their limits, and the virtual GPU refuses a launch that exceeds them.
TEST(Cards, EachRunsADecoderAndTheWidestHead) {
  if (!has_every_target()) GTEST_SKIP() << "this build lacks a target";
  for (const hardware::Card& model : hardware::known_cards()) {
    const VirtualCard card(model);
    expect_conformance(card.backend(), kDecoderCase);
    expect_conformance(card.backend(), "/head-256/");
  }
}

TEST(KernelImages, EveryTargetHasAVirtualCard) {
  for (const cuda::KernelImage& image : cuda::kernel_images()) {
    EXPECT_THAT(targets(), testing::Contains(testing::Field(&Target::number, image.target))) << image.module.name;
  }
}

}  // namespace
}  // namespace ridge::test
