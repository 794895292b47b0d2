#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <string_view>

#include "backends/check/check.h"
#include "backends/reference/reference_backend.h"

namespace ridge::test {

// Runs the quick cases whose names hold `filter`.
inline void expect_conformance(backends::Backend& backend, std::string_view filter = "") {
  const auto reference = backends::make_reference_backend();
  int count = 0;
  for (const backends::check::Case& test : backends::check::all_cases(backends::check::Size::kQuick)) {
    if (test.name.find(filter) == std::string::npos) continue;
    const backends::check::Result result = backends::check::run_case(test, backend, *reference);
    EXPECT_TRUE(result.passed()) << test.name << " on " << backend.description() << ": " << result.failure;
    ++count;
  }
  EXPECT_GT(count, 0) << "no case is named " << filter;
}

// With `baseline` in the reference's place, an error of 0 means the same bits.
inline void expect_same_bits(backends::Backend& backend, backends::Backend& baseline,
                             std::initializer_list<std::string_view> filters = {"transformer/", "attention/depth",
                                                                                "attention/ragged", "/parts/", "x2051",
                                                                                "experts/", "delta/"}) {
  int count = 0;
  for (const backends::check::Case& test : backends::check::all_cases(backends::check::Size::kQuick)) {
    const auto named = [&](std::string_view part) { return test.name.find(part) != std::string::npos; };
    if (std::ranges::none_of(filters, named)) continue;
    EXPECT_EQ(backends::check::run_case(test, backend, baseline).worst, 0) << test.name;
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace ridge::test
