#include "format/gguf_split.h"

#include <algorithm>
#include <deque>
#include <functional>

#include "base/arithmetic.h"
#include "base/error.h"
#include "format/gguf_writer.h"
#include "format/ollama/manifest.h"
#include "format/readers.h"

namespace ridge::format {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxShardsWritten = 999;  // each stays open until all are whole
constexpr int64_t kBytesAtOnce = 16 << 20;

class SplitSource {
 public:
  SplitSource(const fs::path& path, std::string_view task, const Progress& progress)
      : task_(task), progress_(progress) {
    std::error_code error;
    if (fs::is_directory(path, error) || !ollama::store_of(path).empty()) {
      throw InputError("{} is no GGUF file; 'ridge quantize' writes a float model as one", path.string());
    }
    contents_ = read_gguf(path, Scope::kEverything);
    for (const char* key : {"split.no", "split.count", "split.tensors.count"}) contents_.metadata.erase(key);
    for (const Tensor& tensor : contents_.tensors) total_ += tensor.bytes();
  }

  const Metadata& metadata() const { return contents_.metadata; }
  std::span<const Tensor> tensors() const { return contents_.tensors; }

  // The values point into one mapping, so their addresses give the file's order.
  std::vector<std::string> keys() const {
    std::vector<std::string> keys;
    for (const auto& [key, value] : metadata().entries()) keys.push_back(key);
    std::ranges::sort(keys, std::less<>(),
                      [&](const std::string& key) { return metadata().find(key)->encoded.data(); });
    return keys;
  }

  void refuse_to_overwrite(const fs::path& output) const {
    for (const fs::path& input : contents_.files) {
      if (std::error_code absent; fs::equivalent(input, output, absent)) {
        throw InputError("writing {} would overwrite the input. Choose another name", output.string());
      }
    }
  }

  void copy(std::span<const Tensor> tensors, GgufWriter& writer) {
    for (const Tensor& tensor : tensors) {
      const int64_t rows_at_once = ceil_div(kBytesAtOnce, tensor.row_bytes());
      for (int64_t first = 0; first < tensor.rows(); first += rows_at_once) {
        const int64_t rows = std::min(rows_at_once, tensor.rows() - first);
        writer.write({tensor.row(first), static_cast<size_t>(rows * tensor.row_bytes())});
        tensor.release_rows(first, rows);
        if (progress_) progress_(task_, done_ += rows * tensor.row_bytes(), total_);
      }
    }
  }

 private:
  ModelFile::Contents contents_;
  std::string_view task_;
  const Progress& progress_;
  uint64_t done_ = 0;
  uint64_t total_ = 0;
};

std::vector<std::span<const Tensor>> divide(std::span<const Tensor> tensors, const ShardLimits& limits) {
  std::vector<std::span<const Tensor>> shards;
  do {
    int64_t count = 0;
    for (uint64_t bytes = 0; count < std::min(std::ssize(tensors), limits.tensors); ++count) {
      bytes += tensors[count].bytes();
      if (bytes > limits.bytes) break;
    }
    if (count == 0 && !tensors.empty()) {
      throw InputError("tensor {} has {} bytes, more than a shard may hold", tensors[0].name, tensors[0].bytes());
    }
    shards.push_back(tensors.first(count));
    tensors = tensors.subspan(count);
  } while (!tensors.empty());
  if (shards.size() > kMaxShardsWritten) {
    throw InputError("that would make {} shards, and the limit is {}", shards.size(), kMaxShardsWritten);
  }
  return shards;
}

}  // namespace

std::vector<fs::path> split_gguf(const fs::path& input, const fs::path& prefix, const ShardLimits& limits,
                                 const Progress& progress) {
  SplitSource source(input, "Splitting", progress);
  const std::vector<std::span<const Tensor>> shards = divide(source.tensors(), limits);
  std::vector<fs::path> paths;
  std::deque<GgufWriter> writers;
  for (size_t index = 0; index < shards.size(); ++index) {
    paths.emplace_back(fmt::format("{}-{:05}-of-{:05}.gguf", prefix.string(), index + 1, shards.size()));
    source.refuse_to_overwrite(paths.back());
    Metadata metadata = index == 0 ? source.metadata() : Metadata();
    std::vector<std::string> keys = index == 0 ? source.keys() : std::vector<std::string>();
    metadata.set_u16(keys.emplace_back("split.no"), static_cast<uint16_t>(index));
    metadata.set_i32(keys.emplace_back("split.tensors.count"), static_cast<int32_t>(source.tensors().size()));
    metadata.set_u16(keys.emplace_back("split.count"), static_cast<uint16_t>(shards.size()));
    writers.emplace_back(paths.back(), metadata, shards[index], keys);
  }
  for (size_t index = 0; index < shards.size(); ++index) source.copy(shards[index], writers[index]);
  // The first shard goes first and comes last, so that old and new shards never pass for one model.
  if (std::error_code absent; shards.size() > 1) fs::remove(paths[0], absent);
  for (auto writer = writers.rbegin(); writer != writers.rend(); ++writer) writer->finish();
  return paths;
}

void merge_gguf(const fs::path& input, const fs::path& output, const Progress& progress) {
  SplitSource source(input, "Merging", progress);
  source.refuse_to_overwrite(output);
  GgufWriter writer(output, source.metadata(), source.tensors(), source.keys());
  source.copy(source.tensors(), writer);
  writer.finish();
}

}  // namespace ridge::format
