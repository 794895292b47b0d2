// Templates, and what a model writes.

#include "chat/templates.h"
#include "chat/vocabulary.h"
#include "cli/chat/markdown.h"
#include "format/gguf_writer.h"
#include "format/ollama/model.h"
#include "fuzz/files.h"
#include "support/files.h"
#include "text/chat/chat_model.h"
#include "text/chat/json_value.h"
#include "text/jinja/limits.h"
#include "text/jinja/template.h"

namespace ridge::fuzz {
namespace {

constexpr std::string_view kToolRequest = R"({"tools": [{"type": "function", "function": {"name": "f", "parameters":
  {"type": "object", "properties": {"s": {"type": "string"}, "n": {"type": ["integer", "null"]},
  "l": {"type": "array", "items": {"enum": ["1", 2]}}}}}}], "stop": ["STOP", "\u00e9!"], "messages": [
  {"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi <|im_end|>"}]})";

// With a hundredth of a second's steps left, any slow rendering is work that the limit does not count.
void render_briefly(std::string_view source) {
  constexpr uint64_t kSteps = 50'000;
  static const text::jinja::Value kVariables = text::parse_json_value(R"({"text": "h\u00e9llo, \u4e16 x", "big": 1e30,
    "numbers": [3, 1, 2, 1.5], "users": [{"name": "Ann", "age": 3}, {"name": "bo", "age": null}],
    "schema": {"type": "array", "items": {"type": "string"}}, "add_generation_prompt": true,
    "tools": [{"function": {"name": "f"}}], "messages": [{"role": "system", "content": "s"},
    {"role": "user", "content": "u"}, {"role": "assistant", "content": "", "reasoning_content": "r",
    "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": {"a": ["x", 1]}}}]}]})");
  uint64_t steps = text::jinja::kMaxSteps - kSteps;
  const text::jinja::Text out = text::jinja::Template(source).render(kVariables.entries(), 0, steps);
  size_t end = 0;
  for (const auto& range : out.literal_ranges()) {
    expect((end == 0 || range.begin > end) && range.end > range.begin && range.end <= out.size(),
           "literal ranges are in order and inside the text");
    end = range.end;
  }
}

Seeds jinja_seeds() {
  Seeds seeds = test_lines("fixtures/jinja/cases.txt");
  for (const auto& [format, source] : text::small_templates()) seeds.push_back(source);
  return seeds;
}

// A folder with the manifest and the blobs 1, 2 and 3, which are laid out as a store.
void run_ollama(std::string_view input) {
  namespace fs = std::filesystem;
  if (!input.starts_with('\n')) return render_briefly(format::ollama::to_jinja(input));
  const fs::path store = unpack(input);
  const fs::path manifest = store / "manifests/host/space/model/tag";
  std::error_code absent;
  fs::create_directories(manifest.parent_path(), absent);
  fs::create_directory(store / "blobs", absent);
  fs::rename(store / "manifest", manifest, absent);
  for (const int blob : {1, 2, 3})
    fs::rename(store / std::to_string(blob), store / fmt::format("blobs/sha256-{:064}", blob), absent);
  for (const fs::path& adapter : format::ollama::adapters_of(manifest)) {
    expect(adapter.lexically_normal().parent_path() == store / "blobs", "a layer is in the store");
  }
  const auto model = format::ModelFile::open(manifest);
  render_briefly(model.metadata().find_string("tokenizer.chat_template").value_or(""));
}

Seeds ollama_seeds() {
  Seeds seeds = test_lines("fuzz/seeds/go_templates.txt");
  std::string manifest = R"({"layers": [)";
  for (int blob = 0; const char* kind : {"model", "template", "params", "adapter"}) {
    manifest += fmt::format(
        R"({{"mediaType": "application/vnd.ollama.image.{}", "digest": "sha256:{:064}", "size": 1}},)", kind, ++blob);
  }
  manifest.back() = ']';
  for (const char* architecture : {"gemma3", "gptoss"}) {
    format::ModelFile::Contents model;
    model.metadata.set_string("general.architecture", architecture);
    model.metadata.set_u32(std::string(architecture) + ".block_count", 34);
    model.metadata.set_strings("tokenizer.ggml.tokens", {"a", "<e>"});
    model.metadata.set_i32s("tokenizer.ggml.token_type", {1, 3});
    for (const char* name : {"v.x", "blk.0.attn_sinks"}) model.add(name, quant::Type::kF32, {1}, {1});
    seeds.push_back(archive_of({{"manifest", manifest + "}"},
                                {"1", format::to_gguf_bytes(model.metadata, model.tensors)},
                                {"2", seeds.front()},
                                {"3", R"({"temperature": 0.5, "top_k": 4, "stop": ["<e>", "x"], "num_ctx": 8})"}}));
  }
  return seeds;
}

struct ReplyFormat {
  text::Tokenizer tokenizer;
  text::ChatModel model;
  text::PreparedPrompt prompt;
};

// One for each tool format. Besides bytes and marks, the vocabulary has pairs of a byte and a space.
const std::vector<ReplyFormat>& reply_formats() {
  static const std::vector<ReplyFormat> kFormats = [] {
    std::vector<ReplyFormat> formats;
    std::set<std::string> pairs;
    for (char byte = '!'; byte <= '~'; ++byte) pairs.insert({byte, ' '});
    text::Strings marks = text::control_marks();
    marks.emplace_back("<|return|>");
    const text::Tokenizer tokenizer = text::tokenizer_of(text::vocabulary_of(marks, pairs));
    for (const auto& [name, source] : text::small_templates()) {
      const text::ChatModel model(text::ChatTemplate(source), tokenizer, tokenizer.size());
      formats.push_back({tokenizer, model, model.prepare_chat(kToolRequest)});
    }
    return formats;
  }();
  return kFormats;
}

