#include <algorithm>
#include <bit>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "format/bytes.h"
#include "format/diagnosis.h"
#include "format/readers.h"

namespace ridge::format {
namespace {

constexpr uint64_t kMaxTensors = uint64_t{1} << 20;
constexpr uint64_t kMaxKeys = uint64_t{1} << 16;
constexpr uint64_t kMaxNameBytes = 65535;
constexpr uint64_t kMaxArrayElements = uint64_t{1} << 26;
constexpr int kMaxArrayDepth = 8;
constexpr uint32_t kMaxDimensions = 4;
constexpr int64_t kDefaultAlignment = 32;
constexpr int64_t kMaxAlignment = int64_t{1} << 30;
constexpr uint64_t kMaxOffset = uint64_t{1} << 60;

// GGUF's other tensor types, so that a refusal can name them.
constexpr std::pair<uint32_t, std::string_view> kUnsupportedTypes[] = {
    {4, "Q4_2"},   {5, "Q4_3"},   {9, "Q8_1"},   {15, "Q8_K"},     {24, "I8"},       {25, "I16"},
    {26, "I32"},   {27, "I64"},   {28, "F64"},   {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"},
    {34, "TQ1_0"}, {35, "TQ2_0"}, {40, "NVFP4"}, {41, "Q1_0"},     {42, "Q2_0"},     {43, "F8_E4M3"},
};

quant::Type tensor_type(uint32_t id, std::string_view tensor) {
  std::string supported;
  for (const quant::TypeInfo& type : quant::all_types()) {
    if (static_cast<uint32_t>(type.type) == id) return type.type;
    supported += fmt::format("{}{}", supported.empty() ? "" : ", ", type.name);
  }
  std::string found = fmt::format("the unknown type id {}", id);
  for (const auto& [other, name] : kUnsupportedTypes) {
    if (other == id) found = fmt::format("the type {}", name);
  }
  throw InputError("tensor {} has {}, and Ridge reads only {}. Choose another file of the model, such as Q4_K_M",
                   printable(tensor), found, supported);
}

// The bytes end before the header does.
class CutShort : public InputError {
 public:
  using InputError::InputError;
};

// Every count is checked against a limit and against the bytes that remain before anything is allocated for it.
class Parser {
 public:
  Parser(std::string_view bytes, std::shared_ptr<const void> owner) : bytes_(bytes), owner_(std::move(owner)) {}

  ModelFile::Contents parse(Scope scope) {
    check_magic_and_version();
    const uint64_t tensors = read_count("tensors", kMaxTensors);
    const uint64_t keys = read_count("keys", kMaxKeys);
    ModelFile::Contents contents = {.storage = {owner_}};
    for (uint64_t i = 0; i < keys; ++i) read_key(contents.metadata);
    if (scope == Scope::kMetadata) return contents;
    std::vector<uint64_t> offsets;
    for (uint64_t i = 0; i < tensors; ++i) {
      contents.tensors.push_back(read_tensor());
      offsets.push_back(read<uint64_t>());
    }
    if (scope == Scope::kHeader) return contents;
    locate_data(contents.tensors, offsets, alignment(contents.metadata));
    return contents;
  }

 private:
  std::string_view take(uint64_t count) {
    if (count > bytes_.size() - at_) {
      throw CutShort("the file is truncated or damaged: {} needs {} bytes at offset {}, but the file has {} in all",
                     place(), count, at_, bytes_.size());
    }
    at_ += count;
    return {bytes_.data() + at_ - count, count};
  }

  template <class T>
  T read() {
    return load<T>(take(sizeof(T)));
  }

  uint64_t read_count(std::string_view what, uint64_t limit) {
    const auto count = read<uint64_t>();
    if (count > limit) {
      throw InputError("the file is damaged: {} claims {} {}, and the limit is {}", place(), count, what, limit);
    }
    return count;
  }

  std::string_view read_name(std::string_view kind) {
    kind_ = {};
    name_ = take(read_count("bytes in a name", kMaxNameBytes));
    kind_ = kind;
    return name_;
  }

  std::string place() const { return kind_.empty() ? "the header" : fmt::format("{} {}", kind_, printable(name_)); }

  void check_magic_and_version() {
    if (!bytes_.starts_with("GGUF")) {
      reject_impostor(bytes_);
      if (bytes_.size() > 10 && bytes_.substr(8, 2) == "{\"") {
        throw InputError("this is a safetensors file. Give the folder that holds it and config.json");
      }
      throw InputError("this is not a GGUF file: it starts with \"{}\"", printable(bytes_.substr(0, 64), 40));
    }
    take(4);
    const auto version = read<uint32_t>();
    if (version == 2 || version == 3) return;
    if (version == 2 << 24 || version == 3 << 24) throw InputError("this GGUF is big-endian; get a little-endian one");
    throw InputError("this is GGUF version {}, and Ridge reads versions 2 and 3", version);
  }

  ValueType read_value_type() {
    const auto id = read<uint32_t>();
    if (id > static_cast<uint32_t>(ValueType::kF64)) throw InputError("{} has the unknown value type {}", place(), id);
    return static_cast<ValueType>(id);
  }

  Value read_value(ValueType type, int depth) {
    if (depth > kMaxArrayDepth) throw InputError("{} nests arrays more than {} deep", place(), kMaxArrayDepth);
    Value value = {.type = type, .array = type == ValueType::kArray};
    if (value.array) {
      value.type = read_value_type();
      value.count = read_count("elements", kMaxArrayElements);
    }
    const uint64_t begin = at_;
    if (value.type == ValueType::kString) {
      for (uint64_t i = 0; i < value.count; ++i) take(read<uint64_t>());
    } else if (value.type == ValueType::kArray) {
      for (uint64_t i = 0; i < value.count; ++i) read_value(ValueType::kArray, depth + 1);
    } else {
      take(value.count * fixed_bytes(value.type));
    }
    value.encoded = bytes_.substr(begin, at_ - begin);
    return value;
  }

  void read_key(Metadata& metadata) {
    const std::string_view key = read_name("key");
    if (metadata.has(key)) throw InputError("{} appears twice", place());
    Value value = read_value(read_value_type(), 1);
    value.owner = owner_;
    metadata.set(key, std::move(value));
  }

  Tensor read_tensor() {
    Tensor tensor = {.name = std::string(read_name("tensor"))};
    const auto dimensions = read<uint32_t>();
    if (dimensions > kMaxDimensions) {
      throw InputError("{} has {} dimensions, and the limit is {}", place(), dimensions, kMaxDimensions);
    }
    tensor.shape.assign(std::max(dimensions, 1U), 1);
    for (uint32_t i = 0; i < dimensions; ++i) tensor.shape[i] = read<int64_t>();
    tensor.type = tensor_type(read<uint32_t>(), tensor.name);
    check_shape(tensor);
    return tensor;
  }

  static uint64_t alignment(const Metadata& metadata) {
    const int64_t bytes = metadata.find_integer("general.alignment").value_or(kDefaultAlignment);
    if (bytes < 1 || bytes > kMaxAlignment || !std::has_single_bit(static_cast<uint64_t>(bytes))) {
      throw InputError("general.alignment is {}, but must be a power of two up to 2^30", bytes);
    }
    return bytes;
  }

  void locate_data(std::vector<Tensor>& tensors, const std::vector<uint64_t>& offsets, uint64_t alignment) const {
    const uint64_t start = round_up(at_, alignment);
    uint64_t needed = 0;
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (offsets[i] > kMaxOffset || offsets[i] % alignment != 0) {
        throw InputError("the file is damaged: tensor {} has the offset {}, and the alignment is {}",
                         printable(tensors[i].name), offsets[i], alignment);
      }
      needed = std::max(needed, start + offsets[i] + tensors[i].bytes());
    }
    if (needed > bytes_.size()) throw_truncated(bytes_.size(), needed);
    std::vector<Extent> extents;
    extents.reserve(tensors.size());
    for (size_t i = 0; i < tensors.size(); ++i) {
      tensors[i].data = reinterpret_cast<const std::byte*>(bytes_.data()) + start + offsets[i];
      extents.push_back({tensors[i].name, tensors[i].data, tensors[i].bytes()});
    }
    check_no_overlap(std::move(extents));
  }

  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
  uint64_t at_ = 0;
  std::string_view kind_;  // with name_, what is being read
  std::string_view name_;
};

}  // namespace

ModelFile::Contents parse_gguf(std::string_view bytes, const std::shared_ptr<const void>& owner, Scope scope) {
  return Parser(bytes, owner).parse(scope);
}

bool holds_gguf_header(std::string_view start) {
  try {
    Parser(start, nullptr).parse(Scope::kHeader);
    return true;
  } catch (const CutShort&) {
    return false;
  }
}

}  // namespace ridge::format
