#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text_file.h"
#include "format/hugging_face/folder.h"
#include "format/hugging_face/translation.h"
#include "format/readers.h"

namespace ridge::format {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxTemplateBytes = int64_t{16} << 20;
constexpr size_t kMaxEndTokens = 1024;

// An absent file reads as an empty object.
JsonObject read_settings(std::string_view name, ModelFile::Contents& contents) {
  const std::optional<fs::path> path = find_in_folder(contents.path, name);
  return path ? JsonObject::read(contents.files.emplace_back(*path)) : JsonObject();
}

[[noreturn]] void throw_no_config(const fs::path& folder) {
  const std::vector<fs::path> ggufs = files_with_extension(folder, ".gguf");
  std::string advice = "Give a GGUF file or a Hugging Face model's folder";
  if (!ggufs.empty()) advice = "Give one of its GGUF files, such as " + ggufs[0].string();
  if (find_in_folder(folder, "adapter_config.json"))
    advice = "It holds a LoRA adapter: give its model as MODEL, and this with --lora";
  throw InputError("{} has no config.json. {}", folder.string(), advice);
}

// In Hugging Face's cache, a model is in models--OWNER--NAME/snapshots/COMMIT.
std::string model_name(const fs::path& folder) {
  std::error_code error;
  const fs::path full = fs::canonical(folder, error);
  const std::string repository = full.parent_path().parent_path().filename().string();
  const bool cached = full.parent_path().filename() == "snapshots" && repository.starts_with("models--");
  return cached ? repository.substr(repository.rfind("--") + 2) : full.filename().string();
}

// Configs write -1 for a token that the model does not have.
std::vector<int32_t> token_ids(std::string_view key, const JsonObject& first, const JsonObject& second) {
  std::vector<int32_t> ids;
  for (const JsonObject* settings : {&first, &second}) {
    for (const int64_t id : settings->integers(key)) {
      if (!std::in_range<int32_t>(id)) settings->refuse(key, "which is too large for a token");
      if (id >= 0 && std::ranges::count(ids, id) == 0) ids.push_back(static_cast<int32_t>(id));
      if (ids.size() > kMaxEndTokens) settings->refuse(key, fmt::format("and the limit is {} tokens", kMaxEndTokens));
    }
  }
  return ids;
}

void translate_special_tokens(const JsonObject& config, const JsonObject& generation, Metadata& metadata) {
  constexpr Renaming kKeys[] = {{"bos_token_id", "tokenizer.ggml.bos_token_id"},
                                {"eos_token_id", "tokenizer.ggml.eos_token_id"},
                                {"pad_token_id", "tokenizer.ggml.padding_token_id"}};
  for (const Renaming& key : kKeys) {
    const std::vector<int32_t> ids = token_ids(key.from, config, generation);
    if (!ids.empty()) metadata.set_u32(key.to, ids[0]);
    if (ids.size() > 1 && key.from == "eos_token_id") metadata.set_i32s("tokenizer.ggml.eos_token_ids", ids);
  }
}

void translate_sampling(const JsonObject& generation, Metadata& metadata) {
  constexpr Renaming kKeys[] = {{"temperature", "general.sampling.temp"},
                                {"top_p", "general.sampling.top_p"},
                                {"min_p", "general.sampling.min_p"},
                                {"repetition_penalty", "general.sampling.penalty_repeat"}};
  for (const Renaming& key : kKeys) {
    const std::optional<double> value = generation.number(key.from);
    if (value) metadata.set_f32(key.to, *value == 0 ? 0 : static_cast<float>(generation.positive_number(key.from)));
  }
  if (const std::optional<int64_t> top_k = generation.integer("top_k")) {
    metadata.set_i32("general.sampling.top_k", static_cast<int32_t>(std::clamp<int64_t>(*top_k, 0, INT32_MAX)));
  }
  if (generation.boolean("do_sample") == false) metadata.set_f32("general.sampling.temp", 0);
}

void set_template(std::string_view name, std::string_view source, Metadata& metadata) {
  metadata.set_string(name == "default" ? "tokenizer.chat_template" : fmt::format("tokenizer.chat_template.{}", name),
                      source);
}

// As in transformers, template files win over tokenizer_config.json.
void read_chat_templates(ModelFile::Contents& contents) {
  const JsonObject settings = read_settings("tokenizer_config.json", contents);
  if (settings.has_string("chat_template")) {
    set_template("default", *settings.string("chat_template"), contents.metadata);
  } else {
    for (const JsonObject& entry : settings.objects("chat_template")) {
      if (!entry.has("template")) entry.refuse("template", "but must be a string");
      set_template(entry.string("name").value_or("default"), *entry.string("template"), contents.metadata);
    }
  }
  const auto read = [&contents](std::string_view name, const fs::path& path) {
    set_template(name, read_text_file(contents.files.emplace_back(path), kMaxTemplateBytes), contents.metadata);
  };
  if (const std::optional<fs::path> path = find_in_folder(contents.path, "chat_template.jinja")) read("default", *path);
  for (const fs::path& path : files_with_extension(contents.path / "additional_chat_templates", ".jinja")) {
    read(path.stem().string(), path);
  }
}

}  // namespace

ModelFile::Contents read_hugging_face(const fs::path& folder, Scope scope) {
  ModelFile::Contents contents = {.source = Source::kHuggingFace, .path = folder};
  const JsonObject config = read_settings("config.json", contents);
  const JsonObject generation = read_settings("generation_config.json", contents);
  contents.metadata.set_string("general.name", model_name(folder));
  translate_special_tokens(config.with_defaults(config.object("text_config")), generation, contents.metadata);
  translate_sampling(generation, contents.metadata);
  read_chat_templates(contents);
  if (scope == Scope::kMetadata) {
    if (contents.files.empty() && !find_in_folder(folder, "tokenizer.json")) throw_no_config(folder);
    return contents;
  }
  if (!find_in_folder(folder, "config.json")) throw_no_config(folder);
  // The config goes first: an unsupported model is better explained by it than by its tensors.
  const Translation translation = translate_config(config, contents, scope == Scope::kHeader);
  translate_pooling(translation);
  translate_tensors(translation);
  return contents;
}

}  // namespace ridge::format
