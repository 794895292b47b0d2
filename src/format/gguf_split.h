#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "base/progress.h"

// Both keep every key and tensor as it is and in its place, so merging the shards of a version 3 file gives its bytes
// back. Neither overwrites its input, and their files appear only once all are written.
namespace ridge::format {

// A shard ends before the tensor that would take it past either limit.
struct ShardLimits {
  uint64_t bytes = UINT64_MAX;  // of tensors
  int64_t tensors = INT64_MAX;
};

// Writes PREFIX-00001-of-0000N.gguf and so on, as llama-gguf-split does. The input may be split already.
std::vector<std::filesystem::path> split_gguf(const std::filesystem::path& input, const std::filesystem::path& prefix,
                                              const ShardLimits& limits, const Progress& progress = {});

// `input` is any of the shards.
void merge_gguf(const std::filesystem::path& input, const std::filesystem::path& output, const Progress& progress = {});

}  // namespace ridge::format
