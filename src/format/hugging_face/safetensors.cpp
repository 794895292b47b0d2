#include "format/hugging_face/safetensors.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/mapped_file.h"
#include "format/bytes.h"
#include "format/diagnosis.h"
#include "format/hugging_face/folder.h"
#include "format/hugging_face/json_object.h"

namespace ridge::format {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLengthBytes = sizeof(uint64_t);
constexpr size_t kMaxDimensions = 8;
constexpr std::string_view kIndexName = "model.safetensors.index.json";

constexpr auto kRawTypeBytes = std::to_array<std::pair<std::string_view, int>>(
    {{"U8", 1}, {"I8", 1}, {"BOOL", 1}, {"F8_E4M3", 1}, {"F8_E8M0", 1}, {"I32", 4}, {"I64", 8}});

std::string_view header_of(std::string_view bytes) {
  if (bytes.size() <= kLengthBytes || bytes[kLengthBytes] != '{') {
    reject_impostor(bytes);
    throw InputError("this is not a safetensors file: it starts with \"{}\"", printable(bytes.substr(0, 64), 40));
  }
  const auto length = load<uint64_t>(bytes);
  if (length > bytes.size() - kLengthBytes) {
    throw InputError("the file is truncated or damaged: its header claims {} bytes, but the file has {} in all", length,
                     bytes.size());
  }
  return bytes.substr(kLengthBytes, length);
}

// Of any type that is known, and as yet without data.
RawTensor describe(const std::string& name, const JsonObject& entry, const std::string& origin) {
  RawTensor raw = {name, entry.string("dtype").value_or(""), entry.integers("shape")};
  const std::optional<quant::Type> type = quant::find_type(raw.dtype);
  const auto* other = std::ranges::find(kRawTypeBytes, raw.dtype, &std::pair<std::string_view, int>::first);
  if (type ? !quant::is_float(*type) : other == kRawTypeBytes.end()) entry.refuse("dtype", kReadableTypes);
  if (!entry.has("shape") || raw.shape.size() > kMaxDimensions) entry.refuse("shape", "but must list up to 8 sizes");
  if (raw.shape.empty()) raw.shape = {1};
  std::ranges::reverse(raw.shape);
  const Tensor tensor = {name, type.value_or(quant::Type::kF32), raw.shape};
  naming_file(origin, [&tensor] { check_shape(tensor); });
  raw.bytes = type ? tensor.bytes() : tensor.rows() * tensor.columns() * other->second;
  return raw;
}

// Returns the names of the file's tensors.
std::set<std::string> add_file(const fs::path& path, ModelFile::Contents& contents, std::vector<RawTensor>& raw) {
  const auto file = std::make_shared<const MappedFile>(path);
  contents.storage.push_back(file);
  contents.files.push_back(path);
  std::set<std::string> names;
  const size_t earlier = raw.size();
  for (Tensor& tensor : parse_safetensors(file->bytes(), path.string(), &raw)) {
    tensor.mapped = true;
    names.insert(tensor.name);
    contents.tensors.push_back(std::move(tensor));
  }
  for (size_t i = earlier; i < raw.size(); ++i) names.insert(raw[i].name);
  return names;
}

void add_shards(const fs::path& index_path, ModelFile::Contents& contents, std::vector<RawTensor>& raw) {
  contents.files.push_back(index_path);
  const JsonObject index = JsonObject::read(index_path);
  const JsonObject weight_map = index.object("weight_map");
  std::map<std::string, std::vector<std::string>> shards;
  for (const std::string& tensor : weight_map.keys()) {
    const std::string shard = *weight_map.string(tensor);
    if (!is_plain_name(shard)) weight_map.refuse(tensor, "but must name a file of the same folder");
    shards[shard].push_back(tensor);
  }
  if (shards.empty()) index.refuse("weight_map", "but must list the tensors");
  std::set<fs::path> seen;
  int number = 0;
  for (const auto& [shard, tensors] : shards) {
    ++number;
    const std::optional<fs::path> path = find_in_folder(index_path.parent_path(), shard);
    if (!path) {
      throw InputError("shard {} of {} is missing: {}. Download it into the same folder", number, shards.size(),
                       (index_path.parent_path() / printable(shard)).string());
    }
    // Links and letter case can give one large file any number of names.
    if (std::error_code unknown; !seen.insert(fs::canonical(*path, unknown)).second && !unknown) {
      weight_map.refuse(tensors.front(), "but that is the same file as another shard");
    }
    const std::set<std::string> held = add_file(*path, contents, raw);
    for (const std::string& tensor : tensors) {
      if (!held.contains(tensor)) weight_map.refuse(tensor, "but that file has no such tensor");
    }
  }
}

// The weights of a folder that has neither of the usual names.
fs::path only_weights(const fs::path& folder) {
  const std::vector<fs::path> files = files_with_extension(folder, ".safetensors");
  if (files.empty()) {
    const bool pickled = !files_with_extension(folder, ".bin").empty() || !files_with_extension(folder, ".pth").empty();
    throw InputError("{} has no .safetensors file. {}", folder.string(),
                     pickled ? "Ridge does not read PyTorch checkpoints: save the model again with save_pretrained()"
                             : "Download the model's weights into it");
  }
  if (files.size() > 1 || files[0].filename().string().find("-of-") != std::string::npos) {
    throw InputError("{} holds shards but not {}, which lists them. Download it too", folder.string(), kIndexName);
  }
  return files[0];
}

}  // namespace

std::vector<Tensor> parse_safetensors(std::string_view bytes, const std::string& origin, std::vector<RawTensor>* raw) {
  const std::string_view text = naming_file(origin, [bytes] { return header_of(bytes); });
  const JsonObject header = JsonObject::parse(text, origin);
  const uint64_t start = kLengthBytes + text.size();
  std::vector<Tensor> tensors;
  std::vector<Extent> extents;
  const std::vector<std::string> names = header.keys();
  uint64_t needed = 0;
  for (const std::string& name : names) {
    if (name == "__metadata__") continue;
    const JsonObject entry = header.object(name);
    RawTensor tensor = describe(name, entry, origin);
    const std::vector<int64_t> range = entry.integers("data_offsets");
    if (range.size() != 2 || range[0] < 0 || range[1] < range[0] || range[1] - range[0] != tensor.bytes) {
      entry.refuse("data_offsets", fmt::format("but must span the tensor's {} bytes", tensor.bytes));
    }
    needed = std::max(needed, start + range[1]);
    if (needed <= bytes.size()) tensor.data = reinterpret_cast<const std::byte*>(bytes.data()) + start + range[0];
    extents.push_back({name, tensor.data, tensor.bytes});
    if (const std::optional<quant::Type> type = quant::find_type(tensor.dtype)) {
      tensors.push_back({name, *type, tensor.shape, tensor.data});
    } else {
      if (raw == nullptr) entry.refuse("dtype", kReadableTypes);
      raw->push_back(std::move(tensor));
    }
  }
  naming_file(origin, [&] {
    if (needed > bytes.size()) throw_truncated(bytes.size(), needed);
    check_no_overlap(std::move(extents));
  });
  return tensors;
}

std::vector<RawTensor> read_safetensors(const fs::path& folder, ModelFile::Contents& contents) {
  const std::optional<fs::path> whole = find_in_folder(folder, "model.safetensors");
  const std::optional<fs::path> index = find_in_folder(folder, kIndexName);
  std::vector<RawTensor> raw;
  if (index && !whole) {
    add_shards(*index, contents, raw);
  } else {
    add_file(whole ? *whole : only_weights(folder), contents, raw);
  }
  return raw;
}

}  // namespace ridge::format
