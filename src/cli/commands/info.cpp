#include <algorithm>
#include <nlohmann/json.hpp>

#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/kernels.h"
#include "base/error.h"
#include "cli/engine_arguments.h"
#include "cli/letter_case.h"
#include "cli/model_argument.h"
#include "format/diagnosis.h"
#include "format/outline.h"
#include "format/summary.h"
#include "models/convert/mix.h"

namespace ridge::cli {
namespace {

using format::ModelFile;
using format::ValueType;
using Json = nlohmann::ordered_json;

struct Setting {
  const char* label;
  const char* json_key;
  const char* key;  // after the architecture's name if it starts with a dot

  std::string key_in(const ModelFile& model) const {
    return std::string(*key == '.' ? model.architecture() : "") + key;
  }
};

constexpr Setting kSettings[] = {
    {"layers", "layers", ".block_count"},
    {"width", "width", ".embedding_length"},
    {"feed-forward", "feed_forward", ".feed_forward_length"},
    {"heads", "heads", ".attention.head_count"},
    {"KV heads", "kv_heads", ".attention.head_count_kv"},
    {"head size", "head_size", ".attention.key_length"},
    {"experts", "experts", ".expert_count"},
    {"experts used", "experts_used", ".expert_used_count"},
    {"expert width", "expert_width", ".expert_feed_forward_length"},
    {"context", "context", ".context_length"},
    {"sliding window", "sliding_window", ".attention.sliding_window"},
    {"vocabulary", "vocabulary", ".vocab_size"},
    {"rope base", "rope_base", ".rope.freq_base"},
    {"rope scaling", "rope_scaling", ".rope.scaling.type"},
    {"rope factor", "rope_factor", ".rope.scaling.factor"},
    {"temperature", "temperature", "general.sampling.temp"},
    {"top-k", "top_k", "general.sampling.top_k"},
    {"top-p", "top_p", "general.sampling.top_p"},
    {"min-p", "min_p", "general.sampling.min_p"},
};

const char* source_name(const ModelFile& model) {
  return model.source() == format::Source::kGguf ? "GGUF" : "safetensors";
}

Json key_json(const format::Metadata& metadata, const std::string& key) {
  const format::Value& value = *metadata.find(key);
  if (value.array) return {{"type", format::name_of(value.type)}, {"count", value.count}};
  if (value.type == ValueType::kString) return metadata.string(key);
  // Through text, so that an f32 keeps its shortest form. JSON has no NaN or infinity.
  const Json parsed = Json::parse(format::describe_key(metadata, key), nullptr, false);
  return parsed.is_discarded() ? Json() : parsed;
}

Json summary_json(const ModelFile& model) {
  const format::Metadata& metadata = model.metadata();
  const models::Mix* mix = models::declared_mix(model);
  Json json = {{"name", metadata.find_string("general.name").value_or("")},
               {"path", model.path().string()},
               {"format", source_name(model)},
               {"mix", mix != nullptr ? Json(mix->name) : Json()},
               {"architecture", model.architecture()},
               {"parameters", model.parameters()},
               {"weight_bytes", model.weight_bytes()},
               {"chat_template", metadata.has("tokenizer.chat_template")},
               {"types", Json::object()}};
  for (const format::TypeShare& share : format::type_shares(model)) {
    json["types"][std::string(quant::info(share.type).name)] = {{"tensors", share.tensors}, {"bytes", share.bytes}};
  }
  for (const Setting& setting : kSettings) {
    if (metadata.has(setting.key_in(model))) json[setting.json_key] = key_json(metadata, setting.key_in(model));
  }
  return json;
}

std::string with_commas(int64_t number) {
  std::string text = std::to_string(number);
  for (int64_t at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, ",");
  return text;
}

// A size that differs between layers reads as "16 or 4".
std::string describe_setting(const format::Metadata& metadata, const std::string& key) {
  constexpr size_t kMostListed = 4;
  const format::Value& value = *metadata.find(key);
  if (!value.array || (value.type != ValueType::kI32 && value.type != ValueType::kU32))
    return format::describe_key(metadata, key);
  std::vector<int64_t> distinct;
  std::string text;
  for (const int64_t size : metadata.integers(key)) {
    if (std::ranges::count(distinct, size) != 0) continue;
    if (distinct.size() == kMostListed) return format::describe_key(metadata, key);
    distinct.push_back(size);
    text += fmt::format("{}{}", text.empty() ? "" : " or ", size);
  }
  return text;
}

void row(std::string_view label, std::string_view value) { fmt::print("{:<16}{}\n", label, value); }

Json cpu_json(const backends::cpu::Kernels& in_use) {
  Json json = {{"kernels", in_use.name}, {"instruction_set", nullptr}, {"available", Json::array()}};
  for (const backends::cpu::InstructionSet& set : backends::cpu::instruction_sets()) {
    if (!set.supported()) continue;
    json["available"].push_back({{"instruction_set", set.id}, {"has_run_on_hardware", set.proven}});
    if (&set.kernels() == &in_use) json["instruction_set"] = set.id;
  }
  return json;
}

void print_cpu(const backends::cpu::Kernels& in_use) {
  row("CPU kernels", in_use.name);
  for (const backends::cpu::InstructionSet& set : backends::cpu::instruction_sets()) {
    if (!set.supported() || &set.kernels() == &in_use) continue;
    row("", fmt::format("or --instruction-set {}{}", set.id,
                        set.proven ? "" : ", checked only in emulation: run `ridge check` with it first"));
  }
}

void print_summary(const ModelFile& model) {
  const format::Metadata& metadata = model.metadata();
  const models::Mix* mix = models::declared_mix(model);
  const std::string architecture = format::printable(model.architecture());
  if (metadata.has("general.name")) row("name", format::describe_key(metadata, "general.name"));
  row("path", model.path().string());
  row("format", mix != nullptr ? fmt::format("{}, {}", source_name(model), mix->name) : source_name(model));
  row("architecture", architecture);
  row("parameters", with_commas(model.parameters()));
  row("weights", format::describe_size(model));
  for (const format::TypeShare& share : format::type_shares(model)) row("", format::describe(share));
  for (const Setting& setting : kSettings) {
    if (metadata.has(setting.key_in(model))) row(setting.label, describe_setting(metadata, setting.key_in(model)));
  }
  row("chat template", metadata.has("tokenizer.chat_template") ? "yes" : "no");
}

void print_metadata(const format::Metadata& metadata) {
  fmt::print("\n");
  for (const auto& [key, value] : metadata.entries()) {
    fmt::print("{:<44} {}\n", format::printable(key), format::describe_key(metadata, key));
  }
}

void print_tensors(const ModelFile& model) {
  fmt::print("\n");
  for (const format::Tensor& tensor : model.tensors()) {
    std::string shape;
    for (const int64_t size : tensor.shape) shape += fmt::format("{}{}", shape.empty() ? "" : " x ", size);
    fmt::print("{:<32} {:<5} {}\n", format::printable(tensor.name), quant::info(tensor.type).name, shape);
  }
}

class InfoCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Describe a model, and name the CPU kernels in use");
    model_.declare(arguments);
    arguments.flag("--metadata", metadata_, "List every key too");
    arguments.flag("--tensors", tensors_, "List every tensor too, with the row length first");
    arguments.list("--disable", disabled_, "Name the kernels that run without avx512 or avx2");
    declare_instruction_set(arguments, instruction_set_);
    arguments.flag("--json", json_, "Print one JSON object");
    arguments.examples("  ridge info model.gguf --tensors\n  ridge info");
  }

