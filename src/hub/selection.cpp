#include "hub/selection.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/json_parsing.h"
#include "base/text_file.h"
#include "hub/listing.h"

namespace ridge::hub {
namespace {

constexpr std::string_view kExtension = ".gguf";
constexpr std::string_view kShardPattern = "-00000-of-00000";

std::string upper(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return result;
}

// Removes "-00001-of-00003" from the end of `stem`, and returns the number of shards.
size_t take_shard_suffix(std::string& stem) {
  if (stem.size() < kShardPattern.size()) return 1;
  const std::string suffix = stem.substr(stem.size() - kShardPattern.size());
  const auto fits = [](char c, char pattern) { return pattern == '0' ? c >= '0' && c <= '9' : c == pattern; };
  if (!std::ranges::equal(suffix, kShardPattern, fits)) return 1;
  stem.resize(stem.size() - suffix.size());
  return std::stoul(suffix.substr(suffix.rfind('-') + 1));
}

// An underscore may precede a type but not follow it, so that Q4_K is not found in Q4_K_M.
bool has_word(const std::string& text, const std::string& word) {
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
    const size_t end = at + word.size();
    if ((at == 0 || std::isalnum(static_cast<unsigned char>(text[at - 1])) == 0) &&
        (end == text.size() || std::string_view("-./").find(text[end]) != std::string_view::npos)) {
      return true;
    }
  }
  return false;
}

// The stem's last word if that tells it from the others, else its last two words, and so on.
std::string shortest_variant(const std::vector<GgufModel>& models, const GgufModel& model) {
  int words_left = 16;  // each costs a search of every model
  for (size_t at = model.stem.size(); words_left > 0 && at-- > 0;) {
    if (std::string_view("-./").find(model.stem[at]) == std::string_view::npos) continue;
    --words_left;
    std::string variant = model.stem.substr(at + 1);
    if (!variant.empty() && find_variant(models, variant) == &model) return variant;
  }
  return model.stem;
}

std::string variant_names(const std::vector<GgufModel>& models) {
  std::string names;
  for (const GgufModel& model : models) names += (names.empty() ? "" : ", ") + model.variant;
  return names;
}

}  // namespace

std::vector<GgufModel> gguf_models(const Paths& paths) {
  constexpr size_t kMaxModels = 2000;
  std::map<std::pair<std::string, size_t>, std::set<std::string>> groups;
  for (const std::string& path : paths) {
    const std::string name = upper(path.substr(path.rfind('/') + 1));
    if (!name.ends_with(upper(kExtension)) || name.find("MMPROJ") != std::string::npos) continue;
    if (name.starts_with("IMATRIX") || name.ends_with(".IMATRIX.GGUF")) continue;
    std::string stem = path.substr(0, path.size() - kExtension.size());
    const size_t shards = take_shard_suffix(stem);
    groups[{stem, shards}].insert(path);
  }
  if (groups.size() > kMaxModels) throw InputError("there are more than the limit of {} GGUF models", kMaxModels);
  std::vector<GgufModel> models;
  models.reserve(groups.size());
  for (const auto& [key, files] : groups) {
    models.push_back({.stem = key.first, .files = {files.begin(), files.end()}, .shards = key.second});
  }
  for (GgufModel& model : models) model.variant = shortest_variant(models, model);
  return models;
}

const GgufModel* find_variant(const std::vector<GgufModel>& models, std::string_view variant) {
  std::string word = upper(variant);
  if (word.ends_with(upper(kExtension))) {
    word = std::string(variant.substr(0, word.size() - kExtension.size()));
    take_shard_suffix(word);
    word = upper(word);
  }
  // Of several, the shortest is the plain one: Q4_K_M rather than UD-Q4_K_M.
  const auto rank = [](const GgufModel& model) { return std::pair(!model.is_whole(), model.stem.size()); };
  const GgufModel* best = nullptr;
  for (const GgufModel& model : models) {
    if (has_word(upper(model.stem), word) && (best == nullptr || rank(model) < rank(*best))) best = &model;
  }
  return best;
}

const GgufModel* default_variant(const std::vector<GgufModel>& models) {
  for (const std::string_view type : {kDefaultQuant.data(), "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0"}) {
    if (const GgufModel* model = find_variant(models, type)) return model;
  }
  return models.size() == 1 ? models.data() : nullptr;
}

GgufModel choose_gguf(const Paths& paths, const std::string& variant) {
  const std::vector<GgufModel> models = gguf_models(paths);
  if (models.empty() && is_safetensors_model(paths)) {
    throw InputError("it holds safetensors and no GGUF files; leave out ':{0}', and run it with --quant {0}", variant);
  }
  if (models.empty()) throw InputError("it holds neither a GGUF file nor config.json with {}", kSingleWeights);
  const GgufModel* model = variant.empty() ? default_variant(models) : find_variant(models, variant);
  if (model == nullptr) {
    throw InputError("it has no {} file; its types are {}", variant.empty() ? kDefaultQuant : variant,
                     variant_names(models));
  }
  if (!model->is_whole()) {
    throw InputError("it has {} of the {} shards of {}", model->files.size(), model->shards, model->stem);
  }
  return *model;
}

bool has_path(const Paths& paths, std::string_view path) { return std::ranges::find(paths, path) != paths.end(); }

bool is_safetensors_model(const Paths& paths) {
  return has_path(paths, "config.json") && (has_path(paths, kSingleWeights) || has_path(paths, kWeightIndex));
}

bool is_peft_adapter(const Paths& paths) { return has_path(paths, kAdapterConfig) && has_path(paths, kAdapterWeights); }

Paths support_files(const Paths& paths) {
  const Paths names = {"config.json",           "generation_config.json",   "tokenizer.json",
                       "tokenizer_config.json", "special_tokens_map.json",  "chat_template.jinja",
                       "modules.json",          "sentence_bert_config.json"};
  Paths chosen;
  for (const std::string& path : paths) {
    // sentence-transformers keeps each module's settings in a folder such as 1_Pooling.
    const bool is_module = path.find('_') == 1 && path.ends_with("/config.json");
    if (is_module || has_path(names, path) ||
        (path.starts_with("additional_chat_templates/") && path.ends_with(".jinja"))) {
      chosen.push_back(path);
    }
  }
  return chosen;
}

Paths indexed_shards(const std::filesystem::path& index) {
  constexpr int64_t kMaxIndexBytes = int64_t{128} << 20;
  constexpr int kMaxIndexDepth = 64;
  const std::string text = read_file(index, kMaxIndexBytes);
  check_json_bounds(text, kWeightIndex, {.depth = kMaxIndexDepth});
  const auto document = nlohmann::json::parse(text, nullptr, false);
  const auto map = document.find("weight_map");
  if (map == document.end() || map->empty()) throw InputError("{} is no JSON with a weight_map", kWeightIndex);
  std::set<std::string> shards;
  for (const auto& shard : *map) {
    const auto* name = shard.get_ptr<const std::string*>();
    if (name == nullptr || !is_safe_path(*name)) throw InputError("{} names a file outside the model", kWeightIndex);
    shards.insert(*name);
  }
  return {shards.begin(), shards.end()};
}

}  // namespace ridge::hub
