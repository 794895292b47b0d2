#pragma once

#include <string>

#include "gpu/survey.h"

// Why a GPU cannot be used, and what to do about it.
namespace ridge::gpu {

struct Finding {
  enum class Level { kOk, kNote, kProblem };

  Level level = Level::kOk;
  std::string code;  // for scripts; docs/install.md lists them
  std::string summary;
  std::string remedy;
};

// The cards are worth trying only if this is kOk. A machine without any card gets a note, not a problem.
Finding diagnose_driver(const HostSurvey& host, const DriverSurvey& driver);

// `failure` is the error of running a kernel on the card, or empty if one ran.
Finding diagnose_card(const DriverCard& card, bool build_has_kernels, const std::string& failure);

// "13.0" for 13000.
std::string cuda_version_text(int version);
// "7.5" for 75.
std::string capability_text(int capability);

}  // namespace ridge::gpu
