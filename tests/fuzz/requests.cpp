// Requests in every dialect, through the routes to a tiny model and back. No socket is opened.

#include <algorithm>

#include "base/utf8.h"
#include "chat/templates.h"
#include "chat/vocabulary.h"
#include "format/gguf_writer.h"
#include "fuzz/files.h"
#include "fuzz/tiny_llama.h"
#include "server/http/guard.h"
#include "server/http/request_reader.h"
#include "server/routes.h"
#include "support/files.h"

namespace ridge::fuzz {
namespace {

namespace http = server::http;

// Checks what it is sent, and leaves once a reply has gone on for a while.
class CheckingResponse final : public http::Response {
 public:
  void set_header(std::string_view /*name*/, std::string_view /*value*/) override {}
  void promise_json() override {}
  void note(std::string_view /*text*/) override {}
  bool gone() const override { return ++polls_ > kMostPolls; }

  void send(int /*status*/, std::string_view content_type, std::string_view body) override {
    expect(!std::exchange(begun_, true), "a request gets one reply");
    expect(content_type != http::kJson || is_json(body), "a reply is JSON");
  }

  void begin(std::string_view content_type, std::string /*heartbeat*/) override {
    expect(!std::exchange(begun_, true), "a request gets one reply");
    has_events_ = content_type == http::kEventStream;
  }

  bool write(std::string_view bytes) override {
    expect(begun_ && bytes.ends_with('\n'), "a stream is written in whole lines");
    while (!bytes.empty()) {
      std::string_view line = bytes.substr(0, bytes.find('\n'));
      bytes.remove_prefix(line.size() + 1);
      if (has_events_ && (line.empty() || line.starts_with("event: ") || line == "data: [DONE]")) continue;
      if (has_events_ && line.starts_with("data: ")) line.remove_prefix(6);
      expect(is_json(line), "each line of a stream is JSON");
    }
    return true;
  }

 private:
  static constexpr int kMostPolls = 32;

  void set_gone_action(std::function<void()> /*action*/) override {}

  mutable std::atomic<int> polls_ = 0;
  bool begun_ = false;
  bool has_events_ = false;
};

enum class Skill { kGenerates, kEmbeds, kRanks };

// Its tokens are bytes and marks, and one in ten that it writes ends the reply.
std::string served_model(Skill skill) {
  constexpr uint32_t kWidth = 32;
  text::Strings marks = text::control_marks();
  marks.insert(marks.end(), {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "<|file_sep|>", "<|repo_name|>"});
  const int64_t vocabulary = 256 + std::ssize(marks);
  format::ModelFile::Contents model = tiny_llama(text::vocabulary_of(marks), vocabulary, kWidth, 1);
  model.metadata.set_string("tokenizer.chat_template", text::small_template("hermes"));
  std::vector<float> bias(vocabulary);
  bias[256] = 3.5F;
  model.add("output.bias", quant::Type::kF32, {vocabulary}, bias);
  if (skill == Skill::kEmbeds) model.metadata.set_u32("llama.pooling_type", 1);
  if (skill == Skill::kRanks) {
    model.add("cls.output.weight", quant::Type::kF32, {kWidth, 1}, std::vector<float>(kWidth, 1));
    model.metadata.set_string("tokenizer.chat_template.rerank", "{query}|{document}");
  }
  return format::to_gguf_bytes(model.metadata, model.tensors);
}

class TinySite {
 public:
  explicit TinySite(Skill skill) : models_(options(skill)) { server::add_routes(router_, models_); }

  void answer(http::Request& request) const {
    const http::Route route = router_.find(request);
    if (route.path == "/api/pull") return;  // it downloads
    CheckingResponse response;
    try {
      route.handler(request, response);
    } catch (const Error& error) {
      expect(is_json(route.error_shape(http::describe_failure(error)).body), "a refusal is JSON");
      throw;
    }
  }

 private:
  server::ModelsOptions options(Skill skill) const {
    test::write_bytes(folder_ / "tiny.gguf", served_model(skill));
    server::ModelsOptions options{
        .pinned_path = folder_ / "tiny.gguf", .pinned_name = "tiny", .hub = {.offline = true}};
    options.settings.load = {.device = "cpu",
                             .backend = {.threads = 1},
                             .context = 1024,
                             .parallel = 4,
                             .deterministic = true,
                             .cache_tokens = 4096};
    options.settings.sampling = [](const format::ModelFile& /*file*/) { return backends::Sampling{.temperature = 1}; };
    options.log = [](std::string_view /*line*/) {};
    return options;
  }

