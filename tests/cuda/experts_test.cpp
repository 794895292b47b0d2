#include <gmock/gmock.h>

#include "backends/conformance.h"
#include "virtual_card.h"

namespace ridge::test {
namespace {

using testing::Contains;
using testing::Not;

std::vector<std::string> kernels_of_case(std::string_view filter, const std::string& settings) {
  const VirtualCard card(hardware::find_card("h100-sxm"), settings);
  expect_conformance(card.backend(), filter);
  return card.device().launched_kernels();
}

// Alone, the expert's score takes the kernel `combine`.
TEST(Experts, ASharedOneRunsInTheKernelsOfTheRoutedOnes) {
  if (!has_kernels(90)) GTEST_SKIP() << "this build has no kernels for sm_90";
  EXPECT_THAT(kernels_of_case("/scored-shared/rows-1/", ""), Not(Contains("combine")));
  EXPECT_THAT(kernels_of_case("/scored-shared/rows-1/", "shared-expert=0"), Contains("combine"));
}

TEST(Experts, OneTokenOfAnyTypeTakesNoGroupedMatmul) {
  if (!has_kernels(90)) GTEST_SKIP() << "this build has no kernels for sm_90";
  EXPECT_THAT(kernels_of_case("/fused/rows-1/256x256/", ""), Not(Contains("route")));
}

}  // namespace
}  // namespace ridge::test