// The events joined, as a client would.
struct JoinedReply {
  std::map<std::pair<int, text::ReplyEvent::Kind>, std::string> parts;  // by the number of calls so far
  int calls = 0;
  bool cut_off = false;

  bool operator==(const JoinedReply&) const = default;

  JoinedReply(const text::PreparedPrompt& prompt, std::span<const text::Token> tokens) {
    const std::unique_ptr<text::ReplyParser> parser = prompt.make_parser();
    const auto add = [this](const std::vector<text::ReplyEvent>& events) {
      for (const text::ReplyEvent& event : events) {
        expect(utf8::is_valid(event.text), "an event is UTF-8");
        if (event.kind == text::ReplyEvent::Kind::kCall) expect(event.call == calls++, "calls come in order");
        if (event.kind == text::ReplyEvent::Kind::kArguments) expect(calls > 0, "arguments follow a call");
        parts[{calls, event.kind}] += event.text;
      }
    };
    const auto read = [&] {
      for (const text::Token token : tokens) add(parser->push(token));
      add(parser->finish());
    };
    expect(succeeds(read), "nothing that a model writes is an error");
    cut_off = parser->call_was_cut_off();
  }
};

std::vector<text::Token> with_pairs(const text::Tokenizer& tokenizer, const std::vector<text::Token>& bytes) {
  const text::Token first_pair = static_cast<text::Token>(tokenizer.size()) - ('~' - '!' + 1);
  std::vector<text::Token> tokens;
  for (const text::Token token : bytes) {
    const bool joins = token == ' ' && !tokens.empty() && tokens.back() >= '!' && tokens.back() <= '~';
    joins ? void(tokens.back() += first_pair - '!') : tokens.push_back(token);
  }
  return tokens;
}

std::span<const text::Token> admitted(const text::PreparedPrompt& prompt, std::span<const text::Token> tokens) {
  const text::MaskFunction mask = prompt.make_mask();
  for (size_t count = 0; mask && count < tokens.size(); ++count) {
    const std::span<const uint32_t> words = mask(tokens.first(count));
    if (!words.empty() && (words[tokens[count] / 32] >> tokens[count] % 32 & 1) == 0) return tokens.first(count);
  }
  return tokens;
}

// The first byte chooses the format.
void run_tool_calls(std::string_view input) {
  if (input.empty()) return;
  const ReplyFormat& format = reply_formats()[static_cast<uint8_t>(input[0] - 'a') % reply_formats().size()];
  const std::vector<text::Token> tokens = format.tokenizer.encode(input.substr(1), {.add_special = false});
  expect(JoinedReply(format.prompt, tokens) == JoinedReply(format.prompt, with_pairs(format.tokenizer, tokens)),
         "a reply is the same however it is cut into tokens");
  JoinedReply masked(format.prompt, admitted(format.prompt, tokens));
  for (int call = 1; call <= masked.calls - (masked.cut_off ? 1 : 0); ++call) {
    expect(is_json(masked.parts[{call, text::ReplyEvent::Kind::kArguments}]), "a call that the masks allow is JSON");
  }
}

// What each template writes for an assistant's turn.
Seeds tool_calls_seeds() {
  Seeds seeds;
  for (char letter = 'a'; const ReplyFormat& format : reply_formats()) {
    const std::string call = R"({"id": "abcdefghi", "function": {"name": "f", "arguments":
      {"s": "x \"\u00e9\n", "n": 7, "l": ["1", 2]}}})";
    const std::string request = fmt::format(R"({{"add_generation_prompt": false, "messages": [{{"role": "assistant",
      "content": "So. ", "reasoning_content": "Hm", "tool_calls": [{0}, {0}]}}]}})",
                                            call);
    const std::string turn = format.model.chat_template().render_request(request).text;
    seeds.push_back(letter++ + turn.substr(turn.find("assistant") + std::string_view("assistant").size()));
    if (seeds.back()[1] == ':') seeds.back().erase(1, 1);
  }
  return seeds;
}

void run_markdown(std::string_view input) {
  const std::string text = utf8::sanitize(input);
  cli::MarkdownStream stream;
  std::string shown;
  for (size_t at = 0, size = 0; at < text.size(); at += size) {
    size = utf8::decode(std::string_view(text).substr(at)).size;
    shown += stream.push(text.substr(at, size));
  }
  shown += stream.finish();
  cli::MarkdownStream whole;
  std::string at_once = whole.push(text);
  at_once += whole.finish();
  for (const std::string& each : {shown, at_once}) {
    expect(utf8::is_valid(each), "a terminal gets UTF-8");
    for (size_t at = each.find('\x1b'); at != std::string::npos; at = each.find('\x1b', at + 1)) {
      const size_t end = each.find_first_not_of("0123456789;", at + 2);
      expect(each[at + 1] == '[' && end != std::string::npos && each[end] == 'm',
             "a terminal gets no escape but styles");
    }
  }
}

Seeds markdown_seeds() { return {"# T\n- **a** *b* `c` [d](e) ~~f~~ \\*\n> 1. g\x1b[2J\n```c\nh\n```\n---\n"}; }

}  // namespace

std::vector<Target> chat_targets() {
  return {{"jinja", render_briefly, jinja_seeds, "text/jinja/*.cpp", 1024},
          {"ollama", run_ollama, ollama_seeds, "format/ollama/*.cpp"},
          {"tool_calls", run_tool_calls, tool_calls_seeds, "text/chat/formats.*", 1024, 500},
          {"markdown", run_markdown, markdown_seeds, "cli/chat/markdown.cpp", 1024}};
}

}  // namespace ridge::fuzz
