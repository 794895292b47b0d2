#include "models/config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/error.h"

namespace ridge::models {
namespace {

// Each would change the result if it were neither 0 nor the value here.
constexpr std::array<std::pair<std::string_view, double>, 9> kUnsupportedKeys = {{
    {"attn_logit_softcapping", 0},
    {"final_logit_sigmoid_capping", 0},
    {"logit_scale", 1},
    {"embedding_scale", 1},
    {"residual_scale", 1},
    {"attention.clamp_kqv", 0},
    {"attention.max_alibi_bias", 0},
    {"rope.scaling.alpha", 1},
    {"rope.scaling.yarn_ext_factor", 1},
}};

int checked(const std::string& key, int64_t value, int least, int most) {
  if (value < least || value > most) throw InputError("{} is {}, and must be {} to {}", key, value, least, most);
  return static_cast<int>(value);
}

void check_entries(const std::string& key, size_t entries, int layers) {
  if (std::cmp_not_equal(entries, layers)) throw InputError("{} has {} entries for {} layers", key, entries, layers);
}

void refuse_unsupported(const Keys& keys, const Conventions& conventions) {
  for (const auto& [key, neutral] : kUnsupportedKeys) {
    const double value = keys.metadata().find_number(keys.full(key)).value_or(0);
    if (value != 0 && value != neutral) throw InputError("{} is {}, which is not supported", keys.full(key), value);
  }
  if (keys.metadata().has("prism.hadamard.version")) {
    throw InputError("prism.hadamard.version is set: weights with a Hadamard transform are not supported");
  }
  if (keys.flag("attention.causal", conventions.causal) != conventions.causal) {
    throw InputError("{} is {}: only {} attention is supported in this architecture", keys.full("attention.causal"),
                     !conventions.causal, conventions.causal ? "causal" : "bidirectional");
  }
}

int read_head_dim(const Keys& keys, const std::string& suffix, int fallback, const Conventions& conventions) {
  const int head_dim = keys.count("attention.key_length" + suffix, fallback, 1, kMaxHeadDim);
  const std::string value_key = "attention.value_length" + suffix;
  if (const int value_dim = keys.count(value_key, head_dim); value_dim != head_dim && !conventions.latent) {
    throw InputError("{} is {} and keys have {} values: heads of two sizes are not supported", keys.full(value_key),
                     value_dim, head_dim);
  }
  return head_dim;
}

std::vector<LayerShape> read_shapes(const Keys& keys, const Config& config, const Conventions& conventions) {
  const int stored = config.stored_layers;
  const std::vector<int> kv_heads = keys.counts("attention.head_count_kv", stored, config.heads, config.heads);
  const std::vector<int> ffn_widths = keys.counts("feed_forward_length", stored, 0, kMaxWidth);
  const int head_dim = read_head_dim(keys, "", config.width / config.heads, conventions);
  const int local_head_dim = read_head_dim(keys, "_swa", head_dim, conventions);
  const int window = keys.count("attention.sliding_window", 0, 0);
  const std::vector<bool> slides = keys.pattern("attention.sliding_window_pattern", stored, conventions.window_period);
  std::vector<LayerShape> shapes;
  for (int layer = 0; layer < config.layers; ++layer) {
    const bool local = window != 0 && slides[layer];
    shapes.push_back({kv_heads[layer], local ? local_head_dim : head_dim, ffn_widths[layer], local ? window : 0});
  }
  return shapes;
}

}  // namespace

std::string Keys::full(std::string_view key) const { return fmt::format("{}.{}", architecture_, key); }

int Keys::count(std::string_view key, std::optional<int> fallback, int least, int most) const {
  return checked(full(key), fallback && !has(key) ? *fallback : metadata_.integer(full(key)), least, most);
}

double Keys::positive(std::string_view key, std::optional<double> fallback) const {
  const double value = fallback && !has(key) ? *fallback : metadata_.number(full(key));
  if (!std::isfinite(value) || value <= 0) throw InputError("{} is {}, and must be above 0", full(key), value);
  return value;
}

double Keys::positive_if_set(std::string_view key, double fallback) const {
  return metadata_.find_number(full(key)).value_or(0) != 0 ? positive(key) : fallback;
}

std::vector<int> Keys::counts(std::string_view key, int layers, int fallback, int most) const {
  const format::Value* value = metadata_.find(full(key));
  std::vector<int> result(layers, fallback);
  if (value == nullptr) return result;
  if (value->array) check_entries(full(key), value->count, layers);
  const std::vector<int64_t> listed = metadata_.integers(full(key));
  for (int layer = 0; layer < layers; ++layer) {
    result[layer] = checked(full(key), listed[value->array ? layer : 0], value->array ? 0 : 1, most);
  }
  return result;
}

std::vector<bool> Keys::pattern(std::string_view key, int layers, int period) const {
  const format::Value* value = metadata_.find(full(key));
  if (value != nullptr && value->type == format::ValueType::kBool) {
    check_entries(full(key), value->count, layers);
    return metadata_.bools(full(key));
  }
  if (value != nullptr && value->array) {
    const std::vector<int> flags = counts(key, layers, 0, 1);
    return {flags.begin(), flags.end()};
  }
  period = count(key, period, 0);
  std::vector<bool> result(layers, true);
  for (int64_t layer = period - 1; period != 0 && layer < layers; layer += period) result[layer] = false;
  return result;
}

Config read_config(const Keys& keys, const Conventions& conventions) {
  refuse_unsupported(keys, conventions);
  Config config;
  config.stored_layers = keys.count("block_count", {}, 1, kMaxLayers);
  config.layers = config.stored_layers - keys.count("nextn_predict_layers", 0, 0, config.stored_layers - 1);
  config.width = keys.count("embedding_length", {}, 1, kMaxWidth);
  config.heads = keys.count("attention.head_count", {}, 1, kMaxHeads);
  config.shapes = read_shapes(keys, config, conventions);
  config.trained_context = keys.count("context_length");
  config.norm_epsilon = static_cast<float>(
      keys.positive(conventions.layer_norm ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon"));
  return config;
}

}  // namespace ridge::models
