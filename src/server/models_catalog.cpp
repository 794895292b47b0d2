#include "server/models_catalog.h"

#include <algorithm>

#include "base/ascii.h"
#include "format/outline.h"
#include "hub/ollama.h"
#include "server/http/failure.h"

namespace ridge::server {
namespace {

constexpr size_t kLongestShownName = 200;
constexpr size_t kMostShownModels = 20;
constexpr size_t kDigestDigits = 64;

hub::ModelName split_name(std::string_view text) {
  try {
    if (const std::optional<hub::ModelName> name = hub::parse_name(text)) return *name;
  } catch (const Error&) {
    return {std::string(text)};
  }
  const size_t colon = text.find(':');
  return {std::string(text.substr(0, colon)), std::string(colon == text.npos ? "" : text.substr(colon + 1))};
}

bool could_mean(const hub::ModelName& asked, const hub::ModelName& model) {
  const std::string_view without_owner = std::string_view(model.repository).substr(model.repository.find('/') + 1);
  return (asked.origin == hub::Origin::kHuggingFace || asked.origin == model.origin) &&
         (equal_ignoring_case(asked.repository, model.repository) ||
          equal_ignoring_case(asked.repository, without_owner)) &&
         (asked.variant.empty() || equal_ignoring_case(asked.variant, model.variant));
}

std::string names_of(const std::vector<hub::CachedModel>& models) {
  std::string names;
  for (size_t i = 0; i < std::min(models.size(), kMostShownModels); ++i) {
    names += (i == 0 ? "" : ", ") + models[i].name.text();
  }
  return models.size() > kMostShownModels ? names + ", ..." : names;
}

}  // namespace

std::string_view without_latest(std::string_view name) {
  constexpr std::string_view kLatest = ":latest";
  return name.ends_with(kLatest) ? name.substr(0, name.size() - kLatest.size()) : name;
}

hub::CachedModel choose_model(const std::vector<hub::CachedModel>& models, std::string_view name) {
  const hub::ModelName asked = split_name(without_latest(name));
  if (const std::optional<hub::ModelName> ollamas = hub::parse_ollama_name(name)) {
    if (const std::optional<hub::CachedModel> model = hub::find_named(models, *ollamas)) return *model;
  }
  std::vector<hub::CachedModel> fitting;
  for (const hub::CachedModel& model : models) {
    if (equal_ignoring_case(model.name.text(), asked.text())) return model;
    if (name.empty() || could_mean(asked, model.name)) fitting.push_back(model);
  }
  if (fitting.size() == 1) return fitting.front();

  const std::string_view shown = name.substr(0, kLongestShownName);
  const std::string problem = name.empty()      ? "the request names no model"
                              : fitting.empty() ? fmt::format("model '{}' not found", shown)
                                                : fmt::format("model '{}' could be several", shown);
  const std::string way = models.empty() ? "the server has none; 'ridge pull hf:OWNER/REPO' downloads one"
                                         : "choose from " + names_of(fitting.empty() ? models : fitting);
  throw http::Refusal({404, problem + "; " + way, http::Failure::Kind::kUnknownModel, "model"});
}

hub::ModelName name_to_pull(std::string_view name) {
  std::optional<hub::ModelName> parsed = hub::parse_name(without_latest(name));
  if (!parsed) parsed = hub::parse_ollama_name(name);
  if (parsed && std::ranges::count(parsed->repository, '/') < 2) return *parsed;
  throw InputError(
      "only models of Hugging Face and of Ollama's registry can be pulled; write hf.co/OWNER/REPO[:QUANT] or "
      "NAME[:TAG]");
}

ModelFacts facts_of(const hub::CachedModel& model) {
  try {
    return read_facts(model.name.text(), format::open_outline(model.path));
  } catch (const Error&) {
    return {.name = model.name.text(),
            .path = model.path,
            .bytes = model.bytes,
            .digest = std::string(kDigestDigits, '0'),
            .format = model.name.variant.empty() ? "safetensors" : "gguf"};
  }
}

}  // namespace ridge::server
