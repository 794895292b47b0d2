#include "format/gguf_writer.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "format/bytes.h"
#include "format/diagnosis.h"

namespace ridge::format {
namespace {

constexpr uint32_t kVersion = 3;
constexpr uint64_t kAlignment = 32;

std::string padding_after(uint64_t bytes, uint64_t alignment) {
  return std::string(round_up(bytes, alignment) - bytes, '\0');
}

void append_key(std::string& out, std::string_view key, const Value& value) {
  append_string(out, key);
  if (value.array) append(out, ValueType::kArray);
  append(out, value.type);
  if (value.array) append(out, value.count);
  out += value.encoded;
}

// General keys go first and the vocabulary last, for tools that fetch only the start of a file.
std::vector<std::string> usual_order(const Metadata& metadata) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : metadata.entries()) {
    if (key != "general.alignment") keys.push_back(key);  // ours is the default
  }
  std::ranges::stable_partition(keys, [](const std::string& key) { return key.starts_with("general."); });
  return keys;
}

std::string header(const Metadata& metadata, const std::vector<std::string>& keys, std::span<const Tensor> tensors,
                   uint64_t alignment) {
  std::string out = "GGUF";
  append(out, kVersion);
  append<uint64_t>(out, tensors.size());
  append<uint64_t>(out, keys.size());
  for (const std::string& key : keys) append_key(out, key, *metadata.find(key));
  uint64_t offset = 0;
  for (const Tensor& tensor : tensors) {
    check_shape(tensor);
    append_string(out, tensor.name);
    append(out, static_cast<uint32_t>(tensor.shape.size()));
    for (const int64_t size : tensor.shape) append(out, size);
    append(out, tensor.type);
    append(out, offset);
    offset += round_up(tensor.bytes(), alignment);
  }
  return out + padding_after(out.size(), alignment);
}

}  // namespace

GgufWriter::GgufWriter(const std::filesystem::path& path, const Metadata& metadata, std::span<const Tensor> tensors,
                       const std::vector<std::string>& keys)
    : file_(path),
      alignment_(keys.empty() ? kAlignment : metadata.find_integer("general.alignment").value_or(kAlignment)) {
  const std::string start = header(metadata, keys.empty() ? usual_order(metadata) : keys, tensors, alignment_);
  uint64_t total = start.size();
  for (const Tensor& tensor : tensors) total += round_up(sizes_.emplace_back(tensor.bytes()), alignment_);
  file_.reserve(total);
  file_.write(start);
}

void GgufWriter::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    if (current_ == sizes_.size()) throw Error("a GGUF was given {} bytes past its last tensor", bytes.size());
    const uint64_t count = std::min<uint64_t>(bytes.size(), sizes_[current_] - written_);
    file_.write({reinterpret_cast<const char*>(bytes.data()), count});
    bytes = bytes.subspan(count);
    written_ += count;
    if (written_ < sizes_[current_]) continue;
    file_.write(padding_after(written_, alignment_));
    written_ = 0;
    ++current_;
  }
}

void GgufWriter::finish() {
  if (current_ != sizes_.size()) throw Error("a GGUF was given only {} of its {} tensors", current_, sizes_.size());
  file_.commit();
}

std::string to_gguf_bytes(const Metadata& metadata, std::span<const Tensor> tensors) {
  std::string out = header(metadata, usual_order(metadata), tensors, kAlignment);
  for (const Tensor& tensor : tensors) {
    for (int64_t row = 0; row < tensor.rows(); ++row) {
      out.append(reinterpret_cast<const char*>(tensor.row(row)), tensor.row_bytes());
    }
    out += padding_after(tensor.bytes(), kAlignment);
  }
  return out;
}

}  // namespace ridge::format
