#include "format/ollama/model.h"

#include <algorithm>

#include "base/error.h"
#include "base/text_file.h"
#include "format/diagnosis.h"
#include "format/hugging_face/json_object.h"
#include "format/ollama/manifest.h"

namespace ridge::format::ollama {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxLayerTextBytes = 1 << 20;
constexpr int64_t kControlToken = 3;
constexpr size_t kMaxStops = 64;

class Reader {
 public:
  Reader(const fs::path& manifest, Scope scope) {
    const fs::path store = store_of(manifest);
    const std::vector<Layer> layers = read_manifest(manifest);
    contents = read_gguf(std::ranges::find(layers, "model", &Layer::kind)->blob(store), scope);
    contents.path = manifest;
    contents.files.push_back(manifest);
    naming_file(manifest.string(), [&] { translate_dialect(contents); });
    for (const Layer& layer : layers) {
      const auto text = [&] { return read_file(layer.blob(store), kMaxLayerTextBytes); };
      if (layer.kind == "system") contents.metadata.set_string("general.system_prompt", text());
      if (layer.kind == "params") apply_parameters(JsonObject::parse(text(), "Ollama's parameters"));
      if (layer.kind == "template" || layer.kind == "prompt") apply_template(text());
      if (layer.kind == "messages") notes.emplace_back("the Modelfile's MESSAGE lines are left out");
    }
  }

  ModelFile::Contents contents;
  std::vector<std::string> notes;

 private:
  void apply_template(const std::string& source) {
    if (contents.metadata.has("tokenizer.chat_template")) {
      notes.emplace_back("the GGUF's own chat template is used, and not Ollama's TEMPLATE");
      return;
    }
    try {
      contents.metadata.set_string("tokenizer.chat_template", to_jinja(source));
    } catch (const InputError& error) {
      notes.push_back(fmt::format("Ollama's TEMPLATE is not used: {}. --chat-template takes one", error.what()));
    }
  }

  void apply_parameters(const JsonObject& parameters) {
    std::string unused;
    for (const std::string& key : parameters.keys()) {
      if (key == "temperature" || key == "top_k" || key == "top_p" || key == "min_p") {
        const std::string name = "general.sampling." + (key == "temperature" ? "temp" : key);
        const double value = std::clamp<double>(*parameters.number(key), -1, 1 << 30);
        key == "top_k" ? contents.metadata.set_i32(name, static_cast<int32_t>(value))
                       : contents.metadata.set_f32(name, static_cast<float>(value));
      } else if (key == "stop") {
        for (const std::string& stop : end_on(parameters.strings(key))) unused += ", stop " + printable(stop, 40);
      } else if (key != "repeat_penalty" || parameters.number(key) != 1) {
        unused += ", " + printable(key, 40);
      }
    }
    if (!unused.empty()) notes.push_back("these parameters of Ollama's are not used: " + unused.substr(2));
  }

  // Returns the stop strings that are no control tokens.
  std::vector<std::string> end_on(const std::vector<std::string>& stops) {
    constexpr std::string_view kEnds = "tokenizer.ggml.eos_token_ids";
    if (stops.size() > kMaxStops) throw InputError("Ollama's parameters have more than {} stop strings", kMaxStops);
    Metadata& keys = contents.metadata;
    if (!keys.has("tokenizer.ggml.token_type")) return stops;
    const std::vector<std::string_view> tokens = keys.strings("tokenizer.ggml.tokens");
    const std::vector<int64_t> types = keys.integers("tokenizer.ggml.token_type");
    std::vector<int32_t> ends;
    if (keys.has(kEnds)) std::ranges::copy(keys.integers(kEnds), std::back_inserter(ends));
    std::vector<std::string> others;
    for (const std::string& stop : stops) {
      const int64_t id = std::ranges::find(tokens, stop) - tokens.begin();
      const bool is_control = id < std::min(std::ssize(tokens), std::ssize(types)) && types[id] == kControlToken;
      is_control ? ends.push_back(static_cast<int32_t>(id)) : others.push_back(stop);
    }
    if (!ends.empty()) keys.set_i32s(kEnds, ends);
    return others;
  }
};

}  // namespace

ModelFile::Contents read_model(const fs::path& manifest, Scope scope) { return Reader(manifest, scope).contents; }

std::vector<std::string> notes_on(const fs::path& manifest) {
  return store_of(manifest).empty() ? std::vector<std::string>() : Reader(manifest, Scope::kMetadata).notes;
}

std::vector<fs::path> adapters_of(const fs::path& manifest) {
  const fs::path store = store_of(manifest);
  if (store.empty()) return {};
  std::vector<fs::path> paths;
  for (const Layer& layer : read_manifest(manifest)) {
    if (layer.kind == "adapter") paths.push_back(layer.blob(store));
  }
  return paths;
}

}  // namespace ridge::format::ollama
