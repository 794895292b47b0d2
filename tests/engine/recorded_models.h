#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "engine/runtime.h"
#include "support/files.h"

namespace ridge::test {

// The devices besides `reference` that models are checked on. RIDGE_TEST_DEVICES=cuda,virtual:t4 replaces them.
std::vector<std::string> fast_devices();

using Rows = std::vector<std::vector<float>>;

inline uint64_t seeded_bits(uint64_t index, uint64_t seed) {
  const uint64_t x = (index + (seed << 32)) * 0x9e3779b97f4a7c15;
  return (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
}

// One of 64 values from -1 to just below 1.
inline float seeded_unit(uint64_t index, uint64_t seed) {
  return static_cast<float>(seeded_bits(index, seed) >> 58) / 32 - 1;
}

// A file of tests/fixtures/models.
nlohmann::json read_record(const std::string& name);

// A tiny random model that tools/oracles/record_models.py or record_architectures.py ran in transformers.
struct RecordedModel {
  explicit RecordedModel(const std::string& name, quant::Type type = quant::Type::kF32);

  // The same model laid out as llama.cpp's converter does. `change` may alter it first.
  format::ModelFile as_gguf(const std::function<void(format::ModelFile::Contents&)>& change = {}) const;
  format::ModelFile as_folder() const { return format::ModelFile::open(folder.path()); }

  TempDir folder;
  std::vector<engine::Token> tokens;
  std::vector<int> rows;
  Rows logprobs;  // of those rows
};

// Replaces a tensor by what `change` makes of its values, as f32.
void change_tensor(format::ModelFile::Contents& contents, const std::string& name,
                   const std::function<void(std::vector<float>&)>& change);

// The logits of the recorded rows. The last tokens go in one at a time, as in decoding.
Rows recorded_rows(const RecordedModel& recorded, const format::ModelFile& file, engine::LoadOptions options);

double mean_kl(const Rows& expected, const Rows& actual);
double largest_logprob_error(const Rows& expected, const Rows& actual);

}  // namespace ridge::test