  int run() override {
    const backends::cpu::Kernels& kernels = chosen_kernels();
    if (!model_.is_given() && !metadata_ && !tensors_) {
      json_ ? print_json(Json::object(), kernels) : print_cpu(kernels);
      return 0;
    }
    const ModelFile model = format::open_outline(model_.resolve());
    if (json_) {
      print_json(to_json(model), kernels);
      return 0;
    }
    print_summary(model);
    print_cpu(kernels);
    if (metadata_) print_metadata(model.metadata());
    if (tensors_) print_tensors(model);
    return 0;
  }

 private:
  const backends::cpu::Kernels& chosen_kernels() const {
    backends::BackendOptions options{.instruction_set = instruction_set_};
    for (const std::string& typed : disabled_) {
      const std::string name = lower_case(typed);
      if (name != "avx512" && name != "avx2") throw UsageError("--disable takes avx512 or avx2 here, not '{}'", typed);
      options.disabled.insert(name);
    }
    return backends::cpu::kernels_for(options);
  }

  static void print_json(Json json, const backends::cpu::Kernels& kernels) {
    json["cpu"] = cpu_json(kernels);
    fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
  }

  Json to_json(const ModelFile& model) const {
    Json json = summary_json(model);
    if (metadata_) {
      Json::object_t keys;  // appended to directly, since a look-up in it is linear
      for (const auto& [key, value] : model.metadata().entries())
        keys.emplace_back(key, key_json(model.metadata(), key));
      json["metadata"] = std::move(keys);
    }
    if (tensors_) {
      Json& tensors = json["tensors"] = Json::array();
      for (const format::Tensor& tensor : model.tensors()) {
        tensors.push_back({{"name", tensor.name}, {"type", quant::info(tensor.type).name}, {"shape", tensor.shape}});
      }
    }
    return json;
  }

  ModelArgument model_;
  std::vector<std::string> disabled_;
  std::string instruction_set_;
  bool metadata_ = false;
  bool tensors_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_info_command() { return std::make_unique<InfoCommand>(); }

}  // namespace ridge::cli
