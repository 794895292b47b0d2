#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "format/hugging_face/translation.h"

namespace ridge::format {
namespace {

double yarn_magnitude(double factor, double weight = 1) { return 1 + 0.1 * weight * std::log(std::max(factor, 1.0)); }

class RopeTranslator {
 public:
  RopeTranslator(const Translation& t, const JsonObject& rope, const RopeStyle& style)
      : t_(t), rope_(rope), style_(style) {}

  void translate(uint32_t head_size) {
    pairs_ = rotated_columns(head_size) / 2;
    t_.set_count("rope.dimension_count", 2 * pairs_);
    const double base = holder("rope_theta").positive_number("rope_theta");
    t_.set_number("rope.freq_base", base);
    const std::string_view type_key = rope_.has("rope_type") ? "rope_type" : "type";
    const std::string type = rope_.string(type_key).value_or("default");
    // Early Phi-3 configs have two other names for it.
    if (style_.long_rope && (type == "longrope" || type == "su" || type == "yarn")) return translate_long_rope();
    if (type == "llama3") return translate_llama3(base);
    if (type == "yarn") return translate_yarn();
    if (type != "default" && type != "linear") rope_.refuse(type_key, "and Ridge supports linear, llama3 and yarn");
    allow_only({});
    if (type == "linear") set_scaling(type, rope_.positive_number("factor"));
  }

 private:
  const JsonObject& holder(std::string_view key) const { return rope_.has(key) ? rope_ : t_.config; }

  uint32_t rotated_columns(uint32_t head_size) const {
    constexpr std::string_view kKey = "partial_rotary_factor";
    if (holder(kKey).number(kKey).value_or(1) == 1) return head_size;
    const double share = holder(kKey).positive_number(kKey);
    const auto columns = static_cast<uint32_t>(head_size * std::min(share, 1.0));
    if (!style_.partial || share > 1 || columns == 0 || columns % 2 != 0) holder(kKey).refuse(kKey, kUnsupported);
    return columns;
  }

  void allow_only(std::initializer_list<std::string_view> own) const {
    constexpr auto kCommon = std::to_array<std::string_view>(
        {"type", "rope_type", "rope_theta", "factor", "original_max_position_embeddings", "partial_rotary_factor"});
    for (const std::string& key : rope_.keys()) {
      if (std::ranges::count(kCommon, key) + std::ranges::count(own, key) + std::ranges::count(style_.own_keys, key) ==
          0) {
        rope_.refuse(key, kUnsupported);
      }
    }
  }

  void set_scaling(std::string_view type, double factor) const {
    t_.contents.metadata.set_string(t_.key("rope.scaling.type"), type);
    t_.set_number("rope.scaling.factor", factor);
  }

  uint32_t original_context() const {
    constexpr std::string_view kKey = "original_max_position_embeddings";
    if (t_.config.has(kKey)) return t_.config.count(kKey);
    return rope_.has(kKey) ? rope_.count(kKey) : t_.config.count("max_position_embeddings");
  }

  double stretch() const {
    const double stated = t_.config.count("max_position_embeddings");
    return rope_.has("factor") ? rope_.positive_number("factor") : stated / original_context();
  }

  // Pairs that turn few times over the original context are slowed by `factor`, those that turn often are kept, and
  // those between are blended.
  void translate_llama3(double base) const {
    allow_only({"low_freq_factor", "high_freq_factor"});
    const double factor = rope_.positive_number("factor");
    const double few = rope_.positive_number("low_freq_factor");
    const double many = rope_.positive_number("high_freq_factor");
    if (many < few) rope_.refuse("high_freq_factor", "but must be at least low_freq_factor");
    const double context = original_context();
    std::vector<float> divisors(pairs_);
    for (uint32_t pair = 0; pair < pairs_; ++pair) {
      const double turns = context * std::pow(base, -1.0 * pair / pairs_) / (2 * std::numbers::pi);
      const double kept = turns <= few ? 0 : turns >= many ? 1 : (turns - few) / (many - few);
      divisors[pair] = static_cast<float>(1 / (kept + (1 - kept) / factor));
    }
    t_.contents.add("rope_freqs.weight", quant::Type::kF32, {pairs_}, divisors);
  }

  void translate_long_rope() const {
    allow_only({"long_factor", "short_factor", "attention_factor"});
    for (const std::string length : {"long", "short"}) {
      const std::vector<float> divisors = rope_.floats(length + "_factor");
      if (divisors.size() != pairs_) rope_.refuse(length + "_factor", fmt::format("but must have {} numbers", pairs_));
      t_.contents.add("rope_factors_" + length + ".weight", quant::Type::kF32, {pairs_}, divisors);
    }
    const uint32_t original = original_context();
    t_.set_count("rope.scaling.original_context_length", original);
    t_.set_number("rope.scaling.attn_factor",
                  rope_.has("attention_factor")
                      ? rope_.positive_number("attention_factor")
                      : std::sqrt(1 + std::log(std::max(stretch(), 1.0)) / std::log(original)));
  }

  void translate_yarn() const {
    allow_only({"attention_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim", "truncate", "finetuned"});
    if (const bool rounds = rope_.boolean("truncate").value_or(true); rounds == style_.unrounded_yarn) {
      if (!rounds) rope_.refuse("truncate", kUnsupported);
      t_.set_flag("rope.scaling.yarn_truncate", true);
    }
    const double stated = t_.config.count("max_position_embeddings");
    const uint32_t original = original_context();
    const double factor = stretch();
    set_scaling("yarn", factor);
    t_.set_count("rope.scaling.original_context_length", original);
    // Model cards have users add rope_scaling and leave max_position_embeddings as it was.
    t_.set_count("context_length", static_cast<uint32_t>(std::clamp<double>(factor * original, stated, INT32_MAX)));
    for (const std::string beta : {"beta_fast", "beta_slow"}) {
      if (is_set(beta)) t_.set_number("rope.scaling.yarn_" + beta, rope_.positive_number(beta));
    }
    translate_yarn_magnitude(factor);
  }

  bool is_set(std::string_view key) const { return rope_.number(key).value_or(0) != 0; }

  // attn_factor makes up whatever the other keys do not imply.
  void translate_yarn_magnitude(double factor) const {
    const double all_columns = is_set("mscale_all_dim") ? rope_.positive_number("mscale_all_dim") : 0;
    double implied = yarn_magnitude(factor);
    double wanted = implied;
    if (rope_.has("attention_factor")) {
      wanted = rope_.positive_number("attention_factor");
    } else if (is_set("mscale") && all_columns != 0) {
      wanted = yarn_magnitude(factor, rope_.positive_number("mscale")) / yarn_magnitude(factor, all_columns);
    }
    if (style_.log_multiplier != 0 && all_columns != 0) {
      t_.set_number("rope.scaling.yarn_log_multiplier", style_.log_multiplier * all_columns);
      implied = style_.damps_fully ? 1 : implied / yarn_magnitude(factor, all_columns);
    }
    if (wanted != implied) t_.set_number("rope.scaling.attn_factor", wanted / implied);
  }

  const Translation& t_;
  const JsonObject& rope_;
  const RopeStyle& style_;
  uint32_t pairs_ = 0;
};

}  // namespace

JsonObject rope_settings(const JsonObject& config) {
  return config.object(config.object("rope_scaling").keys().empty() ? "rope_parameters" : "rope_scaling");
}

void translate_rope(const Translation& t, const JsonObject& rope, uint32_t head_size, const RopeStyle& style) {
  RopeTranslator(t, rope, style).translate(head_size);
}

}  // namespace ridge::format
