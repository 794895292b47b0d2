#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/error.h"
#include "base/text_file.h"
#include "format/hugging_face/folder.h"
#include "format/hugging_face/tensor_edits.h"

namespace ridge::format {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxModulesBytes = 1 << 20;
constexpr size_t kMaxModules = 64;
constexpr uint32_t kRank = 4;

struct Mode {
  std::string_view name;  // as the value of pooling_mode
  std::string_view flag;  // or as an older key of its own
  uint32_t gguf_id;
};

constexpr auto kModes = std::to_array<Mode>({{"mean", "pooling_mode_mean_tokens", 1},
                                             {"cls", "pooling_mode_cls_token", 2},
                                             {"lasttoken", "pooling_mode_lasttoken", 3}});

// The prompt that Qwen3's rerankers were trained on.
constexpr std::string_view kRerankTemplate =
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
    "provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n<|im_start|>user\n<Instruct>: Given a "
    "web search query, retrieve relevant passages that answer the query\n<Query>: {query}\n<Document>: {document}"
    "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n";

uint32_t pooling_id(const JsonObject& settings) {
  constexpr std::string_view kOnlyOne = "and Ridge pools by just one of mean, cls and lasttoken";
  std::optional<uint32_t> id;
  for (const std::string& key : settings.keys()) {
    if (!key.starts_with("pooling_mode_") || !*settings.boolean(key)) continue;
    const auto* mode = std::ranges::find(kModes, key, &Mode::flag);
    if (mode == kModes.end() || id) settings.refuse(key, kOnlyOne);
    id = mode->gguf_id;
  }
  if (id) return *id;
  const std::vector<std::string> names = settings.strings("pooling_mode");
  const auto* mode = names.size() == 1 ? std::ranges::find(kModes, names[0], &Mode::name) : kModes.end();
  if (mode == kModes.end()) settings.refuse("pooling_mode", kOnlyOne);
  return mode->gguf_id;
}

JsonObject module_settings(const JsonObject& module, ModelFile::Contents& contents) {
  const std::string folder = module.string("path").value_or("");
  if (!is_plain_name(folder)) module.refuse("path", "but must name a subfolder");
  const fs::path place = find_in_folder(contents.path, folder).value_or(contents.path / folder);
  const std::optional<fs::path> path = find_in_folder(place, "config.json");
  if (!path) module.refuse("path", "but that folder's config.json is missing. Download it too");
  return JsonObject::read(contents.files.emplace_back(*path));
}

std::vector<JsonObject> read_modules(ModelFile::Contents& contents) {
  const std::optional<fs::path> path = find_in_folder(contents.path, "modules.json");
  if (!path) return {};
  const std::string list = read_text_file(contents.files.emplace_back(*path), kMaxModulesBytes);
  std::vector<JsonObject> modules =
      JsonObject::parse(R"({"modules": )" + list + "}", path->string()).objects("modules");
  if (modules.size() > kMaxModules) {
    throw InputError("{} lists more than the limit of {} modules", path->string(), kMaxModules);
  }
  return modules;
}

// Its config is that of a language model, so only its name tells.
bool is_named_reranker(const Translation& t) {
  constexpr std::string_view kName = "qwen3-reranker";
  const std::string_view name = t.contents.metadata.string("general.name");
  return t.family.architecture == "qwen3" && equal_ignoring_case(name.substr(0, kName.size()), kName);
}

}  // namespace

void translate_pooling(const Translation& t) {
  bool scores_tokens = is_named_reranker(t);
  for (const JsonObject& module : read_modules(t.contents)) {
    const std::string type = module.string("type").value_or("");
    if (type.ends_with(".Pooling")) {
      t.set_count("pooling_type", pooling_id(module_settings(module, t.contents)));
    } else if (type.ends_with(".LogitScore") && t.family.architecture == "qwen3") {
      scores_tokens = true;
    } else if (!type.ends_with(".Transformer") && !type.ends_with(".Normalize")) {
      module.refuse("type", kUnsupported);
    }
  }
  if (!t.classifies() && !scores_tokens) return;
  t.set_count("pooling_type", kRank);
  t.contents.metadata.set_strings(t.key("classifier.output_labels"), t.classifies()
                                                                         ? std::vector<std::string>{"relevance"}
                                                                         : std::vector<std::string>{"yes", "no"});
  if (t.family.architecture == "qwen3")
    t.contents.metadata.set_string("tokenizer.chat_template.rerank", kRerankTemplate);
}

void add_answer_classifier(const Translation& t) {
  if (t.classifies() || t.contents.metadata.find_integer(t.key("pooling_type")) != kRank) return;
  const fs::path path = find_in_folder(t.contents.path, "tokenizer.json").value_or(t.contents.path / "tokenizer.json");
  const JsonObject vocabulary = JsonObject::read(path).object("model").object("vocab");
  const bool untied = std::ranges::count(t.contents.tensors, "output.weight", &Tensor::name) != 0;
  const auto head =
      std::ranges::find(t.contents.tensors, untied ? "output.weight" : "token_embd.weight", &Tensor::name);
  if (head == t.contents.tensors.end()) throw InputError("the reranker's weights lack lm_head.weight");
  const int64_t width = head->columns();
  std::vector<float> rows(2 * width);
  for (float* row = rows.data(); const char* answer : {"yes", "no"}) {
    const int64_t token = vocabulary.count(answer);
    if (token >= head->rows()) vocabulary.refuse(answer, "which is past the model's tokens");
    quant::info(head->type).decode(head->row(token), row, width);
    row += width;
  }
  if (untied) t.contents.tensors.erase(head);
  t.contents.add("cls.output.weight", quant::Type::kF32, {width, 2}, rows);
}

}  // namespace ridge::format
