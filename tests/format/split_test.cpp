#include <gmock/gmock.h>

#include "format/gguf_split.h"
#include "format/gguf_writer.h"
#include "format/model_file.h"
#include "support/files.h"
#include "support/refusal.h"

namespace ridge::format {
namespace {

TEST(Split, ShardsKeepTheirLimitsAndMergeToTheSameBytes) {
  EXPECT_TRUE(rc::check([] {
    ModelFile::Contents contents;
    contents.metadata.set_string("general.name", *rc::gen::arbitrary<std::string>());
    for (int left = *rc::gen::inRange(0, 5); left > 0; --left) {
      const int64_t columns = *rc::gen::inRange(1, 20);
      contents.add(std::to_string(left), quant::Type::kF32, {columns}, std::vector<float>(columns, 1.F / left));
    }
    const test::TempDir folder;
    const std::string whole = to_gguf_bytes(contents.metadata, contents.tensors);
    test::write_bytes(folder / "whole.gguf", whole);
    const ShardLimits limits{*rc::gen::inRange<uint64_t>(76, 300), *rc::gen::inRange<int64_t>(1, 6)};
    const std::vector<std::filesystem::path> shards = split_gguf(folder / "whole.gguf", folder / "part", limits);
    for (const std::filesystem::path& path : shards) {
      const ModelFile shard = ModelFile::from_gguf_bytes(test::read_bytes(path));
      RC_ASSERT(std::ssize(shard.tensors()) <= limits.tensors);
      RC_ASSERT(static_cast<uint64_t>(shard.weight_bytes()) <= limits.bytes);
    }
    merge_gguf(shards.back(), folder / "merged.gguf");
    RC_ASSERT(test::read_bytes(folder / "merged.gguf") == whole);
  }));
}

}  // namespace
}  // namespace ridge::format
