#include <gmock/gmock.h>

#include <future>
#include <random>
#include <set>

#include "format/gguf_writer.h"
#include "models/convert/cache.h"
#include "models/convert/quantize.h"
#include "support/hugging_face_folder.h"
#include "support/refusal.h"

namespace ridge::models {
namespace {

namespace fs = std::filesystem;
using format::ModelFile;
using format::Tensor;
using nlohmann::json;
using quant::Type;
using test::refusal;
using testing::ElementsAre;
using testing::HasSubstr;

ModelFile shapes_of(const json& recorded) {
  const int64_t width = recorded["width"];
  ModelFile::Contents contents;
  contents.metadata.set_string("general.architecture", "llama");
  contents.metadata.set_u32("llama.block_count", recorded["layers"]);
  contents.metadata.set_u32("llama.attention.head_count", recorded["heads"]);
  contents.metadata.set_u32("llama.expert_count", recorded["experts"]);
  contents.metadata.set_u32("llama.attention.head_count_kv", 1);
  contents.tensors = {{"token_embd.weight", Type::kF32, {width, 4}}, {"output_norm.weight", Type::kF32, {width}}};
  if (recorded["tied"] == false) contents.tensors.push_back({"output.weight", Type::kF32, {width, 4}});
  for (int i = 0; i < recorded["layers"]; ++i) {
    for (const std::string kind : {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down", "ffn_up_exps",
                                   "ffn_down_exps", "ffn_gate_inp"}) {
      const int64_t columns = recorded[kind.starts_with("ffn_down") ? "ffn" : "width"];
      contents.tensors.push_back({fmt::format("blk.{}.{}.weight", i, kind), Type::kF32, {columns, 4}});
    }
  }
  return ModelFile(contents);
}

// Layer by layer, or once if all layers agree.
std::string types_of(const std::string& kind, const Mix& mix, const ModelFile& model, bool with_importance) {
  std::string listed;
  std::set<Type> distinct;
  for (const Tensor& tensor : model.tensors()) {
    if (!("." + tensor.name).ends_with("." + kind + ".weight")) continue;
    const Type type = *distinct.insert(choose_type(mix, model, tensor, with_importance)).first;
    listed += fmt::format("{}{}", listed.empty() ? "" : " ", quant::info(type).name);
  }
  return distinct.size() == 1 ? listed.substr(0, listed.find(' ')) : listed;
}

TEST(Mix, ChoosesTheTypesThatLlamaQuantizeDoes) {
  const json models = json::parse(test::read_bytes(test::source_path("tests/fixtures/formats/mixes.json")));
  ASSERT_EQ(models[0]["mixes"].size(), all_mixes().size());
  for (const json& recorded : models) {
    const ModelFile model = shapes_of(recorded);
    for (const auto& [mix, kinds] : recorded["mixes"].items()) {
      EXPECT_EQ(kinds.is_null(), find_mix(mix).needs_importance && recorded["importance"] == false) << mix;
      for (const auto& [kind, expected] : kinds.items()) {
        EXPECT_EQ(types_of(kind, find_mix(mix), model, recorded["importance"]), expected.get<std::string>())
            << mix << " " << kind;
      }
    }
  }
}

TEST(Mix, IsFoundByAnyUsualName) {
  EXPECT_EQ(find_mix("q4_k_s").name, "Q4_K_S");
  EXPECT_EQ(find_mix("Q5_K").name, "Q5_K_M");
  EXPECT_EQ(find_mix("IQ2_S").name, "IQ2_S");
  EXPECT_EQ(find_mix("mxfp4").name, "MXFP4_MOE");
  EXPECT_THAT(refusal<UsageError>([] { find_mix("TQ1_0"); }), HasSubstr("Q4_K_M"));
}

class Quantize : public testing::Test {
 protected:
  Quantize() { write_source(0.5); }

  // Enough rows for several writes, and no multiple of a task.
  void write_source(float last_value, int64_t rows = 4500) const {
    std::vector<float> values(256 * rows);
    std::mt19937 random(1);
    for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
    values.back() = last_value;
    ModelFile::Contents contents;
    contents.metadata.set_string("general.architecture", "llama");
    contents.metadata.set_string("general.name", "../a name");
    contents.add("blk.0.attn_q.weight", Type::kF32, {256, rows}, values);
    contents.add("blk.0.attn_norm.weight", Type::kF16, {3}, {1, 2, 3});
    write_file_atomically(source_, format::to_gguf_bytes(contents.metadata, contents.tensors));
  }

  ModelFile run(const fs::path& input, std::string_view mix, int threads = 1, const Progress& progress = {}) const {
    ThreadPool pool(threads);
    quantize(ModelFile::open(input), output_, find_mix(mix), pool, progress);
    return ModelFile::open(output_);
  }

