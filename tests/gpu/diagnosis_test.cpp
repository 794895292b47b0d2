// tests/cli/test_doctor.py runs the rest against stand-in drivers. These cases need another build or another user.
#include "gpu/diagnosis.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace ridge::gpu {
namespace {

using ::testing::HasSubstr;

TEST(Diagnosis, ABuildWithoutKernelsSaysHowToGetThem) {
  const Finding finding = diagnose_card({"NVIDIA T4", 75}, false, "this build has no CUDA kernels");
  EXPECT_EQ(finding.level, Finding::Level::kProblem);
  EXPECT_EQ(finding.code, "no-kernels");
  EXPECT_THAT(finding.remedy, HasSubstr("tools/setup.sh cuda"));
}

TEST(Diagnosis, KernelsWouldNotHelpAnOldCard) {
  EXPECT_EQ(diagnose_card({"Tesla V100", 70}, false, "this build has no CUDA kernels").code, "old-card");
}

TEST(Diagnosis, ADeviceFileThatCannotBeOpenedExplainsAMissingCard) {
  const DriverSurvey driver{.found = true, .cuda_version = 13000, .status = 100};
  EXPECT_EQ(diagnose_driver({.access_denied = true, .module_version = "580.65.06"}, driver).code, "permission");
  EXPECT_EQ(diagnose_driver({.module_version = "580.65.06"}, driver).code, "no-device");
}

}  // namespace
}  // namespace ridge::gpu
