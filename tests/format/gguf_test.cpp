#include <gmock/gmock.h>

#include <cstring>

#include "format/bytes.h"
#include "format/gguf_writer.h"
#include "format/readers.h"
#include "format/summary.h"
#include "support/files.h"
#include "support/refusal.h"

namespace ridge::format {
namespace {

using test::refusal;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr uint64_t kHuge = uint64_t{1} << 60;

std::filesystem::path keys_path() { return test::source_path("tests/fixtures/formats/keys.gguf"); }

// The recorded file, with a field replaced at some distance past the first occurrence of `landmark`.
template <class T>
std::string patched(std::string_view landmark, size_t distance, T value) {
  std::string bytes = test::read_bytes(keys_path());
  std::memcpy(&bytes[bytes.find(landmark) + landmark.size() + distance], &value, sizeof value);
  return bytes;
}

std::string gguf_refusal(const std::string& bytes) {
  return refusal([&] { ModelFile::from_gguf_bytes(bytes); });
}

void expect_recorded_contents(const ModelFile& file) {
  const Metadata& keys = file.metadata();
  EXPECT_EQ(keys.integer("u8"), UINT8_MAX);
  EXPECT_EQ(keys.integer("i8"), INT8_MIN);
  EXPECT_EQ(keys.integer("u16"), UINT16_MAX);
  EXPECT_EQ(keys.integer("i16"), INT16_MIN);
  EXPECT_EQ(keys.integer("u32"), UINT32_MAX);
  EXPECT_EQ(keys.integer("i32"), INT32_MIN);
  EXPECT_EQ(keys.integer("u64"), INT64_MAX);
  EXPECT_EQ(keys.integer("i64"), INT64_MIN);
  EXPECT_EQ(keys.number("f32"), 0.25);
  EXPECT_EQ(keys.number("f64"), 0.1);
  EXPECT_EQ(keys.find_bool("bool"), true);
  EXPECT_EQ(keys.string("string"), "h\u00e9llo");
  EXPECT_EQ(describe_key(keys, "nested"), "array[2]");
  EXPECT_THAT(keys.strings("strings"), ElementsAre("a", "", "bc"));
  EXPECT_THAT(keys.integers("integers"), ElementsAre(1, -2, 3));
  EXPECT_THAT(keys.floats("floats"), ElementsAre(0.5, -1.5));
  EXPECT_EQ(keys.bools("bools"), std::vector({true, false, true}));
  EXPECT_THAT(file.tensor("first").to_floats(), ElementsAre(0, 1, 2));
  EXPECT_THAT(file.tensor("cube").shape, ElementsAre(4, 3, 2));
  const std::vector<float> cube = file.tensor("cube").to_floats();
  for (int i = 0; i < 24; ++i) EXPECT_EQ(cube.at(i), i);
}

TEST(Gguf, ReadsWhatTheGgufPackageWrites) {
  const ModelFile file = ModelFile::open(keys_path());
  expect_recorded_contents(file);
  EXPECT_EQ(file.parameters(), 27);
  EXPECT_EQ(file.weight_bytes(), 60);
  ASSERT_TRUE(file.tensor("cube").mapped);
  file.tensor("cube").release_rows(1, 4);
  expect_recorded_contents(file);
}

TEST(Gguf, ReadsVersion2) { expect_recorded_contents(ModelFile::from_gguf_bytes(patched("GGUF", 0, uint32_t{2}))); }

TEST(Gguf, WritesWhatItReadsHoweverTheDataIsCut) {
  const ModelFile source = ModelFile::open(keys_path());
  std::vector<std::byte> data;
  for (const Tensor& tensor : source.tensors()) data.insert(data.end(), tensor.data, tensor.data + tensor.bytes());
  const test::TempDir folder;
  GgufWriter writer(folder / "copy.gguf", source.metadata(), source.tensors());
  writer.write(std::span(data).first(5));
  EXPECT_THAT(refusal<Error>([&] { writer.finish(); }), HasSubstr("only 0 of its 2 tensors"));
  writer.write(std::span(data).subspan(5));
  writer.finish();
  expect_recorded_contents(ModelFile::open(folder / "copy.gguf"));
  EXPECT_EQ(test::read_bytes(folder / "copy.gguf"), to_gguf_bytes(source.metadata(), source.tensors()));
}

TEST(Gguf, MetadataOutlivesItsFile) {
  const Metadata keys = ModelFile::open(keys_path()).metadata();
  EXPECT_THAT(keys.strings("strings"), ElementsAre("a", "", "bc"));
}

TEST(Gguf, NamesAKeyThatIsAbsentOrOfTheWrongType) {
  const Metadata keys = ModelFile::from_gguf_bytes(patched("u64", 4, UINT64_MAX)).metadata();
  EXPECT_EQ(keys.find_integer("other"), std::nullopt);
  EXPECT_THAT(refusal([&] { keys.integer("other"); }), HasSubstr("lacks the key other"));
  EXPECT_THAT(refusal([&] { keys.find_integer("f32"); }),
              HasSubstr("key f32 has the type f32, but must hold an integer"));
  EXPECT_THAT(refusal([&] { keys.integer("integers"); }), HasSubstr("has the type array of i32"));
  EXPECT_THAT(refusal([&] { keys.find_string("u8"); }), HasSubstr("must hold a string"));
  EXPECT_THAT(refusal([&] { keys.strings("floats"); }), HasSubstr("must hold strings"));
  EXPECT_THAT(refusal([&] { keys.integers("nested"); }), HasSubstr("array of array"));
  EXPECT_THAT(refusal([&] { keys.integer("u64"); }), HasSubstr("too large"));
  EXPECT_EQ(keys.number("u8"), 255);
  EXPECT_THAT(keys.integers("u8"), ElementsAre(255));
}

TEST(Gguf, SaysWhatAnImpostorIs) {
  using namespace std::string_literals;
  EXPECT_THAT(gguf_refusal("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"), HasSubstr("Git LFS"));
  EXPECT_THAT(gguf_refusal("\xEF\xBB\xBF\r\n<!DOCTYPE html><html>404"), HasSubstr("HTML page"));
  EXPECT_THAT(gguf_refusal(R"({"error":"Invalid credentials"})"), HasSubstr("server's error"));
  EXPECT_THAT(gguf_refusal(""), HasSubstr("empty"));
  EXPECT_THAT(gguf_refusal(std::string(4096, '\0')), HasSubstr("unfinished download"));
  EXPECT_THAT(gguf_refusal("PK\x03\x04"), HasSubstr("PyTorch"));
  EXPECT_THAT(gguf_refusal("\x40\0\0\0\0\0\0\0{\"a\":"s), HasSubstr("safetensors file"));
  EXPECT_THAT(gguf_refusal("Entry not\033found"), HasSubstr("starts with \"Entry not\\x1bfound\""));
  EXPECT_THAT(gguf_refusal(patched("GGUF", 0, uint32_t{1})), HasSubstr("version 1"));
  EXPECT_THAT(gguf_refusal(patched("GGUF", 0, uint32_t{3} << 24)), HasSubstr("big-endian"));
}

TEST(Gguf, SaysHowMuchOfATruncatedFileIsMissing) {
  const std::string bytes = test::read_bytes(test::source_path("tests/fixtures/formats/blocks.gguf"));
  EXPECT_THAT(gguf_refusal(bytes.substr(0, bytes.size() - 1024)), AllOf(HasSubstr("truncated"), HasSubstr("1024 are")));
  for (size_t size = 4; size < 2000; ++size) ASSERT_THAT(gguf_refusal(bytes.substr(0, size)), HasSubstr("truncated"));
}

TEST(Gguf, RefusesHostileCounts) {
  EXPECT_THAT(gguf_refusal(patched("GGUF", 4, kHuge)), HasSubstr("1152921504606846976 tensors"));
  EXPECT_THAT(gguf_refusal(patched("GGUF", 12, kHuge)), HasSubstr("1152921504606846976 keys"));
  EXPECT_THAT(gguf_refusal(patched("GGUF", 20, kHuge)), HasSubstr("bytes in a name"));
  EXPECT_THAT(gguf_refusal(patched("strings", 8, kHuge)), HasSubstr("key strings claims"));
  EXPECT_THAT(gguf_refusal(patched("strings", 16, UINT64_MAX)), HasSubstr("key strings needs"));
  EXPECT_THAT(gguf_refusal(patched("floats", 8, uint64_t{1} << 25)), HasSubstr("key floats needs"));
  EXPECT_THAT(gguf_refusal(patched("f32", 0, uint32_t{13})), HasSubstr("key f32 has the unknown value type 13"));
  EXPECT_THAT(gguf_refusal(patched("general.alignment", 4, uint32_t{0})), HasSubstr("power of two"));
  EXPECT_THAT(gguf_refusal(patched("general.alignment", 0, ValueType::kF32)), HasSubstr("must hold an integer"));
}

TEST(Gguf, RefusesDeepArraysAndRepeatedNames) {
  std::string nesting;
  for (int i = 0; i < 100'000; ++i) {
    append(nesting, ValueType::kArray);
    append<uint64_t>(nesting, 1);
  }
  Metadata keys;
  keys.set("deep", {.type = ValueType::kArray, .array = true, .encoded = nesting});
  EXPECT_THAT(gguf_refusal(to_gguf_bytes(keys, {})), HasSubstr("nests arrays more than 8 deep"));

  std::string bytes = test::read_bytes(keys_path());
  EXPECT_THAT(gguf_refusal(bytes.replace(bytes.find("i16"), 1, "u")), HasSubstr("key u16 appears twice"));
  const ModelFile source = ModelFile::open(keys_path());
  const std::vector<Tensor> twice(2, source.tensor("cube"));
  EXPECT_THAT(gguf_refusal(to_gguf_bytes({}, twice)), HasSubstr("two tensors named cube"));
}

TEST(Gguf, RefusesHostileTensors) {
  constexpr size_t kShape = 4;
  constexpr size_t kType = kShape + 3 * sizeof(uint64_t);
  constexpr size_t kOffset = kType + 4;
  EXPECT_THAT(gguf_refusal(patched("cube", 0, uint32_t{5})), HasSubstr("5 dimensions"));
  EXPECT_THAT(gguf_refusal(patched("cube", kShape + 8, uint64_t{0})), HasSubstr("cube has a dimension of 0"));
  for (const uint64_t size : {kHuge, UINT64_MAX, uint64_t{1} << 39}) {
    EXPECT_THAT(gguf_refusal(patched("cube", kShape, size)), HasSubstr("limit of 2^40"));
  }
  EXPECT_THAT(gguf_refusal(patched("cube", kType, uint32_t{999})), HasSubstr("cube has the unknown type id 999"));
  EXPECT_THAT(gguf_refusal(patched("cube", kType, uint32_t{35})), HasSubstr("cube has the type TQ2_0"));
  EXPECT_THAT(gguf_refusal(patched("cube", kType, quant::Type::kQ4_K)), HasSubstr("Q4_K needs a multiple of 256"));
  EXPECT_THAT(gguf_refusal(patched("cube", kOffset, UINT64_MAX - 255)), HasSubstr("has the offset"));
  EXPECT_THAT(gguf_refusal(patched("cube", kOffset, uint64_t{32})), HasSubstr("alignment is 256"));
  EXPECT_THAT(gguf_refusal(patched("cube", kOffset, uint64_t{0})), HasSubstr("overlap"));
}

TEST(Gguf, NamesAFileThatCannotBeOpened) {
  const test::TempDir folder;
  EXPECT_THAT(refusal<IoError>([&] { ModelFile::open(folder / "absent.gguf"); }),
              HasSubstr("absent.gguf: No such file"));
  test::write_bytes(folder / "empty.gguf", "");
  EXPECT_THAT(refusal([&] { ModelFile::open(folder / "empty.gguf"); }), HasSubstr("empty.gguf: the file is empty"));
}

TEST(Gguf, ACorruptFileIsRefusedOrStaysInBounds) {
  const std::string clean = test::read_bytes(keys_path());
  const std::string alphabet("\0\1\2\3\4\x08\x09\x0c\x20\x7f\x80\xff", 12);
  EXPECT_TRUE(rc::check([&] {
    for (int round = 0; round < 50; ++round) {
      const std::string bytes = test::corrupted(clean, clean.find("cube") + 44, alphabet);
      try {
        const ModelFile::Contents contents = parse_gguf(bytes, nullptr, Scope::kEverything);
        for (const Tensor& tensor : contents.tensors) RC_ASSERT(test::lies_within(tensor, bytes));
        for (const auto& [key, value] : contents.metadata.entries()) {
          if (value.type != ValueType::kString) continue;
          for (const std::string_view text : contents.metadata.strings(key)) {
            RC_ASSERT(text.data() + text.size() <= bytes.data() + bytes.size());
          }
        }
      } catch (const InputError& error) {
        RC_ASSERT(std::strlen(error.what()) < size_t{500});
      }
    }
  }));
}

class SplitGguf : public testing::Test {
 protected:
  SplitGguf() {
    for (int number = 1; number <= 3; ++number) write(number, 3);
  }

