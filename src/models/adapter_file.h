#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "format/model_file.h"

namespace ridge::models {

// Adds scale * up * down to a matrix.
struct LowRank {
  format::Tensor down;  // a row for each rank
  format::Tensor up;    // a column for each rank
  float scale = 1;
};

// A LoRA adapter, under GGUF's names for the matrices that it changes. Rows and columns are in its source's order.
struct Adapter {
  format::Source source = format::Source::kGguf;
  // For token_embd.weight, `down` is a table: a row for each token.
  std::map<std::string, LowRank> updates;
  // Whole matrices in place of token_embd.weight and output.weight.
  std::map<std::string, format::Tensor> replacements;
  std::vector<std::shared_ptr<const void>> storage;
};

// Reads a GGUF, or a PEFT folder or one of its files, that is meant for `base`. Throws InputError that names whatever
// would change the result and is not handled.
Adapter read_adapter(const std::filesystem::path& path, const format::ModelFile& base);

Adapter read_peft_adapter(const std::filesystem::path& folder, const format::ModelFile& base);

}  // namespace ridge::models
