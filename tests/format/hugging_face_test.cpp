#include <gmock/gmock.h>

#include <cmath>

#include "format/hugging_face/safetensors.h"
#include "support/hugging_face_folder.h"
#include "support/refusal.h"

namespace ridge::format {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class HuggingFace : public testing::Test {
 protected:
  Metadata keys_for(std::string_view changes) const {
    folder_.configure(changes);
    return folder_.open().metadata();
  }

  std::string why_not() const {
    return test::refusal([this] { folder_.open(); });
  }

  std::string why_not(std::string_view changes) const {
    folder_.configure(changes);
    return why_not();
  }

  std::string why_not(std::string_view file, std::string_view bytes) const {
    folder_.write(file, bytes);
    return why_not();
  }

  std::vector<std::string> tensor_names() const {
    const ModelFile file = folder_.open();
    std::vector<std::string> names;
    for (const Tensor& tensor : file.tensors()) names.push_back(tensor.name);
    return names;
  }

  test::HuggingFaceFolder folder_;
};

TEST_F(HuggingFace, TranslatesTheConfig) {
  const Metadata keys = keys_for(R"({"num_key_value_heads": 1, "rms_norm_eps": 1e-5, "rope_theta": 500000,
                                     "rope_scaling": null, "hidden_act": "silu", "partial_rotary_factor": 1.0})");
  EXPECT_EQ(keys.string("general.architecture"), "llama");
  EXPECT_EQ(keys.integer("llama.block_count"), 3);
  EXPECT_EQ(keys.integer("llama.context_length"), 64);
  EXPECT_EQ(keys.integer("llama.embedding_length"), 8);
  EXPECT_EQ(keys.integer("llama.feed_forward_length"), 16);
  EXPECT_EQ(keys.integer("llama.attention.head_count"), 2);
  EXPECT_EQ(keys.integer("llama.attention.head_count_kv"), 1);
  EXPECT_EQ(keys.integer("llama.attention.key_length"), 4);
  EXPECT_EQ(keys.number("llama.attention.layer_norm_rms_epsilon"), 1e-5F);
  EXPECT_EQ(keys.number("llama.rope.freq_base"), 500000);
  EXPECT_FALSE(keys.has("llama.rope.scaling.type"));
}

TEST_F(HuggingFace, AssumesTheDefaultsOfTransformers) {
  EXPECT_EQ(keys_for("{}").integer("llama.attention.head_count_kv"), 2);
  EXPECT_EQ(keys_for("{}").number("llama.rope.freq_base"), 10000);
  EXPECT_EQ(keys_for(R"({"model_type": "qwen3"})").integer("qwen3.attention.key_length"), 128);
}

TEST_F(HuggingFace, TranslatesSlidingWindows) {
  constexpr const char* kWindow = "llama.attention.sliding_window";
  EXPECT_EQ(keys_for(R"({"model_type": "mistral"})").integer(kWindow), 4096);
  EXPECT_FALSE(keys_for(R"({"model_type": "mistral", "sliding_window": null})").has(kWindow));
  EXPECT_FALSE(keys_for(R"({"sliding_window": 16})").has(kWindow));
  EXPECT_FALSE(keys_for(R"({"model_type": "qwen2", "max_window_layers": 0})").has("qwen2.attention.sliding_window"));
  EXPECT_EQ(keys_for(R"({"model_type": "qwen2", "use_sliding_window": true, "max_window_layers": 1})")
                .bools("qwen2.attention.sliding_window_pattern"),
            std::vector({false, true, true}));
  EXPECT_EQ(keys_for(R"({"model_type": "mistral",
                         "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]})")
                .bools("llama.attention.sliding_window_pattern"),
            std::vector({true, false, true}));
}

TEST_F(HuggingFace, ReadsRopeScalingInBothSpellings) {
  for (const char* changes : {R"({"rope_theta": 5, "rope_scaling": {"type": "linear", "factor": 2}})",
                              R"({"rope_parameters": {"rope_type": "linear", "factor": 2, "rope_theta": 5}})"}) {
    const Metadata keys = keys_for(changes);
    EXPECT_EQ(keys.string("llama.rope.scaling.type"), "linear");
    EXPECT_EQ(keys.number("llama.rope.scaling.factor"), 2);
    EXPECT_EQ(keys.number("llama.rope.freq_base"), 5);
  }
}

