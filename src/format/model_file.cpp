#include "format/model_file.h"

#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "format/diagnosis.h"
#include "format/ollama/manifest.h"
#include "format/ollama/model.h"
#include "format/readers.h"

namespace ridge::format {
namespace {

ModelFile::Contents read(const std::filesystem::path& path, Scope scope) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) return read_hugging_face(path, scope);
  return ollama::store_of(path).empty() ? read_gguf(path, scope) : ollama::read_model(path, scope);
}

}  // namespace

struct ModelFile::State {
  Contents contents;
  std::unordered_map<std::string_view, const Tensor*> by_name;

  std::string name() const { return contents.path.empty() ? "the model" : contents.path.string(); }
};

void ModelFile::Contents::add(std::string name, quant::Type type, std::vector<int64_t> shape,
                              const std::vector<float>& values) {
  Tensor tensor = {std::move(name), type, std::move(shape)};
  check_shape(tensor);
  if (tensor.rows() * tensor.columns() != std::ssize(values)) {
    throw Error("tensor {} needs {} values, not {}", tensor.name, tensor.rows() * tensor.columns(), values.size());
  }
  const auto bytes = std::make_shared<std::vector<std::byte>>(tensor.bytes());
  quant::info(type).encode(values.data(), bytes->data(), std::ssize(values));
  tensor.data = bytes->data();
  storage.push_back(bytes);
  tensors.push_back(std::move(tensor));
}

ModelFile ModelFile::open(const std::filesystem::path& path) { return ModelFile(read(path, Scope::kEverything)); }

ModelFile ModelFile::open_metadata(const std::filesystem::path& path) {
  return ModelFile(read(path, Scope::kMetadata));
}

ModelFile ModelFile::from_gguf_bytes(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return ModelFile(parse_gguf(*owner, owner, Scope::kEverything));
}

ModelFile::ModelFile(Contents contents) {
  const auto state = std::make_shared<State>();
  state->contents = std::move(contents);
  for (const Tensor& tensor : state->contents.tensors) {
    if (!state->by_name.emplace(tensor.name, &tensor).second) {
      throw InputError("{} has two tensors named {}", state->name(), printable(tensor.name));
    }
  }
  state_ = state;
}

Source ModelFile::source() const { return state_->contents.source; }
const std::filesystem::path& ModelFile::path() const { return state_->contents.path; }
const std::vector<std::filesystem::path>& ModelFile::files() const { return state_->contents.files; }
const Metadata& ModelFile::metadata() const { return state_->contents.metadata; }
const std::vector<Tensor>& ModelFile::tensors() const { return state_->contents.tensors; }

const Tensor* ModelFile::find(std::string_view name) const {
  const auto found = state_->by_name.find(name);
  return found == state_->by_name.end() ? nullptr : found->second;
}

const Tensor& ModelFile::tensor(std::string_view name) const {
  if (const Tensor* found = find(name)) return *found;
  throw InputError("{} lacks the tensor {}", state_->name(), name);
}

int64_t ModelFile::parameters() const {
  int64_t total = 0;
  for (const Tensor& tensor : tensors()) {
    if (!tensor.name.starts_with("rope_")) total += tensor.rows() * tensor.columns();
  }
  return total;
}

int64_t ModelFile::weight_bytes() const {
  int64_t total = 0;
  for (const Tensor& tensor : tensors()) total += tensor.bytes();
  return total;
}

}  // namespace ridge::format
