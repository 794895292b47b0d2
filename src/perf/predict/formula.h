#pragma once

#include <string_view>
#include <vector>

namespace ridge::perf {

enum class Constant {
  kOne,  // for what the hardware's rates alone fix
#define RIDGE_CONSTANT(name, value) name,
#include "perf/predict/constants.inc"
#undef RIDGE_CONSTANT
};

std::string_view constant_name(Constant constant);

// So many seconds for each unit of the constant.
struct Term {
  Constant constant;
  double seconds = 0;
};

using Terms = std::vector<Term>;

// A kernel's time. The resources work at once, so the slowest sets it, and others that come near add a little: they
// combine as the cube root of the sum of their cubes. The fit needs to know no more of the model than this.
struct Formula {
  Terms serial;
  std::vector<Terms> resources;
  bool fitted = true;  // or else no measurement of this kernel went into the constants

  double seconds() const;
};

}  // namespace ridge::perf
