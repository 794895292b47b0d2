#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/model_file.h"

namespace ridge::models {

// Far above any real model, and low enough that products of them fit an int.
inline constexpr int kMaxLayers = 4096;
inline constexpr int kMaxHeads = 4096;
inline constexpr int kMaxHeadDim = 4096;
inline constexpr int kMaxExperts = 4096;
inline constexpr int kMaxWidth = 1 << 20;

// What an architecture implies where its files are silent.
struct Conventions {
  int window_period = 0;       // every so many layers, one attends to everything; 0 if all have the window
  double local_rope_base = 0;  // if not 0, layers with a window have their own rotation, which is never scaled
  bool yarn_rounds = true;     // whether YaRN's blend starts and ends at whole pairs
  bool layer_norm = false;     // rather than RMS norm
  bool causal = true;
  bool latent = false;  // whether keys and values may have different sizes
};

struct LayerShape {
  int kv_heads = 0;
  int head_dim = 0;
  int ffn_width = 0;  // 0 in a model that has only experts
  int window = 0;     // 0 attends to everything
};

// The sizes and constants that all architectures have, each checked to be in range.
struct Config {
  int layers = 0;
  int stored_layers = 0;  // with those that predict further tokens, which are not run
  int width = 0;
  int heads = 0;
  int trained_context = 0;
  float norm_epsilon = 0;
  std::vector<LayerShape> shapes;  // for each layer
};

// A model's metadata, under the prefix of its architecture. Each getter throws InputError for a value out of range.
class Keys {
 public:
  explicit Keys(const format::ModelFile& file) : metadata_(file.metadata()), architecture_(file.architecture()) {}

  const format::Metadata& metadata() const { return metadata_; }
  std::string full(std::string_view key) const;
  bool has(std::string_view key) const { return metadata_.has(full(key)); }

  // A key without a fallback must be present.
  int count(std::string_view key, std::optional<int> fallback = {}, int least = 1, int most = 1 << 30) const;
  double positive(std::string_view key, std::optional<double> fallback = {}) const;
  // Files write 0 for "not set": that gives the fallback, as does an absent key.
  double positive_if_set(std::string_view key, double fallback) const;
  bool flag(std::string_view key, bool fallback) const { return metadata_.find_bool(full(key)).value_or(fallback); }

  // One value for each layer, from a list or from a single value that serves all. Each is 0 to `most`.
  std::vector<int> counts(std::string_view key, int layers, int fallback, int most) const;
  // One flag for each layer, from a list. Without one, all are true but every `period`th; a single number is a period.
  std::vector<bool> pattern(std::string_view key, int layers, int period) const;

 private:
  const format::Metadata& metadata_;
  std::string_view architecture_;
};

Config read_config(const Keys& keys, const Conventions& conventions);

}  // namespace ridge::models