  test::TempDir folder_;
  fs::path source_ = folder_ / "source.gguf";
  fs::path output_ = folder_ / "output.gguf";
};

TEST_F(Quantize, WritesEveryRowInPlaceAtAnyThreadCount) {
  const ModelFile result = run(source_, "Q8_0");
  EXPECT_EQ(declared_mix(result)->name, "Q8_0");
  EXPECT_EQ(result.tensor("blk.0.attn_q.weight").type, Type::kQ8_0);
  EXPECT_EQ(result.tensor("blk.0.attn_norm.weight").type, Type::kF32);
  const ModelFile source = ModelFile::open(source_);
  for (const Tensor& tensor : source.tensors()) {
    const std::vector<float> expected = tensor.to_floats();
    const std::vector<float> actual = result.tensor(tensor.name).to_floats();
    for (size_t i = 0; i < expected.size(); ++i) ASSERT_NEAR(actual.at(i), expected[i], 0.005) << i;
  }
  const std::string alone = test::read_bytes(output_);
  run(source_, "Q8_0", 3);
  EXPECT_TRUE(test::read_bytes(output_) == alone);
}

TEST_F(Quantize, InterleavesTheHeadsOfLlamaAlone) {
  const test::HuggingFaceFolder model;
  fs::copy(test::source_path("tests/fixtures/tokenizer/qwen/tokenizer.json"), model.path());
  model.save({{"model.embed_tokens.weight", {1000, 8}},
              {"model.layers.0.self_attn.q_proj.weight", {6, 2}},
              {"model.layers.0.self_attn.k_proj.bias", {12}},
              {"model.layers.0.self_attn.v_proj.bias", {6}}});
  model.configure(R"({"head_dim": 6})");
  const ModelFile llama = run(model.path(), "F32");
  EXPECT_THAT(llama.tensor("blk.0.attn_q.weight").to_floats(), ElementsAre(0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11));
  EXPECT_THAT(llama.tensor("blk.0.attn_k.bias").to_floats(), ElementsAre(0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11));
  EXPECT_THAT(llama.tensor("blk.0.attn_v.bias").to_floats(), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_EQ(llama.metadata().strings("tokenizer.ggml.tokens").size(), 1000);
  model.configure(R"({"head_dim": 6, "model_type": "qwen2"})");
  EXPECT_EQ(run(model.path(), "F32").tensor("blk.0.attn_q.weight").to_floats(),
            model.open().tensor("blk.0.attn_q.weight").to_floats());
  model.configure(R"({"head_dim": 4})");
  EXPECT_THAT(refusal([&] { run(model.path(), "F32"); }), HasSubstr("heads of 4"));
}

TEST_F(Quantize, RefusesWhatWouldLoseInformation) {
  run(source_, "Q8_0");
  fs::rename(output_, folder_ / "q8.gguf");
  EXPECT_THAT(refusal([&] { run(folder_ / "q8.gguf", "Q4_0"); }), HasSubstr("already quantized"));
  write_source(NAN);
  EXPECT_THAT(refusal([&] { run(source_, "BF16"); }), HasSubstr("blk.0.attn_q.weight holds the value nan"));
  write_source(70000);
  EXPECT_THAT(refusal([&] { run(source_, "F16"); }), HasSubstr("70000, which is too large"));
  EXPECT_FALSE(fs::exists(output_));
  fs::create_symlink(source_, output_);
  EXPECT_THAT(refusal([&] { run(source_, "BF16"); }), HasSubstr("would overwrite the input"));
}

TEST_F(Quantize, KeepsTheOldOutputWhenInterrupted) {
  test::write_bytes(output_, "old");
  EXPECT_THROW(run(source_, "Q8_0", 1, [](std::string_view, uint64_t, uint64_t) { throw Interrupted(); }), Interrupted);
  EXPECT_EQ(test::read_bytes(output_), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_.path()), {}), 2);
}

class QuantizeCache : public Quantize {
 protected:
  fs::path cached(const fs::path& source, std::string_view type) {
    const auto count_writes = [this](std::string_view, uint64_t done, uint64_t total) {
      if (total > 0 && done == total) ++writes_;
    };
    return quantize_cached(source, type, count_writes, folder_ / "cache");
  }

  std::atomic<int> writes_ = 0;
};

TEST_F(QuantizeCache, WritesOnceForEachType) {
  const fs::path entry = cached(source_, "Q8_0");
  EXPECT_EQ(entry.parent_path(), folder_ / "cache");
  EXPECT_EQ(cached(folder_ / "." / "source.gguf", "q8_0"), entry);
  EXPECT_EQ(cached(entry, "Q8_0"), entry);
  EXPECT_EQ(writes_, 1);
  EXPECT_EQ(declared_mix(ModelFile::open(cached(source_, "Q4_0")))->name, "Q4_0");
  EXPECT_TRUE(fs::exists(entry));
}

TEST_F(QuantizeCache, ReplacesAnEntryThatIsStaleOrCut) {
  const fs::path stale = cached(source_, "Q8_0");
  write_source(0.5, 10);
  const fs::path fresh = cached(source_, "Q8_0");
  EXPECT_FALSE(fs::exists(stale));
  fs::resize_file(fresh, fs::file_size(fresh) - 100);
  EXPECT_EQ(ModelFile::open(cached(source_, "Q8_0")).tensor("blk.0.attn_q.weight").rows(), 10);
}

TEST_F(QuantizeCache, WritesOnceForConcurrentRuns) {
  std::future<fs::path> other = std::async(std::launch::async, [this] { return cached(source_, "Q4_K_M"); });
  const fs::path entry = cached(source_, "Q4_K_M");
  EXPECT_EQ(other.get(), entry);
  EXPECT_EQ(writes_, 1);
}

}  // namespace
}  // namespace ridge::models