TEST_F(HuggingFace, TranslatesYarn) {
  const Metadata keys = keys_for(R"({"rope_scaling": {"rope_type": "yarn", "factor": 4, "attention_factor": 2,
                                                      "original_max_position_embeddings": 32, "beta_fast": 16}})");
  EXPECT_EQ(keys.string("llama.rope.scaling.type"), "yarn");
  EXPECT_EQ(keys.integer("llama.rope.scaling.original_context_length"), 32);
  EXPECT_EQ(keys.integer("llama.context_length"), 128);
  EXPECT_EQ(keys.number("llama.rope.scaling.yarn_beta_fast"), 16);
  EXPECT_NEAR(keys.number("llama.rope.scaling.attn_factor") * (1 + 0.1 * std::log(4)), 2, 1e-6);
  EXPECT_FALSE(keys_for(R"({"rope_scaling": {"type": "yarn", "factor": 4}})").has("llama.rope.scaling.attn_factor"));
}

TEST_F(HuggingFace, ScalesLlama3FrequenciesAsTransformersDoes) {
  folder_.configure(R"({"head_dim": 128, "rope_theta": 500000, "rope_scaling": {"rope_type": "llama3", "factor": 8,
      "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192}})");
  const auto expected = json::parse(test::read_bytes(test::source_path("tests/fixtures/formats/llama3_rope.json")));
  EXPECT_THAT(folder_.open().tensor("rope_freqs.weight").to_floats(),
              testing::Pointwise(testing::FloatNear(1e-5), expected.get<std::vector<float>>()));
}

TEST_F(HuggingFace, RefusesByNameWhatItCannotHonour) {
  EXPECT_THAT(why_not(R"({"model_type": "mamba"})"), AllOf(HasSubstr("\"mamba\""), HasSubstr("qwen3")));
  EXPECT_THAT(why_not(R"({"hidden_act": "gelu"})"), HasSubstr("config.json: hidden_act is \"gelu\""));
  EXPECT_THAT(why_not(R"({"quantization_config": {"bits": 4}})"), HasSubstr("quantization_config"));
  EXPECT_THAT(why_not(R"({"partial_rotary_factor": 0.5})"), HasSubstr("partial_rotary_factor is 0.5"));
  EXPECT_THAT(why_not(R"({"rope_scaling": {"type": "dynamic"}})"), HasSubstr("rope_scaling.type is \"dynamic\""));
  EXPECT_THAT(why_not(R"({"rope_parameters": {"mrope_section": [1]}})"), HasSubstr("rope_parameters.mrope_section"));
  EXPECT_THAT(why_not(R"({"rope_scaling": {"type": "yarn", "truncate": false}})"), HasSubstr("truncate is false"));
  EXPECT_THAT(why_not(R"({"layer_types": ["a", "b", "c"]})"), HasSubstr("layer_types"));
}

TEST_F(HuggingFace, TakesAWholeNumberWithAPointAsAnInteger) {
  EXPECT_EQ(keys_for(R"({"max_position_embeddings": 131072.0})").integer("llama.context_length"), 131072);
  EXPECT_THAT(why_not(R"({"max_position_embeddings": 64.5})"), HasSubstr("must be an integer"));
}

