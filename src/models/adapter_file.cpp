#include "models/adapter_file.h"

#include "base/ascii.h"
#include "base/error.h"
#include "format/diagnosis.h"

namespace ridge::models {
namespace {

namespace fs = std::filesystem;
using format::printable;

void check_gguf_keys(const format::ModelFile& file, const format::ModelFile& base) {
  const format::Metadata& keys = file.metadata();
  if (keys.find_string("general.type") != "adapter") throw InputError("this GGUF is no adapter");
  if (const std::string_view type = keys.string("adapter.type"); type != "lora") {
    throw InputError("adapter.type is {}, and only lora is supported", printable(type));
  }
  if (keys.has("adapter.alora.invocation_tokens")) throw InputError("activated LoRA (aLoRA) is not supported");
  if (file.architecture() != base.architecture()) {
    throw InputError("it is for a {} model, and this one is {}", printable(file.architecture()), base.architecture());
  }
}

Adapter read_gguf_adapter(const format::ModelFile& file, const format::ModelFile& base) {
  constexpr std::string_view kDown = ".lora_a", kUp = ".lora_b";
  check_gguf_keys(file, base);
  const double alpha = file.metadata().find_number("adapter.lora.alpha").value_or(0);
  Adapter adapter{.storage = {std::make_shared<format::ModelFile>(file)}};
  for (const format::Tensor& tensor : file.tensors()) {
    if (!tensor.name.ends_with(kDown) && !tensor.name.ends_with(kUp)) {
      throw InputError("it holds the tensor {}, which is no low-rank update", printable(tensor.name));
    }
    const std::string matrix = tensor.name.substr(0, tensor.name.size() - kDown.size());
    const format::Tensor& up = file.tensor(matrix + std::string(kUp));
    const double scale = alpha == 0 ? 1 : alpha / static_cast<double>(up.columns());
    adapter.updates[matrix] = {file.tensor(matrix + std::string(kDown)), up, static_cast<float>(scale)};
  }
  return adapter;
}

}  // namespace

Adapter read_adapter(const fs::path& path, const format::ModelFile& base) {
  std::error_code error;
  if (fs::is_directory(path, error)) return read_peft_adapter(path, base);
  const std::string extension = path.extension();
  if (fs::exists(path, error) &&
      (equal_ignoring_case(extension, ".safetensors") || equal_ignoring_case(extension, ".json"))) {
    return read_peft_adapter(fs::absolute(path).parent_path(), base);
  }
  const format::ModelFile file = format::ModelFile::open(path);
  return format::naming_file(path.string(), [&] { return read_gguf_adapter(file, base); });
}

}  // namespace ridge::models
