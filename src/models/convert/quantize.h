#pragma once

#include <filesystem>
#include <vector>

#include "base/progress.h"
#include "base/thread_pool.h"
#include "format/model_file.h"
#include "models/convert/importance.h"
#include "models/convert/mix.h"

namespace ridge::models {

// Writes a float model, from either source, as one GGUF. The bytes do not depend on the thread count, and memory
// use does not depend on the model's size. On any failure or interruption `output` stays as it was.
// An importance matrix, if given, weights the errors that the encoders minimise.
void quantize(const format::ModelFile& model, const std::filesystem::path& output, const Mix& mix, ThreadPool& pool,
              const Progress& progress = {}, const Importance* importance = nullptr);

// Every file that quantize() may read for this model, the tokenizer's included.
std::vector<std::filesystem::path> input_files(const format::ModelFile& model);

}  // namespace ridge::models
