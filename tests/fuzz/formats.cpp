// Containers of tensors, and what names the files of a download.

#include "base/npy.h"
#include "format/bytes.h"
#include "format/gguf_split.h"
#include "format/gguf_writer.h"
#include "format/hugging_face/safetensors.h"
#include "format/readers.h"
#include "format/summary.h"
#include "fuzz/files.h"
#include "hub/listing.h"
#include "hub/name.h"
#include "hub/selection.h"
#include "support/files.h"

namespace ridge::fuzz {
namespace {

void check_tensors(const std::vector<format::Tensor>& tensors, std::string_view file) {
  for (const format::Tensor& tensor : tensors) {
    const int64_t offset = reinterpret_cast<const char*>(tensor.data) - file.data();
    expect(offset >= 0 && tensor.bytes() > 0 && offset + tensor.bytes() <= std::ssize(file), "a tensor is in its file");
    expect(std::ssize(tensor.to_floats()) == tensor.rows() * tensor.columns(), "a tensor decodes to its shape");
  }
}

void read_keys(const format::Metadata& keys) {
  for (const auto& [key, value] : keys.entries()) {
    format::describe_key(keys, key);
    if (value.type == format::ValueType::kArray) continue;
    const size_t count = value.type == format::ValueType::kString ? keys.strings(key).size()
                         : value.type == format::ValueType::kBool ? keys.bools(key).size()
                                                                  : keys.floats(key).size();
    expect(count == value.count, "a key has as many values as it says");
  }
}

// The input itself is parsed, whose ends the sanitizer knows.
void run_gguf(std::string_view input) {
  const format::ModelFile file(format::parse_gguf(input, nullptr, format::Scope::kEverything));
  expect(format::holds_gguf_header(input), "a whole file holds its header");
  check_tensors(file.tensors(), input);
  read_keys(file.metadata());
  format::describe_size(file);
  const std::string written = format::to_gguf_bytes(file.metadata(), file.tensors());
  const auto reads_back = [&] {
    const auto again = format::ModelFile::from_gguf_bytes(written);
    expect(format::to_gguf_bytes(again.metadata(), again.tensors()) == written, "a GGUF is written as it was read");
  };
  expect(succeeds(reads_back), "a GGUF that was written can be read");
}

Seeds gguf_seeds() {
  Seeds seeds = {test_file("fixtures/formats/keys.gguf")};
  for (const quant::TypeInfo& type : quant::all_types()) {
    const std::vector<std::byte> block(quant::bytes_for(type.type, 256), std::byte{0x31});
    const std::vector<format::Tensor> tensors = {{"a", type.type, {256, 1}, block.data()},
                                                 {"b", quant::Type::kF32, {2, 1, 2}, block.data()}};
    format::Metadata keys;
    keys.set_string("general.architecture", "llama");
    seeds.push_back(format::to_gguf_bytes(keys, tensors));
  }
  return seeds;
}

void run_gguf_shards(std::string_view input) {
  const std::filesystem::path folder = unpack(input);
  const auto shards = format::ModelFile::open(folder / "m-00002-of-00002.gguf");
  // Merging pads to the file's alignment, which may be a gigabyte.
  if (shards.metadata().has("general.alignment")) return;
  format::merge_gguf(shards.path(), folder / "whole.gguf");
  expect(format::ModelFile::open(folder / "whole.gguf").weight_bytes() == shards.weight_bytes(),
         "merging loses nothing");
}

Seeds gguf_shards_seeds() {
  const std::filesystem::path whole = file_of(gguf_seeds().back(), "whole.gguf");
  Files files;
  for (const auto& path : format::split_gguf(whole, whole.parent_path() / "m", {.tensors = 1})) {
    files.emplace_back(path.filename(), test::read_bytes(path));
  }
  return {archive_of(files)};
}

void check_safetensors(std::string_view file) {
  std::vector<format::RawTensor> raw;
  check_tensors(format::parse_safetensors(file, "input", &raw), file);
  for (const format::RawTensor& tensor : raw) {
    const int64_t offset = reinterpret_cast<const char*>(tensor.data) - file.data();
    expect(offset >= 0 && offset + tensor.bytes <= std::ssize(file), "a raw tensor is in its file");
  }
}

// An input that starts as a header does is given its length, and some data.
void run_safetensors(std::string_view input) {
  if (!input.starts_with('{')) return check_safetensors(input);
  std::string file;
  format::append_string(file, input);
  check_safetensors(file.append(64, '<'));
}

Seeds safetensors_seeds() {
  const std::string header = R"({"__metadata__": {"format": "pt"},
    "a": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]},
    "b": {"dtype": "BF16", "shape": [], "data_offsets": [24, 26]},
    "c": {"dtype": "F8_E4M3", "shape": [4, 1, 2], "data_offsets": [32, 40]}})";
  std::string file;
  format::append_string(file, header);
  return {header, file.append(40, '<')};
}

