#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <nlohmann/json.hpp>

#include "base/utf8.h"
#include "server/http/guard.h"
#include "server/http/json.h"
#include "server/http/request_reader.h"
#include "server/load/generator.h"
#include "server/models_catalog.h"

namespace ridge::server::http {
namespace {

auto refuses_with(const char* text) { return testing::ThrowsMessage<Error>(testing::HasSubstr(text)); }

// The path and the body of each request, and the status of a refusal.
std::vector<std::string> read_in_pieces(std::string_view bytes, const std::function<size_t()>& next_size) {
  const Limits limits;
  RequestReader reader(limits);
  std::vector<std::string> seen;
  try {
    while (!bytes.empty()) {
      const std::string_view piece = bytes.substr(0, next_size());
      bytes.remove_prefix(piece.size());
      reader.append(piece);
      for (auto progress = reader.advance(); progress != RequestReader::Progress::kNeedsBytes;
           progress = reader.advance()) {
        if (progress != RequestReader::Progress::kWhole) continue;
        seen.insert(seen.end(), {reader.request().path, reader.request().body});
        reader.restart();
      }
    }
  } catch (const Refusal& refusal) {
    seen.push_back(std::to_string(refusal.failure.status));
  }
  return seen;
}

std::string two_requests(const std::string& first, const std::string& second) {
  return fmt::format(
      "POST /a HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{}!\r\n0\r\nT: v\r\n\r\n"
      "POST /b HTTP/1.1\r\nHost: h\r\nContent-Length: {}\r\n\r\n{}",
      first.size() + 1, first, second.size(), second);
}

RC_GTEST_PROP(RequestReader, ReadsTheSameHoweverTheBytesAreCut, (const std::string& first, const std::string& second)) {
  const std::vector<std::string> expected = {"/a", first + "!", "/b", second};
  RC_ASSERT(read_in_pieces(two_requests(first, second), [] { return *rc::gen::inRange<size_t>(1, 40); }) == expected);
}

RC_GTEST_PROP(RequestReader, RefusesDamageOnlyAsAClientsError, (char byte)) {
  std::string bytes = two_requests("one", "two");
  bytes[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, bytes.size()))] = byte;
  const std::vector<std::string> seen = read_in_pieces(bytes, [] { return 7; });
  RC_ASSERT(seen.size() % 2 == 0U || seen.back().starts_with('4'));
}

TEST(RequestReader, LimitsHeadersThatTrickleIn) {
  std::string bytes = "GET / HTTP/1.1\r\n";
  while (bytes.size() < 100'000) bytes += "X: y\r\n";
  EXPECT_THAT(read_in_pieces(bytes, [] { return 50; }), testing::ElementsAre("431"));
}

RC_GTEST_PROP(Json, AnyBytesMakeOneValidString, (const std::string& text)) {
  RC_ASSERT(nlohmann::json::parse(json_string(text)).get<std::string>() == utf8::sanitize(text));
}

TEST(Json, EscapesWhatPythonTakesForTheEndOfALine) {
  EXPECT_EQ(json_string("a\xC2\x85\xE2\x80\xA8\xE2\x80\xA9\xC3\xA9\r"), "\"a\\u0085\\u2028\\u2029\xC3\xA9\\u000d\"");
}

TEST(Json, TakesABomAndRepairsHalfSurrogates) {
  const auto json = parse_json_object(
      "\xEF\xBB\xBF"
      R"({"a": "\ud83d\ude00 \ud83d \ude00 \\ud83d", "[{": 1})");
  EXPECT_EQ(json["a"], "\xF0\x9F\x98\x80 \xEF\xBF\xBD \xEF\xBF\xBD \\ud83d");
}

TEST(Json, GivesWhatTheLibrarysOwnParserDoes) {
  for (const char* body :
       {R"({"b": 1, "a": [], "b": {"x": -2, "x": [1.5, null, {}]}, "": true, "c": 18446744073709551615})",
        R"({"a": [[["\"],[{:"], {"\\": "\\"}], 1e3]})"}) {
    EXPECT_EQ(parse_json_object(body).dump(), nlohmann::ordered_json::parse(body).dump());
  }
  const std::string brackets_in_a_string = R"({"a": "\")" + std::string(2 * kMaxJsonDepth, '[') + "\"}";
  EXPECT_TRUE(parse_json_object(brackets_in_a_string).contains("a"));
}

