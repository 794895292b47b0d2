// The contract of ridge.h, through the static library so that the sanitizers see it. tests/cli checks the results
// against the server and transformers, and the shared library as it is installed.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cmath>
#include <cstddef>
#include <cstring>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "ridge/ridge.h"
#include "support/hugging_face_folder.h"

namespace ridge::test {
namespace {

using testing::HasSubstr;
using Model = std::unique_ptr<ridge_model, decltype(&ridge_model_free)>;
using Stream = std::unique_ptr<ridge_stream, decltype(&ridge_stream_free)>;

constexpr int kVocabulary = 645, kWidth = 64, kContext = 1 << 16;

// A Llama of one layer with random weights.
class RandomModel : public HuggingFaceFolder {
 public:
  RandomModel() {
    configure(R"({"num_hidden_layers": 1, "hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 1,
                  "vocab_size": 645, "max_position_embeddings": 65536, "tie_word_embeddings": false})");
    write("tokenizer.json", read_bytes(source_path("tests/fixtures/tokenizer/llama3/tokenizer.json")));
    for (const char* name : {"model.embed_tokens", "lm_head"}) add(name, {kVocabulary, kWidth});
    for (const char* name : {"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"}) {
      add(std::string("model.") + name, {kWidth});
    }
    for (const char* name :
         {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"}) {
      add(std::string("model.layers.0.") + name + "_proj", {kWidth, kWidth});
    }
    write("model.safetensors", safetensors_with(header_, data_));
  }

 private:
  void add(const std::string& name, const std::vector<int>& shape) {
    const size_t begin = data_.size();
    for (int i = 0; i < shape[0] * (shape.size() == 2 ? shape[1] : 1); ++i) {
      format::append(data_, std::uniform_real_distribution<float>(-1, 1)(random_));
    }
    header_[name + ".weight"] = {{"dtype", "F32"}, {"shape", shape}, {"data_offsets", {begin, data_.size()}}};
  }

  std::mt19937 random_{1};
  nlohmann::json header_;
  std::string data_;
};

void check(ridge_error* error) {
  if (error == nullptr) return;
  const std::string message = error->message;
  ridge_error_free(error);
  throw std::runtime_error(message);
}

void expect_error(ridge_error* error, int code, const std::string& words) {
  ASSERT_NE(error, nullptr) << words;
  EXPECT_EQ(error->code, code) << error->message;
  EXPECT_THAT(error->message, HasSubstr(words));
  ridge_error_free(error);
}

ridge_load_options small_options() {
  ridge_load_options options;
  ridge_load_options_init(&options, sizeof(options));
  options.device = "cpu";
  options.threads = 1;
  options.parallel = 4;
  options.cache_tokens = kContext;
  options.deterministic = 1;
  return options;
}

ridge_request request_for(const char* prompt, int tokens) {
  ridge_request request;
  ridge_request_init(&request, sizeof(request));
  request.prompt = prompt;
  request.max_tokens = tokens;
  request.temperature = 0;
  request.json = R"({"ignore_eos": true})";
  return request;
}

const ridge_reply& whole(const Stream& stream) {
  const ridge_reply* reply = nullptr;
  check(ridge_stream_wait(stream.get(), RIDGE_FOREVER, &reply));
  return *reply;
}

std::vector<int32_t> tokens_of(const Stream& stream) {
  const ridge_reply& reply = whole(stream);
  return {reply.tokens, reply.tokens + reply.token_count};
}

std::string read_events(const Stream& stream) {
  std::string text;
  const ridge_event* event = nullptr;
  do {
    check(ridge_stream_next(stream.get(), RIDGE_FOREVER, &event));
    EXPECT_EQ(event->text[event->length], '\0');
    text.append(event->text, event->length);
  } while (event->kind != RIDGE_EVENT_END);
  return text;
}

class CApi : public testing::Test {
 protected:
  static const std::string& folder() {
    static const RandomModel kModel;
    static const std::string kPath = kModel.path();
    return kPath;
  }

  static Model load(const ridge_load_options& options) {
    ridge_model* model = nullptr;
    check(ridge_model_load(folder().c_str(), &options, &model));
    return {model, ridge_model_free};
  }

  static ridge_model* model() {
    static const Model kModel = load(small_options());
    return kModel.get();
  }

  static Stream start(const ridge_request& request, const ridge_model* on = model()) {
    ridge_stream* stream = nullptr;
    check(ridge_complete(on, &request, &stream));
    return {stream, ridge_stream_free};
  }

