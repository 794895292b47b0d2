#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "format/model_file.h"

namespace ridge::models {

// A recipe that gives each tensor a type. Names, ids and choices are llama.cpp's, so that files compare like for like.
struct Mix {
  std::string_view name;
  uint32_t file_type;  // general.file_type
  quant::Type base;
  bool mixed = false;             // whether an ordinary model's layers get other types than `base` too
  bool needs_importance = false;  // whether the model is of little use without an importance matrix
};

std::span<const Mix> all_mixes();

// "F32, F16, ..."
std::string mix_names();

// In any letter case; Q3_K, Q4_K and Q5_K mean their _M mixes. Throws UsageError.
const Mix& find_mix(std::string_view name);

// The mix that the model says it has, or null.
const Mix* declared_mix(const format::ModelFile& model);

// The type that one of the model's tensors gets. A few choices depend on whether there is an importance matrix.
quant::Type choose_type(const Mix& mix, const format::ModelFile& model, const format::Tensor& tensor,
                        bool with_importance = false);

}  // namespace ridge::models