void run_npy(std::string_view input) {
  const std::filesystem::path path = file_of(input, "in.npy");
  const NpyArray array = read_npy(path);
  expect(array.data.size() == array.bytes() && array.bytes() < input.size(), "an array is no larger than its file");
  write_npy(path, array.type, array.shape, array.data);
  const NpyArray again = read_npy(path);
  expect(again.shape == array.shape && again.data == array.data, "an array is read as it was written");
}

Seeds npy_seeds() {
  Seeds seeds = {test_file("fixtures/models/qwen3_reranker.npy")};
  for (const char* type : {"'>i2'", "'<c8'", "'|V3'", "[('a', '<f4'), ('b', '|u1')]"}) {
    const std::string header = fmt::format("{{'descr': {}, 'fortran_order': True, 'shape': (2, 3, 1), }}\n", type);
    std::string file("\x93NUMPY\x02\x00", 8);
    format::append<uint32_t>(file, header.size());
    seeds.push_back(file + header + std::string(48, 'x'));
  }
  return seeds;
}

void expect_inside(const std::string& relative) {
  const std::string path = (std::filesystem::path("/cache/model") / relative).lexically_normal();
  expect(path.starts_with("/cache/model/") && path.find('\0') == std::string::npos, "a name stays inside its folder");
}

// A model's name on the first line, and then a page of a hub's list of files or an index of shards.
void run_hub(std::string_view input) {
  const std::string_view line = input.substr(0, input.find('\n'));
  const std::string_view rest = input.substr(line.size());
  const std::optional<hub::ModelName> name = hub::parse_name(line);
  if (!name) return;
  expect_inside(name->repository);
  if (name->origin == hub::Origin::kOllama) expect_inside(name->repository + "/" + name->variant);
  if (rest.starts_with("\n{")) {
    for (const std::string& shard : hub::indexed_shards(file_of(rest, "index"))) expect_inside(shard);
    return;
  }
  hub::Paths paths;
  for (const hub::RemoteFile& file : hub::read_tree_page(rest)) {
    expect_inside(paths.emplace_back(file.path));
    expect(file.hash.find_first_not_of("0123456789abcdef") == std::string::npos, "a blob's name is a hash");
  }
  hub::support_files(paths);
  for (const std::string& path : hub::choose_gguf(paths, name->variant).files) {
    expect(hub::has_path(paths, path), "a chosen file is listed");
  }
}

Seeds hub_seeds() {
  std::string page = R"([{"type": "directory", "path": "Q8_0"})";
  for (const char* path : {"config.json", "1_Pooling/config.json", "m-Q4_K_M.gguf", "mmproj.gguf", "../m.gguf",
                           "Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"}) {
    page +=
        fmt::format(R"(, {{"type": "file", "path": "{}", "size": 1, "lfs": {{"size": 9, "oid": "{:064}"}}}})", path, 1);
  }
  return {"hf:o/r:Q8_0\n" + page + "]", "https://hf.co/o/r/\n" + page + "]", "ollama:host:1/space/name:tag\n[]",
          "lmstudio:o/r\n{\"weight_map\": {\"a\": \"model-1.safetensors\", \"b\": \"./b/..c\"}}"};
}

}  // namespace

std::vector<Target> format_targets() {
  return {{"gguf", run_gguf, gguf_seeds, "format/gguf_parser.cpp format/diagnosis.cpp"},
          {"gguf_shards", run_gguf_shards, gguf_shards_seeds, "format/gguf_shards.cpp"},
          {"safetensors", run_safetensors, safetensors_seeds, "format/hugging_face/safetensors.cpp"},
          {"npy", run_npy, npy_seeds, "base/npy.cpp", 1024},
          {"hub", run_hub, hub_seeds, "hub/name.cpp hub/listing.cpp hub/selection.cpp hub/ollama.cpp"}};
}

}  // namespace ridge::fuzz