TEST(Json, RefusesWhatIsPastItsLimits) {
  const auto nested = [](int depth) {
    return "{\"a\":" + std::string(depth - 1, '[') + std::string(depth - 1, ']') + "}";
  };
  EXPECT_TRUE(parse_json_object(nested(kMaxJsonDepth)).contains("a"));
  EXPECT_THAT([&] { parse_json_object(nested(kMaxJsonDepth + 1)); }, refuses_with("nests deeper"));
  std::string wide = "{";
  for (int i = 0; i <= kMaxJsonKeys; ++i) wide += fmt::format("\"{}\":0,", i);
  EXPECT_THAT([&] { parse_json_object(wide); }, refuses_with("keys"));
  EXPECT_THAT([] { parse_json_object("[" + std::string(kMaxJsonValues, ',')); }, refuses_with("values"));
  EXPECT_THAT([] { parse_json_object("[]"); }, refuses_with("object, not array"));
  EXPECT_THAT([] { parse_json_object({"{}\0x", 4}); }, refuses_with("zero byte"));
  EXPECT_THAT([] { parse_json_object("{\"a\": \"\\"); }, refuses_with("not valid JSON"));
  EXPECT_THAT([] { parse_json_object("{\"a\": 1e999}"); }, refuses_with("not valid JSON"));
}

TEST(Guard, AdmitsOnlyItsOwnNamesAndPages) {
  const Guard guard({.hosts = {"*.lan", "gpu:8080"}, .origins = {"vscode-webview://*"}});
  const auto admits = [&](const Headers& headers) { return !guard.check_source({.headers = headers}); };
  for (const char* host : {"LOCALHOST:1", "localhost.", "a.localhost", "127.0.0.1", "[::1]:80", "a.lan:1", "gpu"}) {
    EXPECT_TRUE(admits({{"Host", host}, {"Origin", fmt::format("http://{}", host)}})) << host;
    EXPECT_TRUE(admits({{"Host", host}, {"Origin", "vscode-webview://abc"}})) << host;
  }
  for (const char* host : {"other.test", "localhost.other.test", "127.0.0.1.other.test", "notlocalhost", "plan", ""}) {
    EXPECT_FALSE(admits({{"Host", host}})) << host;
  }
  for (const char* origin : {"null", "", "http://localhost", "http://localhost:80801", "http://localhost:8080.test"}) {
    EXPECT_FALSE(admits({{"Host", "localhost:8080"}, {"Origin", origin}})) << origin;
  }
  EXPECT_THAT([] { Guard({.origins = {"localhost:3000"}}); }, refuses_with("no origin"));
  EXPECT_THAT([] { Guard({.keys = {""}}); }, refuses_with("empty"));
}

TEST(Catalog, TakesEveryUnambiguousSpellingOfAName) {
  const std::vector<hub::CachedModel> models = {
      {{"a/plain"}, "0"}, {{"a/gguf", "Q8_0"}, "1"}, {{"a/gguf", "Q4_0"}, "2"}, {{"b/solo", "Q4_0"}, "3"}};
  const std::pair<const char*, const char*> spellings[] = {{"hf:a/plain", "0"}, {"A/Plain:latest", "0"},
                                                           {"plain", "0"},      {"hf.co/a/gguf:q8_0", "1"},
                                                           {"gguf:Q4_0", "2"},  {"b/solo", "3"}};
  for (const auto& [name, path] : spellings) EXPECT_EQ(choose_model(models, name).path, path) << name;
  EXPECT_THAT([&] { choose_model(models, "a/gguf"); }, refuses_with("could be several"));
  EXPECT_THAT([&] { choose_model(models, ""); }, refuses_with("names no model"));
  for (const char* name : {"0", "/a/plain", "../a/plain", "hf:", "ollama:plain"}) {
    EXPECT_THAT([&] { choose_model(models, name); }, refuses_with("not found")) << name;
  }
}

TEST(LoadGenerator, InterpolatesPercentiles) {
  const load::Spread spread = load::spread_of({40, 0, 10, 30, 20});
  EXPECT_THAT((std::vector{spread.mean, spread.p50, spread.p90, spread.p99, spread.max}),
              testing::Pointwise(testing::DoubleEq(), {20.0, 20.0, 36.0, 39.6, 40.0}));
}

}  // namespace
}  // namespace ridge::server::http
