#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "models/model.h"

namespace ridge::perf {

// A model to predict for. It has shapes and types, and no weights.
struct Subject {
  std::string name;
  models::Model model;
  int64_t parameters = 0;
  uint64_t weight_bytes = 0;
  // Only a size was given. It is exact, and `model` is a typical one of about that size.
  bool is_bare = false;
  std::vector<std::string> notes;  // what was assumed of it

  // Whether most of the weights are floats.
  bool floats() const;
  void set_cache_type(graph::CacheType type);
};

// Reads none of the file's weights. `quant`, unless empty, names the mix that the model would be quantized to.
Subject file_subject(std::string name, const format::ModelFile& file, std::string_view quant);

// `quant` is a mix, or int8 or int4 for exactly 8 or 4 bits. Either size may be absent, and then follows from the
// other. Throws UsageError for an unknown type, or a size that no model could have.
Subject bare_subject(std::optional<double> parameters, std::optional<double> weight_bytes, std::string_view quant);

}  // namespace ridge::perf
