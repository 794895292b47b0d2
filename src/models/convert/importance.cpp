#include "models/convert/importance.h"

#include <algorithm>
#include <cmath>

#include "base/ascii.h"
#include "base/atomic_file.h"
#include "base/error.h"
#include "base/mapped_file.h"
#include "format/bytes.h"
#include "format/diagnosis.h"
#include "format/gguf_writer.h"
#include "format/model_file.h"

namespace ridge::models {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSums = ".in_sum2";
constexpr std::string_view kCounts = ".counts";

int clamped(std::optional<int64_t> count) {
  return static_cast<int>(std::clamp<int64_t>(count.value_or(0), 0, INT32_MAX));
}

Importance from_gguf(const format::ModelFile& file) {
  const format::Metadata& keys = file.metadata();
  Importance importance{.chunks = clamped(keys.find_integer("imatrix.chunk_count")),
                        .chunk_tokens = clamped(keys.find_integer("imatrix.chunk_size"))};
  if (keys.has("imatrix.datasets")) {
    for (const std::string_view name : keys.strings("imatrix.datasets")) importance.datasets.emplace_back(name);
  }
  for (const format::Tensor& tensor : file.tensors()) {
    if (!tensor.name.ends_with(kSums)) continue;
    const std::string name = tensor.name.substr(0, tensor.name.size() - kSums.size());
    importance.entries[name] = {tensor.to_floats(), file.tensor(name + std::string(kCounts)).to_floats()};
  }
  return importance;
}

// The older format: a count of entries; for each its name, a count of calls, and its means times that count; and then
// perhaps the count of chunks and the text's name. Counts are 32-bit, and go before what they count.
Importance from_older(std::string_view bytes) {
  format::reject_impostor(bytes);
  const auto take = [&bytes](uint64_t size) {
    if (size > bytes.size()) throw InputError("this is no importance matrix, or it is truncated");
    const std::string_view taken = bytes.substr(0, size);
    bytes.remove_prefix(size);
    return taken;
  };
  const auto count = [&take]() -> uint64_t { return format::load<uint32_t>(take(sizeof(uint32_t))); };
  Importance importance;
  for (uint64_t entries = count(); entries > 0; --entries) {
    Importance::Entry& entry = importance.entries[std::string(take(count()))];
    entry.counts = {static_cast<float>(std::max<uint64_t>(count(), 1))};
    const std::string_view values = take(count() * sizeof(float));
    entry.sums.resize(values.size() / sizeof(float));
    std::ranges::copy(values, reinterpret_cast<char*>(entry.sums.data()));
  }
  if (!bytes.empty()) importance.chunks = clamped(count());
  if (!bytes.empty()) importance.datasets.emplace_back(take(count()));
  return importance;
}

std::vector<float> means_of(const Importance::Entry& entry) {
  std::vector<float> means(entry.sums.size());
  for (size_t i = 0; i < means.size(); ++i) {
    const float count = entry.counts[i / (means.size() / entry.counts.size())];
    means[i] = count > 0 ? entry.sums[i] / count : 1;
  }
  return means;
}

void check(const Importance& importance) {
  if (importance.entries.empty()) throw InputError("this is no importance matrix; 'ridge imatrix' computes one");
  const auto is_sum = [](float value) { return value >= 0 && std::isfinite(value); };
  for (const auto& [name, entry] : importance.entries) {
    if (entry.sums.empty() || entry.sums.size() % entry.counts.size() != 0 ||
        !std::ranges::all_of(entry.sums, is_sum) || !std::ranges::all_of(entry.counts, is_sum) ||
        !std::ranges::all_of(means_of(entry), is_sum)) {
      throw InputError("the entry of {} is damaged", format::printable(name));
    }
  }
}

std::string older_bytes(const Importance& importance) {
  std::string out;
  const auto append_counted = [&out](const auto& items) {
    format::append(out, static_cast<uint32_t>(items.size()));
    out.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof items[0]);
  };
  format::append(out, static_cast<uint32_t>(importance.entries.size()));
  for (const auto& [name, entry] : importance.entries) {
    append_counted(name);
    format::append<uint32_t>(out, 1);
    append_counted(means_of(entry));
  }
  format::append<uint32_t>(out, importance.chunks);
  append_counted(importance.datasets.empty() ? std::string() : importance.datasets.back());
  return out;
}

std::string gguf_bytes(const Importance& importance) {
  format::ModelFile::Contents contents;
  contents.metadata.set_string("general.type", "imatrix");
  contents.metadata.set_strings("imatrix.datasets", importance.datasets);
  contents.metadata.set_u32("imatrix.chunk_count", importance.chunks);
  contents.metadata.set_u32("imatrix.chunk_size", importance.chunk_tokens);
  for (const auto& [name, entry] : importance.entries) {
    const int64_t matrices = std::ssize(entry.counts);
    contents.add(name + std::string(kSums), quant::Type::kF32, {std::ssize(entry.sums) / matrices, matrices},
                 entry.sums);
    contents.add(name + std::string(kCounts), quant::Type::kF32, {1, matrices}, entry.counts);
  }
  return format::to_gguf_bytes(contents.metadata, contents.tensors);
}

}  // namespace

std::vector<float> Importance::weights_for(const format::Tensor& tensor) const {
  const auto found = entries.find(tensor.name);
  if (found == entries.end()) return {};
  const int64_t needed = tensor.columns() * (tensor.shape.size() > 2 ? tensor.rows() / tensor.shape[1] : 1);
  if (std::ssize(found->second.sums) != needed) {
    throw InputError("the importance matrix has {} values for {}, which needs {}. It is of another model",
                     found->second.sums.size(), tensor.name, needed);
  }
  return means_of(found->second);
}

Importance read_importance(const fs::path& path) {
  const MappedFile file(path);
  const std::optional<format::ModelFile> gguf =
      file.bytes().starts_with("GGUF") ? std::optional(format::ModelFile::open(path)) : std::nullopt;
  return format::naming_file(path.string(), [&] {
    Importance importance = gguf ? from_gguf(*gguf) : from_older(file.bytes());
    check(importance);
    return importance;
  });
}

void write_importance(const Importance& importance, const fs::path& path) {
  const bool older = equal_ignoring_case(path.extension().string(), ".dat");
  write_file_atomically(path, older ? older_bytes(importance) : gguf_bytes(importance));
}

}  // namespace ridge::models
