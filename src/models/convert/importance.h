#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "format/tensor.h"

namespace ridge::models {

// An importance matrix: how large the inputs of each column of each matrix were on some text. Names, and the order of
// columns, are a GGUF's.
struct Importance {
  struct Entry {
    std::vector<float> sums;    // of squares, [matrix of the stack][column]
    std::vector<float> counts;  // of the rows summed, for each matrix or for all
  };

  std::map<std::string, Entry> entries;
  std::vector<std::string> datasets;
  int chunks = 0;
  int chunk_tokens = 0;

  // The mean squares, [matrix of the stack][column], with ones for an expert that saw no row. Empty without an entry.
  // Throws InputError if the entry has another size than the tensor needs.
  std::vector<float> weights_for(const format::Tensor& tensor) const;
};

// Reads either of llama-imatrix's formats: GGUF, or the older one, usually named .dat.
Importance read_importance(const std::filesystem::path& path);

// Writes the older format if the name ends in .dat.
void write_importance(const Importance& importance, const std::filesystem::path& path);

}  // namespace ridge::models
