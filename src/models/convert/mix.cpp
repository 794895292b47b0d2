#include "models/convert/mix.h"

#include <algorithm>
#include <charconv>

#include "base/affixes.h"
#include "base/ascii.h"
#include "base/error.h"
#include "format/diagnosis.h"

namespace ridge::models {
namespace {

using quant::Type;

// Of two mixes with one base, the first is what the base's own name means.
constexpr Mix kMixes[] = {
    {"F32", 0, Type::kF32},
    {"F16", 1, Type::kF16},
    {"BF16", 32, Type::kBF16},
    {"Q8_0", 7, Type::kQ8_0},
    {"Q6_K", 18, Type::kQ6_K},
    {"Q5_K_M", 17, Type::kQ5_K, true},
    {"Q5_K_S", 16, Type::kQ5_K},
    {"Q5_1", 9, Type::kQ5_1},
    {"Q5_0", 8, Type::kQ5_0},
    {"Q4_K_M", 15, Type::kQ4_K, true},
    {"Q4_K_S", 14, Type::kQ4_K, true},
    {"Q4_1", 3, Type::kQ4_1},
    {"Q4_0", 2, Type::kQ4_0},
    {"IQ4_NL", 25, Type::kIQ4_NL, true},
    {"IQ4_XS", 30, Type::kIQ4_XS, true},
    {"MXFP4_MOE", 38, Type::kMXFP4, true},
    {"Q3_K_M", 12, Type::kQ3_K, true},
    {"Q3_K_L", 13, Type::kQ3_K, true},
    {"Q3_K_S", 11, Type::kQ3_K},
    {"IQ3_S", 26, Type::kIQ3_S, true},
    {"IQ3_M", 27, Type::kIQ3_S, true},
    {"IQ3_XS", 22, Type::kIQ3_S, true, true},
    {"IQ3_XXS", 23, Type::kIQ3_XXS, true, true},
    {"Q2_K", 10, Type::kQ2_K, true},
    {"Q2_K_S", 21, Type::kQ2_K, true, true},
    {"IQ2_M", 29, Type::kIQ2_S, true, true},
    {"IQ2_S", 28, Type::kIQ2_XS, true, true},
    {"IQ2_XS", 20, Type::kIQ2_XS, true, true},
    {"IQ2_XXS", 19, Type::kIQ2_XXS, true, true},
    {"IQ1_M", 31, Type::kIQ1_M, true, true},
    {"IQ1_S", 24, Type::kIQ1_S, true, true},
};

enum class Role { kOther, kExact, kPlain, kHead, kEmbedding, kQuery, kKey, kValue, kOutput, kUp, kDown };

// Only matrices known to bear it are quantized. Experts and shared experts have the role of their plain name.
constexpr std::pair<std::string_view, Role> kLayerMatrices[] = {
    {"attn_q", Role::kQuery},       {"attn_k", Role::kKey},       {"attn_v", Role::kValue},
    {"attn_qkv", Role::kValue},     {"attn_kv_b", Role::kValue},  {"attn_output", Role::kOutput},
    {"attn_q_a", Role::kPlain},     {"attn_q_b", Role::kPlain},   {"attn_kv_a_mqa", Role::kPlain},
    {"attn_k_b", Role::kPlain},     {"attn_v_b", Role::kPlain},   {"attn_gate", Role::kPlain},
    {"ssm_out", Role::kPlain},      {"ssm_alpha", Role::kPlain},  {"ssm_beta", Role::kPlain},
    {"inp_gate", Role::kPlain},     {"proj", Role::kPlain},       {"ffn_gate", Role::kUp},
    {"ffn_up", Role::kUp},          {"ffn_gate_up", Role::kUp},   {"ffn_down", Role::kDown},
    {"ffn_gate_inp", Role::kExact}, {"ssm_conv1d", Role::kExact},
};

// A tensor's place in its model.
struct Place {
  Role role = Role::kOther;
  int64_t layer = 0;
  int64_t layers = 0;
  int64_t heads_per_kv_head = 1;
  int64_t experts = 0;
  bool with_importance = false;
};

bool always(const Place& /*at*/) { return true; }
template <int kLayers>
bool first(const Place& at) {
  return at.layer < kLayers;
}
bool first_eighth(const Place& at) { return at.layer < at.layers / 8; }
bool first_sixteenth(const Place& at) { return at.layer < at.layers / 16; }
bool middle(const Place& at) { return !first_eighth(at) && at.layer < 7 * at.layers / 8; }
bool half(const Place& at) { return !middle(at) || (at.layer - at.layers / 8) % 3 == 2; }
bool unweighted(const Place& at) { return !at.with_importance; }
bool early_unweighted(const Place& at) { return first_eighth(at) && !at.with_importance; }
bool early_weighted(const Place& at) { return first_eighth(at) && at.with_importance; }
// In these models attention is a small share of the weights, so more bits there cost almost nothing.
bool grouped(const Place& at) { return at.heads_per_kv_head >= 4; }
bool grouped_or_sparse(const Place& at) { return grouped(at) || at.experts >= 4; }
bool eight_experts(const Place& at) { return at.experts == 8; }
bool half_of_eight_experts(const Place& at) { return half(at) && eight_experts(at); }
bool is_70b(const Place& at) { return at.layers == 80 && at.heads_per_kv_head > 1; }

// The first rule that applies gives the type, and else the mix's base does.
struct Rule {
  Role role;
  std::string_view mixes;  // empty for all
  Type type;
  bool (*applies)(const Place&) = always;
};

constexpr std::string_view kLowestMixes = "IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ2_M";

constexpr Rule kRules[] = {
    {Role::kHead, "Q8_0", Type::kQ8_0},
    {Role::kHead, kLowestMixes, Type::kQ5_K},
    {Role::kHead, "IQ3_XXS", Type::kQ5_K},
    {Role::kHead, "", Type::kQ6_K},

    {Role::kEmbedding, "IQ2_S IQ2_M IQ3_XXS", Type::kIQ3_S},
    {Role::kEmbedding, kLowestMixes, Type::kQ2_K},

    {Role::kQuery, "IQ3_XS", Type::kIQ3_XXS},
    {Role::kQuery, "IQ3_XXS", Type::kIQ2_S},

    {Role::kKey, kLowestMixes, Type::kQ4_K, eight_experts},
    {Role::kKey, "", Type::kQ8_0, eight_experts},
    {Role::kKey, "IQ3_XS", Type::kIQ3_XXS},
    {Role::kKey, "IQ3_XXS", Type::kIQ2_S},

    {Role::kValue, kLowestMixes, Type::kQ4_K, grouped_or_sparse},
    {Role::kValue, "IQ2_S IQ2_M", Type::kIQ3_S},
    {Role::kValue, kLowestMixes, Type::kQ2_K},
    {Role::kValue, "", Type::kQ8_0, eight_experts},
    {Role::kValue, "Q2_K Q2_K_S IQ3_XXS IQ3_XS IQ3_S", Type::kQ4_K, grouped},
    {Role::kValue, "Q2_K", Type::kQ3_K},
    {Role::kValue, "IQ3_XXS", Type::kIQ3_S, unweighted},
    {Role::kValue, "Q3_K_M", Type::kQ5_K, first<2>},
    {Role::kValue, "Q3_K_M IQ3_M", Type::kQ4_K},
    {Role::kValue, "Q3_K_L", Type::kQ5_K},
    {Role::kValue, "IQ4_NL IQ4_XS", Type::kQ5_K, grouped},
    {Role::kValue, "Q4_K_S", Type::kQ5_K, first<4>},
    {Role::kValue, "Q4_K_M Q5_K_M", Type::kQ6_K, half},

    {Role::kOutput, kLowestMixes, Type::kQ5_K, eight_experts},
    {Role::kOutput, "Q2_K IQ3_XXS IQ3_XS IQ3_S IQ3_M Q3_K_S Q3_K_M IQ4_XS IQ4_NL Q4_K_S Q4_K_M", Type::kQ5_K,
     eight_experts},
    {Role::kOutput, "Q3_K_L", Type::kQ3_K, eight_experts},
    {Role::kOutput, "IQ1_S IQ1_M", Type::kIQ2_XXS},
    {Role::kOutput, "IQ2_S IQ2_M IQ3_XXS", Type::kIQ3_S},
    {Role::kOutput, "Q2_K", Type::kQ3_K},
    {Role::kOutput, "Q3_K_M IQ3_M", Type::kQ4_K},
    {Role::kOutput, "Q3_K_L", Type::kQ5_K},

    {Role::kUp, "IQ3_XS", Type::kIQ3_XXS, middle},

    {Role::kDown, "IQ2_S IQ2_M", Type::kIQ3_S, first_eighth},
    {Role::kDown, kLowestMixes, Type::kQ2_K, first_eighth},
    {Role::kDown, "Q2_K", Type::kQ3_K},
    {Role::kDown, "Q2_K_S IQ3_M", Type::kQ4_K, first_eighth},
    {Role::kDown, "IQ3_M", Type::kQ4_K, half_of_eight_experts},
    {Role::kDown, "IQ3_XXS", Type::kQ4_K, early_unweighted},
    {Role::kDown, "IQ3_XXS", Type::kQ3_K, unweighted},
    {Role::kDown, "Q3_K_M", Type::kQ5_K, first_sixteenth},
    {Role::kDown, "Q3_K_M", Type::kQ4_K},
    {Role::kDown, "Q3_K_L", Type::kQ5_K},
    {Role::kDown, "IQ4_NL IQ4_XS", Type::kQ5_K, early_unweighted},
    {Role::kDown, "Q4_K_S", Type::kQ5_K, first_eighth},
    {Role::kDown, "Q4_K_M Q5_K_M", Type::kQ6_K, half},
    {Role::kDown, "Q4_0", Type::kQ4_1, early_weighted},
    {Role::kDown, "Q5_0", Type::kQ5_1, early_weighted},
};

bool names(const Rule& rule, const Mix& mix) {
  return rule.mixes.empty() || fmt::format(" {} ", rule.mixes).find(fmt::format(" {} ", mix.name)) != std::string::npos;
}

Type type_by_rules(const Mix& mix, const Place& place) {
  for (const Rule& rule : kRules) {
    if (rule.role == place.role && names(rule, mix) && rule.applies(place)) return rule.type;
  }
  return mix.base;
}

// The role and the layer.
Place locate(const format::ModelFile& model, std::string_view name) {
  constexpr std::string_view kLayerPrefix = "blk.";
  if (!cut_suffix(name, ".weight") || name == "position_embd" || name == "token_types") return {Role::kExact};
  if (name == "output") return {Role::kHead};
  if (name == "token_embd" || name == "per_layer_token_embd") {
    return {model.find("output.weight") == nullptr ? Role::kHead : Role::kEmbedding};
  }
  if (!name.starts_with(kLayerPrefix)) return {};
  name.remove_prefix(kLayerPrefix.size());
  uint32_t layer = 0;
  name.remove_prefix(std::from_chars(name.data(), name.data() + name.size(), layer).ptr - name.data());
  if (!cut_suffix(name, "_exps")) cut_suffix(name, "_shexp");
  for (const auto& [kind, role] : kLayerMatrices) {
    if (name.starts_with('.') && name.substr(1) == kind) return {role, layer};
  }
  return {};
}

// The largest, where each layer has its own.
int64_t setting(const format::ModelFile& model, std::string_view name) {
  const std::string key = fmt::format("{}.{}", model.architecture(), name);
  int64_t largest = 0;
  if (!model.metadata().has(key)) return largest;
  for (const int64_t value : model.metadata().integers(key)) largest = std::max(largest, value);
  return std::min<int64_t>(largest, INT32_MAX);
}

Place place_of(const format::ModelFile& model, std::string_view name, bool with_importance) {
  Place place = locate(model, name);
  const int64_t kv_heads = setting(model, "attention.head_count_kv");
  place.layers = setting(model, "block_count");
  place.heads_per_kv_head = kv_heads == 0 ? 1 : setting(model, "attention.head_count") / kv_heads;
  place.experts = setting(model, "expert_count");
  place.with_importance = with_importance;
  return place;
}

// Where rows are no whole number of blocks, a type with smaller blocks and no less precision stands in.
Type fitted(Type type, int64_t columns) {
  if (columns % quant::info(type).block_values == 0) return type;
  if (columns % quant::info(Type::kQ8_0).block_values != 0) return Type::kF16;
  if (type == Type::kQ2_K || type == Type::kQ3_K) return Type::kQ4_0;
  if (type == Type::kQ4_K) return Type::kQ5_0;
  if (type == Type::kQ5_K) return Type::kQ5_1;
  return type == Type::kQ6_K ? Type::kQ8_0 : Type::kIQ4_NL;
}

}  // namespace

std::span<const Mix> all_mixes() { return kMixes; }

std::string mix_names() {
  std::string names;
  for (const Mix& mix : kMixes) names += fmt::format("{}{}", names.empty() ? "" : ", ", mix.name);
  return names;
}

const Mix& find_mix(std::string_view name) {
  for (const Mix& mix : kMixes) {
    if (equal_ignoring_case(mix.name, name)) return mix;
  }
  for (const Mix& mix : kMixes) {
    if (mix.base == quant::find_type(name)) return mix;
  }
  throw UsageError("'{}' is not a type that Ridge writes. Choose one of {}", format::printable(name), mix_names());
}

const Mix* declared_mix(const format::ModelFile& model) {
  const std::optional<int64_t> file_type = model.metadata().find_integer("general.file_type");
  for (const Mix& mix : kMixes) {
    if (file_type == mix.file_type) return &mix;
  }
  return nullptr;
}

Type choose_type(const Mix& mix, const format::ModelFile& model, const format::Tensor& tensor, bool with_importance) {
  if (tensor.rows() == 1) return Type::kF32;
  const Place place = place_of(model, tensor.name, with_importance);
  const int64_t columns = tensor.columns();
  if (place.role == Role::kOther) return tensor.type;
  if (place.role == Role::kExact) return Type::kF32;
  if (quant::is_float(mix.base)) return mix.base;
  if (mix.base == Type::kMXFP4) {
    return fitted(tensor.name.ends_with("_exps.weight") ? mix.base : Type::kQ8_0, columns);
  }
  if (place.role == Role::kHead && fitted(mix.base, columns) != mix.base) return fitted(Type::kQ8_0, columns);
  const Type type = type_by_rules(mix, place);
  const bool cheap_to_raise = place.role == Role::kValue && is_70b(place) && !names({.mixes = kLowestMixes}, mix);
  return fitted(cheap_to_raise && (type == Type::kQ3_K || type == Type::kQ4_K) ? Type::kQ5_K : type, columns);
}

}  // namespace ridge::models