  test::TempDir folder_;
  server::Models models_;
  http::Router router_;
};

template <Skill kSkill>
const TinySite& site() {
  static const TinySite kSite(kSkill);
  return kSite;
}

// "METHOD PATH BODY"
void run_request(std::string_view input) {
  const auto take_word = [&] {
    const std::string_view word = input.substr(0, input.find(' '));
    input.remove_prefix(std::min(word.size() + 1, input.size()));
    return word;
  };
  http::Request request{.method = std::string(take_word())};
  request.set_target(take_word());
  request.body = input;
  if (request.path.find("embed") != std::string::npos) return site<Skill::kEmbeds>().answer(request);
  if (request.path.find("rerank") != std::string::npos) return site<Skill::kRanks>().answer(request);
  site<Skill::kGenerates>().answer(request);
}

// The requests on a connection whose bytes arrive in pieces of this size, up to the first that is refused.
std::vector<std::string> read_connection(std::string_view bytes, size_t piece) {
  static const http::Guard kGuard({.keys = {"key"}, .hosts = {"*.lan"}, .origins = {"http://*.lan"}});
  const http::Limits limits{.body_bytes = 256};
  http::RequestReader reader(limits);
  std::vector<std::string> requests;
  succeeds([&] {
    for (size_t at = 0; at < bytes.size(); at += piece) {
      reader.append(bytes.substr(at, piece));
      for (auto progress = reader.advance(); progress != http::RequestReader::Progress::kNeedsBytes;
           progress = reader.advance()) {
        if (progress != http::RequestReader::Progress::kWhole) continue;
        http::Request& request = reader.request();
        expect(request.body.size() <= limits.body_bytes, "a body is within its limit");
        const bool admitted = !kGuard.check_source(request) && !kGuard.check_key(request);
        expect(!admitted || bytes.find("key") != std::string_view::npos, "only the key admits");
        requests.push_back(request.method + " " + request.path + " " + request.body);
        reader.restart();
      }
    }
  });
  return requests;
}

void run_http(std::string_view input) {
  const std::vector<std::string> whole = read_connection(input, input.size());
  const std::vector<std::string> pieces = read_connection(input, 3);
  const size_t common = std::min(whole.size(), pieces.size());
  expect(std::equal(whole.begin(), whole.begin() + common, pieces.begin()),
         "requests are the same however they are cut");
}

Seeds http_seeds() {
  return {
      "POST //v1/a%20b/?x=1 HTTP/1.1\r\nHost: [::1]:80\r\nAuthorization: Bearer key\r\nContent-Length: 2\r\n\r\n{}\r\n"
      "HEAD http://a.lan/b HTTP/1.0\r\nOrigin: http://b.lan\r\n\r\n",
      "POST /a HTTP/1.1\r\nHost: a.lan.\r\nx-api-key: no\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n"
      "2;e=1\r\nab\r\n1\r\nc\r\n0\r\nTrailer: t\r\n\r\n"};
}

}  // namespace

std::vector<Target> request_targets() {
  const auto dialect = [](std::string_view name, Seeds (*seeds)(), std::string_view sources) {
    return Target{name, run_request, seeds, sources, 2048, 300};
  };
  return {dialect(
              "openai", [] { return test_lines("fuzz/seeds/openai.txt"); },
              "server/dialects/openai/*.cpp server/dialects/common_fields.cpp text/chat/conversation.cpp "
              "text/chat/reply_options.cpp"),
          dialect(
              "responses", [] { return test_lines("fuzz/seeds/responses.txt"); }, "server/dialects/responses/*.cpp"),
          dialect(
              "anthropic", [] { return test_lines("fuzz/seeds/anthropic.txt"); }, "server/dialects/anthropic/*.cpp"),
          dialect(
              "ollama_api", [] { return test_lines("fuzz/seeds/ollama_api.txt"); }, "server/dialects/ollama/*.cpp"),
          dialect(
              "llama_server", [] { return test_lines("fuzz/seeds/llama_server.txt"); },
              "server/dialects/llama_server/*.cpp server/dialects/common_fields.cpp"),
          dialect(
              "embeddings", [] { return test_lines("fuzz/seeds/embeddings.txt"); }, "server/dialects/embeddings.cpp"),
          {"http", run_http, http_seeds, "server/http/request_reader.cpp server/http/guard.cpp", 1024}};
}

}  // namespace ridge::fuzz
