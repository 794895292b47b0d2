#include "perf/predict/subject.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/ascii.h"
#include "base/error.h"
#include "format/summary.h"
#include "models/convert/mix.h"
#include "report/numbers.h"

namespace ridge::perf {
namespace {

using format::ModelFile;
using format::Tensor;
using report::metric;

constexpr double kFewestParameters = 20e6, kMostParameters = 4e12;

// What planning reads: gains, biases, each expert's biases, and convolutions.
bool is_read(const Tensor& tensor) {
  return tensor.rows() == 1 || tensor.name.ends_with(".bias") || tensor.name.find("conv1d") != std::string::npos;
}

// The same tensors, in the types of `mix` if there is one. Those that planning reads hold ones, and matrices nothing.
ModelFile outline_of(const ModelFile& file, const models::Mix* mix) {
  constexpr int64_t kMostValues = 1 << 24;
  int64_t longest = 0;
  for (const Tensor& tensor : file.tensors()) {
    if (!is_read(tensor)) continue;
    longest = std::max(longest, tensor.rows() * tensor.columns());
    if (longest > kMostValues)
      throw InputError("{} has {} values, and the limit is {}", tensor.name, longest, kMostValues);
  }
  const auto ones = std::make_shared<std::vector<float>>(longest, 1.F);
  ModelFile::Contents contents{file.source(), file.path(), {}, file.metadata(), {}, {ones}};
  for (const Tensor& tensor : file.tensors()) {
    Tensor outline{tensor.name, mix != nullptr ? models::choose_type(*mix, file, tensor) : tensor.type, tensor.shape};
    if (is_read(tensor)) {
      outline.type = quant::Type::kF32;
      outline.data = reinterpret_cast<const std::byte*>(ones->data());
    }
    contents.tensors.push_back(std::move(outline));
  }
  return ModelFile(std::move(contents));
}

// int8 and int4 run as the block types of those widths.
struct Storage {
  const models::Mix& mix;
  double exact_bits = 0;
};

Storage storage_of(std::string_view quant) {
  if (equal_ignoring_case(quant, "int8")) return {models::find_mix("Q8_0"), 8};
  if (equal_ignoring_case(quant, "int4")) return {models::find_mix("Q4_0"), 4};
  if (equal_ignoring_case(quant, "fp16")) return {models::find_mix("F16")};
  if (equal_ignoring_case(quant, "fp32")) return {models::find_mix("F32")};
  try {
    return {models::find_mix(quant)};
  } catch (const UsageError& error) {
    throw UsageError("{}, int8, int4", error.what());
  }
}

struct Proportions {
  int64_t layers, width, ffn, head, kv_heads, vocabulary;
};

// Llama 3's proportions, with a tied embedding so that a token reads every weight.
Proportions typical_proportions(double parameters) {
  constexpr double kLayerSquares = 13, kWidthPerLayer = 115;  // a layer has 13 width² weights
  const double ideal = std::cbrt(parameters * kWidthPerLayer / kLayerSquares);
  const int64_t head = ideal < 2560 ? 64 : 128, kv_heads = ideal < 1280 ? 4 : ideal < 16500 ? 8 : 16;
  const int64_t width = std::max<int64_t>(std::llround(ideal / (head * kv_heads)), 1) * head * kv_heads;
  const int64_t vocabulary = parameters < 900e6 ? 32000 : 128256;
  const double in_layers = parameters - static_cast<double>(width * vocabulary);
  const int64_t layers = std::max<int64_t>(std::llround(in_layers / (kLayerSquares * width * width)), 1);
  const double ffn = (in_layers / layers / width - 2.0 * (width + head * kv_heads)) / 3;
  return {layers, width, std::max<int64_t>(std::llround(ffn / 256), 1) * 256, head, kv_heads, vocabulary};
}

ModelFile typical_model(const Proportions& size) {
  const auto [layers, width, ffn, head, kv_heads, vocabulary] = size;
  ModelFile::Contents contents;
  contents.metadata.set_string("general.architecture", "llama");
  contents.metadata.set_f32("llama.attention.layer_norm_rms_epsilon", 1e-5F);
  const std::pair<const char*, int64_t> keys[] = {{"block_count", layers},
                                                  {"embedding_length", width},
                                                  {"feed_forward_length", ffn},
                                                  {"context_length", int64_t{128} << 10},
                                                  {"attention.head_count", width / head},
                                                  {"attention.head_count_kv", kv_heads}};
  for (const auto& [key, value] : keys) contents.metadata.set_u32(fmt::format("llama.{}", key), value);
  const auto add = [&](const std::string& name, std::vector<int64_t> shape) {
    contents.tensors.push_back({name + ".weight", quant::Type::kF16, std::move(shape)});
  };
  add("token_embd", {width, vocabulary});
  add("output_norm", {width});
  const std::pair<const char*, std::vector<int64_t>> in_layer[] = {{"attn_norm", {width}},
                                                                   {"attn_q", {width, width}},
                                                                   {"attn_k", {width, head * kv_heads}},
                                                                   {"attn_v", {width, head * kv_heads}},
                                                                   {"attn_output", {width, width}},
                                                                   {"ffn_norm", {width}},
                                                                   {"ffn_gate", {width, ffn}},
                                                                   {"ffn_up", {width, ffn}},
                                                                   {"ffn_down", {ffn, width}}};
  for (int64_t layer = 0; layer < layers; ++layer) {
    for (const auto& [name, shape] : in_layer) add(fmt::format("blk.{}.{}", layer, name), shape);
  }
  return ModelFile(std::move(contents));
}

double block_bits(const Storage& storage) {
  const quant::TypeInfo& type = quant::info(storage.mix.base);
  return storage.exact_bits > 0 ? storage.exact_bits : 8.0 * type.block_bytes / type.block_values;
}

}  // namespace

bool Subject::floats() const { return quant::is_float(format::type_shares(model.file).front().type); }

void Subject::set_cache_type(graph::CacheType type) {
  for (graph::Cache& cache : model.graph.caches) {
    if (cache.kind != graph::CacheKind::kRecurrent) cache.type = type;
  }
}

Subject file_subject(std::string name, const ModelFile& file, std::string_view quant) {
  const models::Mix* mix = quant.empty() ? nullptr : &storage_of(quant).mix;
  Subject subject{std::move(name), models::build_model(outline_of(file, mix)), file.parameters()};
  subject.weight_bytes = (mix != nullptr ? subject.model.file : file).weight_bytes();
  if (mix != nullptr) subject.notes.push_back(fmt::format("The model is quantized to {} from floats.", mix->name));
  return subject;
}

Subject bare_subject(std::optional<double> parameters, std::optional<double> weight_bytes, std::string_view quant) {
  const std::string_view type = quant.empty() ? "F16" : quant;
  const Storage storage = storage_of(type);
  const double count = parameters ? *parameters : 8 * weight_bytes.value() / block_bits(storage);
  if (count < kFewestParameters || count > kMostParameters) {
    throw UsageError("a bare size is from 20M to 4T parameters, not {}; write seven billion as 7B",
                     report::rounded(count));
  }
  const Proportions size = typical_proportions(count);
  Subject subject{.name = fmt::format("{}B parameters in {}", report::rounded(count / 1e9), type),
                  .model = models::build_model(outline_of(typical_model(size), &storage.mix)),
                  .parameters = std::llround(count),
                  .is_bare = true};
  const ModelFile& file = subject.model.file;
  const bool mixed = storage.exact_bits == 0 && storage.mix.mixed;
  const double bits = mixed ? 8.0 * file.weight_bytes() / file.parameters() : block_bits(storage);
  subject.weight_bytes = std::llround(weight_bytes.value_or(count * bits / 8));
  subject.notes.push_back(fmt::format("The weights are {} at {:.3g} bits each, and a token reads them all.",
                                      metric(subject.weight_bytes, "B"), 8.0 * subject.weight_bytes / count));
  subject.notes.push_back(
      fmt::format("The cache and the speeds are those of a typical dense model in {}: {} layers of width {}, with {} "
                  "KV heads of {}.",
                  storage.mix.name, size.layers, size.width, size.kv_heads, size.head));
  return subject;
}

}  // namespace ridge::perf
