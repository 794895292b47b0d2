#include "backends/check/check.h"

#include <exception>
#include <limits>

#include "backends/check/cases.h"
#include "backends/check/trial.h"

namespace ridge::backends::check {

std::vector<Case> all_cases(Size size) {
  std::vector<Case> cases;
  add_row_cases(cases);
  add_small_cases(cases);
  add_linear_cases(cases, size);
  add_experts_cases(cases, size);
  add_attention_cases(cases, size);
  add_attention_variant_cases(cases, size);
  add_delta_cases(cases, size);
  add_sample_cases(cases, size);
  add_transformer_cases(cases);
  add_overlap_cases(cases, size);
  add_offload_cases(cases, size);
  return cases;
}

Result run_case(const Case& test, Backend& tested, Backend& reference) {
  try {
    Trial trial(test.name, tested, reference);
    test.run(trial);
    return trial.result();
  } catch (const std::exception& error) {
    return {test.name, std::numeric_limits<double>::infinity(), std::string("threw: ") + error.what()};
  }
}

}  // namespace ridge::backends::check