  std::filesystem::path shard(int number) const { return folder_ / fmt::format("m-{:05}-of-00003.GGUF", number); }

  void write(int number, int tensors_in_all) const {
    ModelFile::Contents part;
    if (number == 1) part.metadata.set_string("general.architecture", "llama");
    part.metadata.set_u16("split.no", number - 1);
    part.metadata.set_u16("split.count", 3);
    part.metadata.set_i32("split.tensors.count", tensors_in_all);
    part.add(std::to_string(number), quant::Type::kF32, {1}, {static_cast<float>(number)});
    test::write_bytes(shard(number), to_gguf_bytes(part.metadata, part.tensors));
  }

  std::string open_refusal(int number) const {
    return refusal([&] { ModelFile::open(shard(number)); });
  }

  test::TempDir folder_;
};

TEST_F(SplitGguf, OpensFromAnyShard) {
  for (int given = 1; given <= 3; ++given) {
    const ModelFile file = ModelFile::open(shard(given));
    EXPECT_EQ(file.architecture(), "llama");
    EXPECT_EQ(file.path(), shard(1));
    EXPECT_EQ(file.files().size(), 3);
    for (int i = 1; i <= 3; ++i) EXPECT_THAT(file.tensor(std::to_string(i)).to_floats(), ElementsAre(i));
  }
}

TEST_F(SplitGguf, NamesTheMissingShard) {
  std::filesystem::remove(shard(2));
  for (const int given : {1, 3}) {
    EXPECT_THAT(open_refusal(given), HasSubstr("shard 2 of 3 is missing: " + shard(2).string()));
  }
  EXPECT_EQ(ModelFile::open_metadata(shard(3)).architecture(), "llama");
}

TEST_F(SplitGguf, RefusesShardsThatDoNotBelong) {
  write(1, 4);
  EXPECT_THAT(open_refusal(1), HasSubstr("hold 3 tensors, but should hold 4"));
  test::write_bytes(shard(2), test::read_bytes(shard(3)));
  EXPECT_THAT(open_refusal(1), HasSubstr("should be shard 2 of 3, but holds shard 3"));
  std::filesystem::rename(shard(1), folder_ / "renamed.gguf");
  EXPECT_THAT(refusal([&] { ModelFile::open(folder_ / "renamed.gguf"); }), HasSubstr("NAME-00001-of-00003.gguf"));
}

}  // namespace
}  // namespace ridge::format