TEST_F(HuggingFace, NamesABadValue) {
  EXPECT_THAT(why_not(R"({"hidden_size": "8"})"), HasSubstr("hidden_size is \"8\", but must be an integer"));
  EXPECT_THAT(why_not(R"({"hidden_size": null})"), HasSubstr("hidden_size is missing"));
  EXPECT_THAT(why_not(R"({"num_attention_heads": 0})"), HasSubstr("num_attention_heads is 0"));
  EXPECT_THAT(why_not(R"({"num_hidden_layers": 1152921504606846976})"), HasSubstr("num_hidden_layers"));
  EXPECT_THAT(why_not(R"({"head_dim": 2000000000})"), HasSubstr("head_dim"));
  EXPECT_THAT(why_not(R"({"rope_theta": 1e300})"), HasSubstr("rope_theta"));
  EXPECT_THAT(why_not("config.json", "{\"a\": 1,\n}"), AllOf(HasSubstr("not valid JSON"), HasSubstr("line 2")));
  EXPECT_THAT(why_not("config.json", std::string(100'000, '[')), HasSubstr("nests deeper than the limit of 64"));
  EXPECT_THAT(why_not("config.json", "<html>"), HasSubstr("HTML page"));
}

TEST_F(HuggingFace, GathersEndTokensAndSamplingDefaults) {
  folder_.write("generation_config.json", R"({"eos_token_id": [3, 2, 1], "temperature": 0.5, "top_k": 20})");
  const Metadata keys = keys_for(R"({"eos_token_id": 2, "bos_token_id": 0, "pad_token_id": -1})");
  EXPECT_EQ(keys.integer("tokenizer.ggml.eos_token_id"), 2);
  EXPECT_THAT(keys.integers("tokenizer.ggml.eos_token_ids"), ElementsAre(2, 3, 1));
  EXPECT_EQ(keys.integer("tokenizer.ggml.bos_token_id"), 0);
  EXPECT_FALSE(keys.has("tokenizer.ggml.padding_token_id"));
  EXPECT_EQ(keys.number("general.sampling.temp"), 0.5);
  EXPECT_EQ(keys.integer("general.sampling.top_k"), 20);
  folder_.write("generation_config.json", R"({"do_sample": false, "temperature": 0.5})");
  EXPECT_EQ(keys_for("{}").number("general.sampling.temp"), 0);
}

TEST_F(HuggingFace, FindsChatTemplatesWhereverTheyAreSaved) {
  folder_.write("tokenizer_config.json", R"({"chat_template": "plain"})");
  EXPECT_EQ(keys_for("{}").string("tokenizer.chat_template"), "plain");
  folder_.write("tokenizer_config.json",
                R"({"chat_template": [{"name": "default", "template": "a"}, {"name": "tool_use", "template": "b"}]})");
  EXPECT_EQ(keys_for("{}").string("tokenizer.chat_template"), "a");
  EXPECT_EQ(keys_for("{}").string("tokenizer.chat_template.tool_use"), "b");
  folder_.write("chat_template.jinja", "\xEF\xBB\xBFx\r\ny");
  std::filesystem::create_directory(folder_ / "additional_chat_templates");
  folder_.write("additional_chat_templates/rag.jinja", "z");
  std::filesystem::remove(folder_ / "model.safetensors");
  const Metadata keys = ModelFile::open_metadata(folder_.path()).metadata();
  EXPECT_EQ(keys.string("tokenizer.chat_template"), "x\ny");
  EXPECT_EQ(keys.string("tokenizer.chat_template.rag"), "z");
}

TEST_F(HuggingFace, ReadsFilesAsWindowsSavesThem) {
  std::string config = "\xEF\xBB\xBF";
  for (const char c : test::read_bytes(folder_ / "config.json")) config += c == '\n' ? "\r\n" : std::string(1, c);
  std::filesystem::remove(folder_ / "config.json");
  folder_.write("CONFIG.JSON", config);
  std::filesystem::rename(folder_ / "model.safetensors", folder_ / "Weights.SAFETENSORS");
  EXPECT_EQ(folder_.open().metadata().integer("llama.block_count"), 3);
  EXPECT_EQ(folder_.open().parameters(), 32);
}

TEST_F(HuggingFace, RenamesTensorsAndLeavesTheirRowsAlone) {
  folder_.save({{"model.layers.10.self_attn.q_proj.weight", {4, 1}},
                {"model.layers.2.self_attn.k_proj.bias", {2}},
                {"model.layers.2.self_attn.rotary_emb.inv_freq", {2}},
                {"model.norm.weight", {2}}});
  EXPECT_THAT(tensor_names(), ElementsAre("output_norm.weight", "blk.2.attn_k.bias", "blk.10.attn_q.weight"));
  const ModelFile file = folder_.open();
  EXPECT_EQ(file.source(), Source::kHuggingFace);
  EXPECT_THAT(file.tensor("blk.10.attn_q.weight").shape, ElementsAre(1, 4));
  EXPECT_THAT(file.tensor("blk.10.attn_q.weight").to_floats(), ElementsAre(0, 1, 2, 3));
  folder_.save({{"model.layers.0.mlp.gate.weight", {2}}});
  EXPECT_THAT(why_not(), HasSubstr("model.layers.0.mlp.gate.weight"));
}

TEST_F(HuggingFace, HoldsATiedMatrixOnce) {
  EXPECT_THAT(why_not(R"({"tie_word_embeddings": false})"), HasSubstr("lack lm_head.weight"));
  folder_.configure("{}");
  folder_.save({{"lm_head.weight", {4, 8}}});
  EXPECT_THAT(tensor_names(), ElementsAre("token_embd.weight"));
  folder_.save({{"model.embed_tokens.weight", {4, 8}}, {"lm_head.weight", {4, 8}}});
  EXPECT_THAT(tensor_names(), ElementsAre("token_embd.weight"));
  folder_.save({{"model.embed_tokens.weight", {4, 8}}, {"lm_head.weight", {4, 8}, 1}});
  EXPECT_THAT(tensor_names(), ElementsAre("output.weight", "token_embd.weight"));
}

TEST_F(HuggingFace, JoinsShardsAndNamesAMissingOne) {
  std::filesystem::remove(folder_ / "model.safetensors");
  EXPECT_THAT(why_not("pytorch_model.bin", "PK"), HasSubstr("PyTorch"));
  json index;
  for (int i = 1; i <= 3; ++i) {
    const std::string tensor = fmt::format("model.layers.{}.mlp.up_proj.weight", i);
    const std::string shard = fmt::format("model-0000{}-of-00003.safetensors", i);
    EXPECT_THAT(why_not(shard, test::safetensors_of({{tensor, {1}, 10.0F * i}})), HasSubstr("index.json"));
    index["weight_map"][tensor] = shard;
  }
  folder_.write("model.safetensors.index.json", index.dump());
  for (int i = 1; i <= 3; ++i) {
    EXPECT_THAT(folder_.open().tensor(fmt::format("blk.{}.ffn_up.weight", i)).to_floats(), ElementsAre(10 * i));
  }
  EXPECT_THAT(why_not("model-00002-of-00003.safetensors", test::safetensors_of({})), HasSubstr("no such tensor"));
  std::filesystem::remove(folder_ / "model-00002-of-00003.safetensors");
  EXPECT_THAT(why_not(), AllOf(HasSubstr("shard 2 of 3 is missing"), HasSubstr("model-00002-of-00003")));
  EXPECT_THAT(why_not("model.safetensors.index.json", R"({"weight_map": {"a": "../b"}})"), HasSubstr("same folder"));
}

TEST_F(HuggingFace, DiagnosesBrokenWeights) {
  const auto why = [this](const std::string& bytes) { return why_not("model.safetensors", bytes); };
  const auto with = [](const char* dtype, const json& shape, const json& offsets) {
    const json first = {{"dtype", "F32"}, {"shape", {1}}, {"data_offsets", {0, 4}}};
    const json second = {{"dtype", dtype}, {"shape", shape}, {"data_offsets", offsets}};
    return test::safetensors_with({{"a", first}, {"b", second}}, std::string(12, '\0'));
  };
  const std::string whole = test::safetensors_of({{"a", {512}}});
  EXPECT_THAT(why(whole.substr(0, whole.size() - 1024)), AllOf(HasSubstr("truncated"), HasSubstr("1024 are")));
  EXPECT_THAT(why(std::string(8, '\xff') + "{}"), HasSubstr("its header claims"));
  EXPECT_THAT(why("version https://git-lfs.github.com/spec/v1"), HasSubstr("model.safetensors: this is a Git LFS"));
  EXPECT_THAT(why(with("F8_E4M3", {8}, {4, 12})), HasSubstr("b.dtype is \"F8_E4M3\""));
  EXPECT_THAT(why(with("F32", {0}, {4, 4})), HasSubstr("dimension of 0"));
  EXPECT_THAT(why(with("F32", {1LL << 32, 1LL << 32}, {4, 4})), HasSubstr("limit of 2^40"));
  EXPECT_THAT(why(with("F32", {2}, {4, 8})), HasSubstr("must span the tensor's 8 bytes"));
  EXPECT_THAT(why(with("F32", {2}, {-4, 4})), HasSubstr("data_offsets"));
  EXPECT_THAT(why(with("F32", {2}, {2, 10})), HasSubstr("overlap"));
}

TEST_F(HuggingFace, PointsToTheGgufInAFolderWithNoConfig) {
  std::filesystem::remove(folder_ / "config.json");
  EXPECT_THAT(why_not("model.GGUF", ""), AllOf(HasSubstr("no config.json"), HasSubstr("model.GGUF")));
}

TEST(Safetensors, ACorruptFileIsRefusedOrStaysInBounds) {
  const std::string clean = test::safetensors_of({{"a", {2, 8}}, {"b", {30}}});
  const std::string alphabet("0123456789-e.\"[{,\0\xff", 19);
  EXPECT_TRUE(rc::check([&] {
    for (int round = 0; round < 50; ++round) {
      const std::string bytes = test::corrupted(clean, 8 + load<uint64_t>(clean.data()), alphabet);
      try {
        for (const Tensor& tensor : parse_safetensors(bytes, "file")) RC_ASSERT(test::lies_within(tensor, bytes));
      } catch (const InputError& error) {
        RC_ASSERT(std::string_view(error.what()).starts_with("file: "));
      }
    }
  }));
}

}  // namespace
}  // namespace ridge::format
