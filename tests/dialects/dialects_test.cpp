#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/duration.h"
#include "base/utf8.h"
#include "server/dialects/common_fields.h"
#include "server/dialects/llama_server/line_cutoff.h"
#include "server/dialects/ollama/request.h"
#include "server/dialects/responses/store.h"
#include "server/dialects/responses/tools.h"
#include "server/http/failure.h"

namespace ridge::server::dialects {
namespace {

using namespace std::chrono_literals;

// Rich in what JSON has to escape.
std::string any_text() {
  const auto codes = *rc::gen::container<std::vector<char32_t>>(
      rc::gen::element<char32_t>('a', 'u', '"', '\\', ':', '\n', '\t', 0x01, 0xE9, 0x2028, 0x1F600, 0x10FFFF));
  std::string text;
  for (const char32_t code : codes) utf8::append(text, code);
  return text;
}

RC_GTEST_PROP(JsonText, ParsesBackToWhatWasWritten, (const std::string& bytes, int64_t number, bool flag)) {
  const std::string key = "k" + any_text();
  const Json json = Json::object({{key, Json::list({bytes, number, Json::object(), Json()})}}).add("flag", flag);
  const nlohmann::json expected = {{key, {utf8::sanitize(bytes), number, nlohmann::json::object(), nullptr}},
                                   {"flag", flag}};
  RC_ASSERT(nlohmann::json::parse(json.text()) == expected);
  RC_ASSERT(json.text().find('\n') == std::string::npos);
}

TEST(JsonText, KeepsAFloatShortAndHasNoInfinity) {
  EXPECT_EQ(Json::list({0.1F, -HUGE_VAL, NAN, finite_logprob(-HUGE_VALF)}).text(), "[0.1,null,null,-9999]");
}

RC_GTEST_PROP(CustomInput, IsTheSameHoweverItsArgumentsAreCut, (bool ascii)) {
  const std::string input = any_text();
  const std::string arguments = nlohmann::json{{"input", input}}.dump(1, ' ', ascii);
  CustomInput reader;
  std::string joined;
  for (size_t end = 0; end < arguments.size();) {
    end += *rc::gen::inRange<size_t>(1, 5);
    const std::string_view start = std::string_view(arguments).substr(0, end);
    const std::string piece = reader.take(start.substr(0, utf8::valid_prefix(start)));
    RC_ASSERT(utf8::is_valid(piece));
    joined += piece;
  }
  RC_ASSERT(joined == input);
}

TEST(CustomInput, ReplacesHalfASurrogatePair) {
  EXPECT_EQ(CustomInput().take(R"({"input": "\ud83dx\ud83d\u0041\ude00"})"), "\uFFFDx\uFFFDA\uFFFD");
}

TEST(Field, NamesThePlaceOfAFault) {
  const Field body = Field::parse(R"({"a": [{"b": 1.5}], "none": null})");
  EXPECT_FALSE(body["none"]["deeper"]);
  EXPECT_THAT([&] { body["a"].items()[0]["b"].count(0); },
              testing::ThrowsMessage<http::Refusal>(testing::StrEq("'a[0].b' must be an integer, not 1.5")));
}

TEST(Field, RefusesAListPastTheLimit) {
  const Field body = Field::parse(Json::object({{"a", std::vector<int>(kMaxListItems + 1)}}).text());
  EXPECT_THROW(body["a"].items(), http::Refusal);
  EXPECT_EQ(body["a"].tokens().size(), kMaxListItems + 1);
}

TEST(SamplingFields, PenaltiesHaveTheirDialectsScope) {
  const auto scope = [](const char* body, PenaltyScope dialect) {
    const engine::Penalties penalties = read_sampling(Field::parse(body), dialect).penalties;
    return std::pair(penalties.window, penalties.reply_only);
  };
  EXPECT_EQ(scope(R"({"presence_penalty": 1})", PenaltyScope::kReply), std::pair(-1, true));
  EXPECT_EQ(scope(R"({"presence_penalty": 1})", PenaltyScope::kRecentTokens), std::pair(64, false));
  EXPECT_EQ(scope(R"({"repeat_penalty": 1.1})", PenaltyScope::kReply), std::pair(64, false));
  EXPECT_EQ(scope(R"({"repetition_penalty": 1.1})", PenaltyScope::kReply), std::pair(-1, false));
  EXPECT_EQ(scope(R"({"repeat_last_n": 9})", PenaltyScope::kReply), std::pair(9, false));
}

TEST(SamplingFields, ASeedHas64BitsAndMinusOneIsRandom) {
  const auto seed = [](const char* body) { return read_sampling(Field::parse(body), PenaltyScope::kReply).seed; };
  EXPECT_EQ(seed(R"({"seed": 9223372036854775809})"), (uint64_t{1} << 63) + 1);
  EXPECT_EQ(seed(R"({"seed": -1})"), std::nullopt);
}

TEST(Duration, ReadsWhatGoWrites) {
  for (const auto& [text, seconds] : std::initializer_list<std::pair<const char*, double>>{
           {"0", 0}, {"5m0s", 300}, {"1h30m", 5400}, {"-1.5s", -1.5}, {"250ms", 0.25}, {"+.5h", 1800}, {"-1", -1}}) {
    EXPECT_DOUBLE_EQ(read_duration(text).value(), seconds) << text;
  }
  for (const char* text : {"", "-", "m", "1d", "1m5", "1..2s", "1 s", "1e3s"})
    EXPECT_FALSE(read_duration(text)) << text;
}

TEST(Time, IsWrittenInUtc) {
  EXPECT_EQ(rfc3339(std::chrono::system_clock::time_point(1'709'251'199s + 42us)), "2024-02-29T23:59:59.000042Z");
}

RC_GTEST_PROP(LineCutoff, CutsAtTheSamePlaceHoweverTheTextArrives, ()) {
  const auto text = *rc::gen::container<std::string>(rc::gen::element(' ', ' ', '\n', 'a'));
  LineCutoff bytewise(2, 0ms);
  size_t at = 0;
  while (at < text.size() && !bytewise(text.substr(at, 1))) ++at;
  RC_ASSERT(LineCutoff(2, 0ms)(text).value_or(text.size()) == at);
}

TEST(LineCutoff, EndsAtTheFirstLineEndOnceTimeIsUp) {
  LineCutoff cutoff(0, 1ms);
  EXPECT_EQ(cutoff("a\nb"), std::nullopt);
  std::this_thread::sleep_for(2ms);
  EXPECT_EQ(cutoff("c"), std::nullopt);
  EXPECT_EQ(cutoff("d\ne\n"), 2);
}

TEST(ResponseStore, DropsTheLongestUnusedOfTheSameTenant) {
  ResponseStore store({.responses = 2, .bytes = 10});
  store.put("other", {"z", "12345", "67890"});
  store.put("one", {"a", "1", "1"});
  store.put("one", {"b", "1", "1"});
  EXPECT_TRUE(store.find("one", "a"));
  store.put("one", {"c", "1", "1"});
  EXPECT_FALSE(store.find("one", "b"));
  store.put("one", {"too large", "123456", "789012"});
  EXPECT_TRUE(store.find("one", "a"));
  store.put("one", {"d", "12345", "6789"});
  EXPECT_FALSE(store.find("one", "a") || store.find("one", "c") || store.find("one", "z"));
  EXPECT_TRUE(store.find("one", "d") && store.find("other", "z"));
}

}  // namespace
}  // namespace ridge::server::dialects
