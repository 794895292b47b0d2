#include "engine/chat_cache.h"

#include <gmock/gmock.h>

#include "recorded_models.h"

namespace ridge::engine {
namespace {

class ChatCacheTest : public testing::TestWithParam<std::string> {
 protected:
  static constexpr Token kEndOfMessage = 60;

  // Messages of 50 tokens, and then the two tokens that open a reply. Each history leaves the second out.
  static std::vector<Token> prompt_of(std::initializer_list<Token> messages) {
    std::vector<Token> tokens;
    for (const Token salt : messages) {
      for (int i = 0; i < 49; ++i) tokens.push_back(i == 0 ? 1 : (i * i + salt) % 59);
      tokens.push_back(kEndOfMessage);
    }
    tokens.insert(tokens.end(), {1, 59});
    return tokens;
  }

  struct Chat {
    Chat(const models::Model& model, const std::filesystem::path& folder)
        : runtime(model, {.device = "cpu", .backend = {.threads = 1}, .context = 256, .draft_tokens = 3}),
          cache(runtime, {folder}) {}

    Runtime runtime;
    ChatCache cache;
  };

  // Checks the reply against that of a new chat, and gives it.
  Reply say(Chat& chat, const std::vector<Token>& prompt) {
    Request request{.prompt = prompt, .max_tokens = 9, .end_tokens = {kEndOfMessage}, .draft_tokens = 0};
    request.biases = {{kEndOfMessage, -1e5}};
    const Reply reply = chat.cache.reply(tokenizer_, request, {});
    EXPECT_EQ(reply.logprobs, Chat(model_, {}).cache.reply(tokenizer_, request, {}).logprobs);
    return reply;
  }

  test::RecordedModel recorded_{GetParam(), quant::Type::kBF16};
  models::Model model_ = models::build_model(recorded_.as_folder());
  text::Tokenizer tokenizer_ =
      text::Tokenizer::load(test::source_path("tests/fixtures/tokenizer/llama3/tokenizer.json"));
  test::TempDir folder_;
};

TEST_P(ChatCacheTest, AHistoryThatPartsAtTheLastReplyOrAnEditResumesAtAMessage) {
  Chat chat(model_, {});
  say(chat, prompt_of({1, 2}));
  EXPECT_GE(say(chat, prompt_of({1, 2, 3, 4})).reused_tokens, 100);
  EXPECT_GE(say(chat, prompt_of({1, 2, 3, 5})).reused_tokens, 150);
  EXPECT_GE(say(chat, prompt_of({1, 2, 3, 5})).reused_tokens, 200);
}

TEST_P(ChatCacheTest, ASavedChatGoesOnFromItsLastToken) {
  std::vector<Token> history = prompt_of({1, 2, 3});
  {
    Chat chat(model_, folder_.path());
    std::ranges::copy(say(chat, history).tokens, std::back_inserter(history));
    chat.cache.save();
  }
  history.insert(history.end(), {kEndOfMessage, 1, 2, 3});
  Chat chat(model_, folder_.path());
  chat.cache.load(history);
  EXPECT_EQ(say(chat, history).reused_tokens, 152 + 8);
}

INSTANTIATE_TEST_SUITE_P(Kinds, ChatCacheTest, testing::Values("qwen2", "qwen35", "gemma4"));

}  // namespace
}  // namespace ridge::engine
