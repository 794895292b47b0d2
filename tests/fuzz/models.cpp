// Whole models, from their files to a step on the CPU. An input holds only headers and settings; the weights are zeros.

#include <nlohmann/json.hpp>
#include <set>

#include "base/arithmetic.h"
#include "engine/runtime.h"
#include "format/bytes.h"
#include "format/gguf_writer.h"
#include "format/readers.h"
#include "format/tensor_views.h"
#include "fuzz/files.h"
#include "fuzz/tiny_llama.h"
#include "models/adapter.h"
#include "support/files.h"

namespace ridge::fuzz {
namespace {

constexpr int64_t kMostWeightBytes = 8 << 20;

// A step costs as much as a hundred parses, so each set of keys and shapes gets one.
bool is_new(const models::Model& model) {
  static std::set<size_t> seen;
  std::string all = std::to_string(model.graph.nodes.size());
  for (const auto& [key, value] : model.file.metadata().entries()) {
    if (key.starts_with(model.file.architecture())) all += value.encoded;
  }
  for (const format::Tensor& tensor : model.file.tensors()) all += std::to_string(tensor.bytes());
  for (const graph::Weight weight : models::adapter_weights(model))
    all += weight->name + std::to_string(weight->bytes());
  return seen.insert(std::hash<std::string>()(all)).second;
}

void take_a_step(models::Model model) {
  expect(model.layers() > 0 && model.vocabulary > 0, "a model has layers and tokens");
  if (!is_new(model)) return;
  const bool pooled = model.pooling != models::Pooling::kNone || model.file.architecture() == "bert";
  const engine::Request request{.prompt = {0, model.vocabulary - 1}, .max_tokens = pooled ? 0 : 1};
  engine::Runtime runtime(std::move(model),
                          {.device = "cpu", .backend = {.threads = 1}, .context = 8, .batch_rows = 8});
  runtime.engine().start(runtime.engine().create(), request);
  runtime.engine().run([](const engine::Event& /*event*/) {});
}

void run_folder(std::string_view input) { take_a_step(models::build_model(format::ModelFile::open(unpack(input)))); }

// For a list of names and shapes, as tests/fixtures/models has them.
std::string header_of(const nlohmann::json& tensors) {
  nlohmann::json header;
  int64_t end = 0;
  for (const nlohmann::json& entry : tensors) {
    const bool raw = entry.back() == "U8" || entry.back() == "F8_E4M3";
    int64_t bytes = raw ? 1 : 2;
    for (const int64_t size : entry[1]) bytes *= size;
    header[entry[0]] = {{"dtype", raw ? entry.back() : nlohmann::json("F16")},
                        {"shape", entry[1]},
                        {"data_offsets", {end, end + bytes}}};
    end += bytes;
  }
  return header.dump();
}

nlohmann::json record_of(const std::string& name) {
  return nlohmann::json::parse(test_file("fixtures/models/" + name + ".json"));
}

Seeds recorded_folders() {
  Seeds seeds;
  for (const char* name : {"llama_llama3", "mistral3", "mixtral", "phi3_long", "qwen2_mixed", "qwen3_yarn", "qwen3moe",
                           "qwen3_embedding", "qwen3_reranker", "qwen35", "deepseek_v3", "gemma3", "gemma4_experts",
                           "gemma4_small", "gpt2", "gpt_oss_mxfp4", "bert", "bert_cross_encoder"}) {
    nlohmann::json record = record_of(name);
    Files files = {{"config.json", record["config"].dump()}, {"model.header", header_of(record["tensors"])}};
    for (const auto& file : record["files"].items()) files.emplace_back(file.key(), file.value().dump());
    files.emplace_back("tokenizer.json", R"({"model": {"vocab": {"yes": 1, "no": 2}}})");
    seeds.push_back(archive_of(files));
  }
  return seeds;
}

// A Llama in two shards, with a matrix in FP8 and every file of settings.
std::string sharded_folder() {
  nlohmann::json record = record_of("llama");
  nlohmann::json& tensors = record["tensors"];
  const nlohmann::json matrix =
      *std::ranges::find_if(tensors, [](const nlohmann::json& entry) { return entry[1].size() == 2; });
  const std::string name = matrix[0];
  const nlohmann::json second = {{name, matrix[1], "F8_E4M3"}, {name + "_scale", nlohmann::json::array({1})}};
  tensors.erase(std::find(tensors.begin(), tensors.end(), matrix));
  record["config"]["quantization_config"] = {{"quant_method", "fp8"}, {"weight_block_size", {32, 32}}};
  const nlohmann::json index = {{"weight_map", {{tensors[0][0], "a.safetensors"}, {name, "b.safetensors"}}}};
  return archive_of({{"config.json", record["config"].dump()},
                     {"model.safetensors.index.json", index.dump()},
                     {"a.header", header_of(tensors)},
                     {"b.header", header_of(second)},
                     {"generation_config.json", R"({"eos_token_id": [1, 2], "temperature": 0.7, "top_k": 20})"},
                     {"tokenizer_config.json", R"({"chat_template": [{"name": "tool_use", "template": "x"}]})"},
                     {"additional_chat_templates/rag.jinja", "y"}});
}

Seeds folder_seeds() {
  Seeds seeds = recorded_folders();
  seeds.push_back(sharded_folder());
  return seeds;
}

void run_gguf_model(std::string_view input) {
  format::ModelFile::Contents contents = format::parse_gguf(input, nullptr, format::Scope::kHeader);
  for (int64_t bytes = 0; format::Tensor & tensor : contents.tensors) {
    if ((bytes += tensor.bytes()) > kMostWeightBytes) return;
    std::byte* data = format::allocate(tensor, contents.storage);
    // Divisors of the rotation's frequencies may not be zero.
    if (tensor.name.starts_with("rope_")) std::fill_n(data, tensor.bytes(), std::byte{0x3f});
  }
  take_a_step(models::build_model(format::ModelFile(std::move(contents))));
}

Seeds gguf_model_seeds() {
  Seeds seeds;
  for (const std::string& archive : recorded_folders()) {
    const auto folder = format::ModelFile::open(unpack(archive));
    std::string bytes = format::to_gguf_bytes(folder.metadata(), folder.tensors());
    for (const format::Tensor& tensor : folder.tensors()) bytes.resize(bytes.size() - round_up(tensor.bytes(), 32));
    seeds.push_back(std::move(bytes));
  }
  return seeds;
}

// A GGUF or a PEFT folder, for the model of tests/cli/tiny_model.py.
void run_adapter(std::string_view input) {
  static const format::ModelFile kBase(tiny_llama({}, 645, 64, 2));
  const models::AdapterChoice choice{input.starts_with("GGUF") ? file_of(input, "adapter.gguf") : unpack(input)};
  take_a_step(models::load_model(kBase, {&choice, 1}));
}

Seeds adapter_seeds() {
  Seeds seeds = {test_file("fixtures/adapters/plain.gguf")};
  for (const std::string folder : {"fixtures/adapters/plain/", "fixtures/adapters/patterns/"}) {
    const std::string weights = test_file(folder + "adapter_model.safetensors");
    seeds.push_back(archive_of({{"adapter_config.json", test_file(folder + "adapter_config.json")},
                                {"adapter_model.header", weights.substr(8, format::load<uint64_t>(weights))}}));
  }
  return seeds;
}

}  // namespace

std::vector<Target> model_targets() {
  return {
      {"folder", run_folder, folder_seeds, "format/hugging_face/*.cpp format/hugging_face/families/*.cpp", 16384, 100},
      {"gguf_model", run_gguf_model, gguf_model_seeds, "models/*.cpp models/architectures/*.cpp", 8192, 500},
      {"adapter", run_adapter, adapter_seeds, "models/adapter*.cpp", 16384, 300}};
}

}  // namespace ridge::fuzz
