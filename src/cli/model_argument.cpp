#include "cli/model_argument.h"

#include <charconv>
#include <cmath>

#include "base/ascii.h"
#include "base/error.h"
#include "cli/dispatch.h"
#include "cli/hub_terminal.h"
#include "engine/embedding.h"
#include "format/ollama/model.h"
#include "models/convert/cache.h"

namespace ridge::cli {
namespace {

// FILE[:SCALE], where a path may have colons of its own.
models::AdapterChoice read_choice(const std::string& text) {
  models::AdapterChoice choice{text};
  const size_t colon = text.rfind(':');
  if (std::error_code absent; colon != std::string::npos && !std::filesystem::exists(text, absent)) {
    float scale = 0;
    const auto [end, error] = std::from_chars(&text[colon + 1], text.data() + text.size(), scale);
    if (error == std::errc() && *end == '\0') choice = {text.substr(0, colon), scale};
  }
  if (choice.path.empty() || !std::isfinite(choice.scale)) {
    throw UsageError("--lora takes FILE or FILE:SCALE, not '{}'", text);
  }
  return choice;
}

}  // namespace

void ModelArgument::declare(Arguments& arguments) {
  arguments.option("MODEL", positional_,
                   "A GGUF file, a Hugging Face folder, hf:OWNER/REPO[:QUANT], ollama:NAME[:TAG], or a name that "
                   "'ridge list' shows");
  arguments.option("-m,--model", flagged_, "The same as MODEL");
  arguments.option("--quant", quant_, "Quantize a float model to this type, such as Q4_K_M, and cache the result");
}

void ModelArgument::declare_adapters(Arguments& arguments) {
  arguments.repeated("--lora", adapters_,
                     "A LoRA adapter, as FILE[:SCALE]: a GGUF, a PEFT folder or hf:OWNER/REPO; repeatable");
}

void ModelArgument::declare_pooling(Arguments& arguments) {
  arguments.option("--pooling", pooling_, "mean, cls or last, in place of the model's own; it makes any model embed");
}

std::optional<models::Pooling> ModelArgument::pooling() const {
  if (!pooling_) return std::nullopt;
  if (equal_ignoring_case(*pooling_, "mean")) return models::Pooling::kMean;
  if (equal_ignoring_case(*pooling_, "cls")) return models::Pooling::kFirst;
  if (equal_ignoring_case(*pooling_, "last")) return models::Pooling::kLast;
  throw UsageError("--pooling takes mean, cls or last, not '{}'", *pooling_);
}

void ModelArgument::shift_positional(std::optional<std::string>& next) {
  if (flagged_ && !next) next.swap(positional_);
}

const std::string& ModelArgument::name() const {
  if (positional_ && flagged_) throw UsageError("two models were given: '{}' and '{}'", *flagged_, *positional_);
  if (!positional_ && !flagged_) throw UsageError("MODEL is required; --help lists the arguments");
  return positional_ ? *positional_ : *flagged_;
}

std::filesystem::path ModelArgument::resolve() const { return resolve_model(name(), quant_); }

std::vector<models::AdapterChoice> ModelArgument::adapters() const {
  std::vector<models::AdapterChoice> choices;
  for (const std::string& text : adapters_) {
    models::AdapterChoice& choice = choices.emplace_back(read_choice(text));
    choice.path = hub::resolve_adapter(choice.path, terminal_observer());
  }
  return choices;
}

models::Model ModelArgument::load() const {
  models::Model model = load_any();
  engine::require_generation(model);
  return model;
}

models::Model ModelArgument::load_any() const {
  const std::optional<models::Pooling> pooled = pooling();
  const std::vector<models::AdapterChoice> choices = adapters();
  const format::ModelFile file = format::ModelFile::open(resolve());
  for (const std::string& note : format::ollama::notes_on(file.path())) {
    clear_progress();
    fmt::print(stderr, "note: {}\n", note);
  }
  return models::load_model(pooled ? engine::with_pooling(file, *pooled) : file, choices);
}

std::filesystem::path resolve_model(const std::string& name, const std::string& quant) {
  const std::filesystem::path path = hub::resolve(name, terminal_observer());
  return quant.empty() ? path : models::quantize_cached(path, quant, terminal_progress());
}

}  // namespace ridge::cli