  static std::vector<int32_t> tokenize(std::string_view text, uint32_t flags) {
    int32_t* tokens = nullptr;
    size_t count = 0;
    check(ridge_tokenize(model(), text.data(), text.size(), flags, &tokens, &count));
    const std::unique_ptr<void, decltype(&ridge_free)> owner(tokens, ridge_free);
    return {tokens, tokens + count};
  }
};

TEST_F(CApi, TokensGiveBackAnyText) {
  EXPECT_TRUE(rc::check([] {
    const auto text = *rc::gen::container<std::string>(rc::gen::inRange<char>(0, 127)) + "é";
    const std::vector<int32_t> tokens = tokenize(text, 0);
    char* decoded = nullptr;
    size_t length = 0;
    check(ridge_detokenize(model(), tokens.data(), tokens.size(), 0, &decoded, &length));
    const std::unique_ptr<void, decltype(&ridge_free)> owner(decoded, ridge_free);
    RC_ASSERT(std::string(decoded, length + 1) == text + '\0');
  }));
  EXPECT_EQ(tokenize("<|eot_id|>", RIDGE_PARSE_SPECIAL).size(), 1U);
  EXPECT_EQ(tokenize("<|eot_id|>", RIDGE_PARSE_SPECIAL | RIDGE_ADD_SPECIAL).size(), 2U);
  EXPECT_GT(tokenize("<|eot_id|>", 0).size(), 2U);
  EXPECT_TRUE(tokenize({}, 0).empty());
}

TEST_F(CApi, TheEventsJoinToTheReplyAndTheEndRepeats) {
  const Stream stream = start(request_for("Once", 24));
  const ridge_reply& reply = whole(stream);
  EXPECT_EQ(reply.finish, RIDGE_FINISH_LENGTH);
  EXPECT_EQ(reply.token_count, 24U);
  EXPECT_EQ(read_events(stream), std::string(reply.text, reply.text_length));
  EXPECT_EQ(read_events(stream), "");
  ridge_stream_cancel(stream.get());
  EXPECT_EQ(whole(stream).finish, RIDGE_FINISH_LENGTH);
}

TEST_F(CApi, EachGreedyTokenIsTheLargestOfItsRowOfLogits) {
  const std::vector<int32_t> reply = tokens_of(start(request_for("Twice", 8)));
  std::vector<int32_t> tokens = tokenize("Twice", RIDGE_ADD_SPECIAL);
  tokens.insert(tokens.end(), reply.begin(), reply.end() - 1);
  std::vector<float> logits(reply.size() * kVocabulary);
  check(ridge_logits(model(), tokens.data(), tokens.size(), 8, logits.data(), logits.size(), nullptr, nullptr));
  for (size_t i = 0; i < reply.size(); ++i) {
    const auto row = logits.begin() + static_cast<ptrdiff_t>(i * kVocabulary);
    EXPECT_EQ(std::max_element(row, row + kVocabulary) - row, reply[i]);
  }
  expect_error(ridge_logits(model(), tokens.data(), 8, 8, logits.data(), logits.size() - 1, nullptr, nullptr),
               RIDGE_ERROR_USAGE, "room for 5159 floats");
  expect_error(ridge_logits(model(), tokens.data(), 2, 3, logits.data(), logits.size(), nullptr, nullptr),
               RIDGE_ERROR_USAGE, "3 rows");
  tokens[0] = kVocabulary;
  expect_error(ridge_logits(model(), tokens.data(), 1, 1, logits.data(), logits.size(), nullptr, nullptr),
               RIDGE_ERROR_INPUT, "645");
}

TEST_F(CApi, ThreadsThatShareAModelGetWhatEachWouldAlone) {
  const std::vector<std::string> prompts = {"a", "bb", "c c", "dddd", "e e e", "f"};
  std::vector<std::vector<int32_t>> together(prompts.size());
  {
    std::vector<std::jthread> threads;
    threads.reserve(prompts.size());
    for (size_t i = 0; i < prompts.size(); ++i) {
      threads.emplace_back([&, i] { together[i] = tokens_of(start(request_for(prompts[i].c_str(), 16))); });
    }
  }
  for (size_t i = 0; i < prompts.size(); ++i) {
    EXPECT_EQ(together[i], tokens_of(start(request_for(prompts[i].c_str(), 16))));
  }
  EXPECT_NE(together[0], together[1]);
}

TEST_F(CApi, AnotherThreadCancelsAndWhatCameIsKept) {
  const Stream stream = start(request_for("Ever", -1));
  const ridge_reply* early = nullptr;
  check(ridge_stream_wait(stream.get(), 0, &early));
  EXPECT_EQ(early, nullptr);
  const ridge_event* first = nullptr;
  check(ridge_stream_next(stream.get(), RIDGE_FOREVER, &first));
  std::string text(first->text, first->length);
  const std::jthread canceller([&] { ridge_stream_cancel(stream.get()); });
  text += read_events(stream);
  EXPECT_EQ(whole(stream).finish, RIDGE_FINISH_CANCELLED);
  EXPECT_EQ(text, std::string(whole(stream).text, whole(stream).text_length));
}

TEST_F(CApi, AStreamOutlivesItsModelAndMayBeFreedUnread) {
  Model own = load(small_options());
  const Stream unread = start(request_for("Ever", -1), own.get());
  const Stream stream = start(request_for("Once", 8), own.get());
  own.reset();
  EXPECT_EQ(tokens_of(stream), tokens_of(start(request_for("Once", 8))));
}

TEST_F(CApi, TheStructsFieldsReplaceThoseOfTheJson) {
  const std::vector<ridge_message> messages = {{"system", "Be brief"}, {"user", "Hi"}};
  ridge_request request = request_for(nullptr, 64);
  request.messages = messages.data();
  request.message_count = messages.size();
  request.schema = R"({"enum": [["yes", 1]]})";
  request.json = R"({"max_tokens": 1, "messages": 5, "temperature": "hot", "stop": "1"})";
  ridge_stream* raw = nullptr;
  check(ridge_chat(model(), &request, &raw));
  const Stream stream(raw, ridge_stream_free);
  EXPECT_THAT(whole(stream).text, HasSubstr("\"yes\","));
  EXPECT_EQ(nlohmann::json::parse(whole(stream).message_json)["content"], whole(stream).text);
}

TEST_F(CApi, AnOlderStructTakesDefaultsAndANewerMayNotUseWhatIsNew) {
  ridge_request older = request_for("Once", 3);
  older.json = R"({"max_tokens": 5, "ignore_eos": true})";
  older.size = offsetof(ridge_request, max_tokens);
  EXPECT_EQ(whole(start(older)).token_count, 5U);

  struct {
    ridge_request known;
    int64_t later;
  } newer{.later = 7};
  ridge_request_init(&newer.known, sizeof(newer));
  newer.known.prompt = "Once";
  newer.known.max_tokens = 1;
  EXPECT_EQ(whole(start(newer.known)).token_count, 1U);
  newer.later = 7;
  ridge_stream* stream = nullptr;
  expect_error(ridge_complete(model(), &newer.known, &stream), RIDGE_ERROR_USAGE, "newer than this library");
  newer.known.size = 0;
  expect_error(ridge_complete(model(), &newer.known, &stream), RIDGE_ERROR_USAGE, "request.size is 0");

  ridge_stats stats{.size = offsetof(ridge_stats, steps), .steps = -5};
  check(ridge_model_stats(model(), &stats));
  EXPECT_GE(stats.generated_tokens, 6);
  EXPECT_EQ(stats.steps, -5);
}

TEST_F(CApi, ABadRequestIsRefusedBeforeItStarts) {
  const auto refuse = [](auto change, int code, const std::string& words) {
    ridge_request request = request_for("Once", 1);
    change(request);
    auto* stream = reinterpret_cast<ridge_stream*>(&request);
    expect_error(ridge_chat(model(), &request, &stream), code, words);
    EXPECT_EQ(stream, nullptr);
  };
  const std::string long_text(size_t{3} * kContext, '~');
  refuse([](auto& request) { request.json = "{"; }, RIDGE_ERROR_INPUT, "json has to be a JSON object");
  refuse([](auto& request) { request.json = R"({"n": 2})"; }, RIDGE_ERROR_INPUT, "one reply");
  refuse([](auto& request) { request.schema = R"({}, "x": {})"; }, RIDGE_ERROR_INPUT, "the schema");
  refuse([](auto& request) { request.top_p = 2; }, RIDGE_ERROR_INPUT, "top_p");
  refuse([](auto& request) { request.temperature = NAN; }, RIDGE_ERROR_USAGE, "temperature");
  refuse([](auto& request) { request.prompt = nullptr; }, RIDGE_ERROR_INPUT, "messages");
  refuse([](auto& request) { request.message_count = 1; }, RIDGE_ERROR_USAGE, "messages is NULL");
  refuse([&](auto& request) { request.prompt = long_text.c_str(); }, RIDGE_ERROR_CONTEXT, "65536");
}

TEST_F(CApi, NullIsAnErrorAndNeverACrash) {
  const ridge_request request = request_for("Once", 1);
  ridge_model* loaded = nullptr;
  ridge_stream* stream = nullptr;
  const ridge_event* event = nullptr;
  size_t count = 0;
  for (ridge_error* error : {
           ridge_model_load(nullptr, nullptr, &loaded),
           ridge_model_load("x", nullptr, nullptr),
           ridge_model_stats(model(), nullptr),
           ridge_tokenize(model(), "x", 1, 0, nullptr, &count),
           ridge_detokenize(model(), nullptr, 0, 0, nullptr, &count),
           ridge_chat(nullptr, &request, &stream),
           ridge_complete(model(), nullptr, &stream),
           ridge_stream_next(nullptr, 0, &event),
           ridge_stream_wait(nullptr, 0, nullptr),
           ridge_logits(model(), nullptr, 1, 1, nullptr, kVocabulary, nullptr, nullptr),
           ridge_embed(nullptr, nullptr, 0, nullptr, nullptr, 0),
           ridge_rank(nullptr, nullptr, nullptr, 0, nullptr, nullptr),
       }) {
    expect_error(error, RIDGE_ERROR_USAGE, "is NULL");
  }
  EXPECT_EQ(ridge_model_info(nullptr), nullptr);
  ridge_request_init(nullptr, sizeof(request));
  ridge_stream_cancel(nullptr);
  ridge_stream_free(nullptr);
  ridge_model_free(nullptr);
  ridge_error_free(nullptr);
}

TEST_F(CApi, ALoadThatFailsOrIsStoppedSaysWhy) {
  const auto refuse = [](auto change, int code, const std::string& words) {
    ridge_load_options options = small_options();
    change(options);
    ridge_model* loaded = nullptr;
    expect_error(ridge_model_load(folder().c_str(), &options, &loaded), code, words);
  };
  using Options = ridge_load_options;
  refuse([](Options& o) { o.device = "abacus"; }, RIDGE_ERROR_USAGE, "abacus");
  refuse([](Options& o) { o.pooling = 9; }, RIDGE_ERROR_USAGE, "pooling takes 0 to 3");
  refuse([](Options& o) { o.context = -4; }, RIDGE_ERROR_USAGE, "context");
  refuse([](Options& o) { o.draft = RIDGE_DRAFT_MODEL; }, RIDGE_ERROR_USAGE, "draft_model is NULL");
  refuse([](Options& o) { o.progress = [](const char*, uint64_t, uint64_t, void*) { return 1; }; },
         RIDGE_ERROR_CANCELLED, "interrupted");
  refuse([](Options& o) { o.progress = [](const char*, uint64_t, uint64_t, void*) -> int { throw 5; }; },
         RIDGE_ERROR_OTHER, "a callback threw");
  refuse([](Options& o) { o.progress = [](const char*, uint64_t, uint64_t, void*) -> int { throw std::bad_alloc(); }; },
         RIDGE_ERROR_MEMORY, "out of memory");
}

TEST_F(CApi, APoolingMakesTheModelEmbed) {
  ridge_load_options options = small_options();
  options.pooling = RIDGE_POOLING_MEAN;
  options.context = 64;
  const Model pooled = load(options);
  ASSERT_EQ(ridge_model_info(pooled.get())->embedding_width, kWidth);
  const std::string long_text(1000, '~');
  const std::vector<const char*> texts = {"one", "one two", long_text.c_str()};
  std::vector<float> out(size_t{3} * kWidth);
  expect_error(ridge_embed(pooled.get(), texts.data(), 3, nullptr, out.data(), out.size()), RIDGE_ERROR_CONTEXT,
               "text 2 is too long");

  const std::vector<size_t> lengths = {3, 3, 1000};
  const ridge_embed_options cut{.size = sizeof(cut), .lengths = lengths.data(), .dimensions = 2, .truncate = 1};
  check(ridge_embed(pooled.get(), texts.data(), 3, &cut, out.data(), 6));
  EXPECT_NEAR(std::hypot(out[4], out[5]), 1, 1e-6);
  EXPECT_EQ(out[0], out[2]);
  EXPECT_EQ(out[6], 0);

  expect_error(ridge_embed(pooled.get(), texts.data(), 3, &cut, out.data(), 5), RIDGE_ERROR_USAGE, "room");
  expect_error(ridge_embed(model(), texts.data(), 1, nullptr, out.data(), out.size()), RIDGE_ERROR_INPUT, "pooling");
  expect_error(ridge_rank(pooled.get(), "q", texts.data(), 1, nullptr, out.data()), RIDGE_ERROR_INPUT, "a reranker");
}

}  // namespace
}  // namespace ridge::test
