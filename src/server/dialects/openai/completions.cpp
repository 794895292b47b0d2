#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "server/dialects/common_fields.h"
#include "server/dialects/dialects.h"
#include "server/dialects/openai/choices.h"
#include "server/dialects/openai/requests.h"

namespace ridge::server::dialects {
namespace {

constexpr int kUsualMaxTokens = 16;  // OpenAI's, on this route alone

text::Infill read_infill(const Field& body) {
  refuse_fields(body, {"echo"}, "a request with a suffix has no prompt to repeat");
  return {.prefix = body["prompt"].string_or(""), .suffix = body["suffix"].string()};
}

std::string echo_of(const Field& prompts, const Completion& completion, const Reply& reply, int replies_to_each) {
  const bool batched = prompts.is_list() && !prompts.is_token_list();
  const Field prompt = batched ? prompts.items()[reply.index / replies_to_each] : prompts;
  return prompt.is_string() ? prompt.string()
                            : completion.model().tokenizer().decode(completion.prompt_of(reply), true);
}

// Part of a character is spelled as OpenAI does, so that no two tokens look the same.
std::string spelling(const text::Tokenizer& tokenizer, engine::Token token) {
  const std::string_view bytes = tokenizer.bytes(token);
  if (utf8::is_valid(bytes)) return std::string(bytes);
  std::string text = "bytes:";
  for (const char byte : bytes) text += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return text;
}

// The chosen token is always among them.
Json top_logprobs_json(const text::Tokenizer& tokenizer, const TokenScore& score) {
  Json top = Json::object();
  std::set<std::string> seen;
  const auto add = [&](engine::Token token, float logprob) {
    const auto [text, fresh] = seen.insert(spelling(tokenizer, token));
    if (fresh) top.add(*text, finite_logprob(logprob));
  };
  for (const auto& [token, logprob] : score.alternatives) add(token, logprob);
  add(score.token, score.logprob);
  return top;
}

// The `logprobs` of one choice, in as many pieces as it is sent in.
class ScoreTable {
 public:
  explicit ScoreTable(const text::Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  // Nothing predicts a prompt's first token, so it has no score.
  void add_prompt(engine::Token first, std::span<const TokenScore> others) {
    add_row(first, Json(), Json());
    add(others);
  }

  void add(std::span<const TokenScore> scores) {
    for (const TokenScore& score : scores) {
      add_row(score.token, finite_logprob(score.logprob), top_logprobs_json(tokenizer_, score));
    }
  }

  // What was added since the last call.
  Json take() {
    const Columns columns = std::exchange(columns_, {});
    return Json::object({{"tokens", columns.tokens},
                         {"token_logprobs", columns.logprobs},
                         {"top_logprobs", columns.top},
                         {"text_offset", columns.offsets}});
  }

 private:
  struct Columns {
    Json tokens = Json::list();
    Json logprobs = Json::list();
    Json top = Json::list();
    Json offsets = Json::list();
  };

  void add_row(engine::Token token, const Json& logprob, const Json& top) {
    columns_.tokens.push(spelling(tokenizer_, token));
    columns_.logprobs.push(logprob);
    columns_.top.push(top);
    columns_.offsets.push(offset_);
    if (tokenizer_.is_control(token)) return;
    offset_ += std::ranges::count_if(tokenizer_.bytes(token), [](char byte) { return (byte & 0xC0) != 0x80; });
  }

  const text::Tokenizer& tokenizer_;
  Columns columns_;
  int64_t offset_ = 0;  // in characters
};

// Writes the choices, whole or in pieces. The first piece of each starts with the echo.
class ChoiceWriter {
 public:
  ChoiceWriter(const Field& body, const Completion& completion, int replies_to_each)
      : completion_(completion), echoes_(body["echo"].bool_or(false)), scored_(body["logprobs"]) {
    for (const Reply& reply : completion.replies()) {
      std::string echo = echoes_ ? echo_of(body["prompt"], completion, reply, replies_to_each) : "";
      choices_.push_back({std::move(echo), ScoreTable(completion.model().tokenizer())});
    }
  }

  // Gives `text` and `logprobs`.
  Json next_piece(const Reply& reply, std::string_view text, std::span<const TokenScore> scores) {
    Choice& choice = choices_[reply.index];
    if (!std::exchange(choice.begun, true) && echoes_ && scored_) {
      choice.scores.add_prompt(completion_.prompt_of(reply).front(), reply.prompt_scores);
    }
    choice.scores.add(scores);
    return Json::object(
        {{"text", std::exchange(choice.echo, "").append(text)}, {"logprobs", scored_ ? choice.scores.take() : Json()}});
  }

 private:
  struct Choice {
    std::string echo;
    ScoreTable scores;
    bool begun = false;
  };

  const Completion& completion_;
  bool echoes_;
  bool scored_;
  std::vector<Choice> choices_;
};

// For each prompt, the `wanted` of its `candidates` whose tokens are likeliest on average.
std::vector<const Reply*> best_replies(const std::vector<Reply>& replies, int candidates, int wanted) {
  std::vector<const Reply*> best;
  for (size_t first = 0; first < replies.size(); first += candidates) {
    std::vector<const Reply*> group(candidates);
    for (int i = 0; i < candidates; ++i) group[i] = &replies[first + i];
    const auto mean = [](const Reply* reply) { return reply->logprob / std::max<double>(1, reply->tokens.size()); };
    if (wanted < candidates) std::ranges::stable_sort(group, std::greater<>(), mean);
    best.insert(best.end(), group.begin(), group.begin() + wanted);
  }
  return best;
}

class TextStream final : public ChoiceStream {
 public:
  TextStream(http::Response& response, Completion& completion, ChoiceWriter& writer, bool with_usage)
      : ChoiceStream(response, completion, openai_head("cmpl-", "text_completion", completion), with_usage),
        writer_(writer) {}

  void part_grew(const Reply& reply, std::string_view piece, std::span<const TokenScore> scores) override {
    put_choice(reply, writer_.next_piece(reply, piece, scores));
  }

  void reply_ended(const Reply& reply) override { put_choice(reply, writer_.next_piece(reply, "", {}), true); }

 private:
  ChoiceWriter& writer_;
};

}  // namespace

CompletionRequest read_completion_request(const Field& body) {
  CompletionRequest request = read_openai_request(body);
  if (!body["max_tokens"] && !body["max_completion_tokens"] && !body["n_predict"]) request.max_tokens = kUsualMaxTokens;
  if (body["suffix"].empty()) {
    request.prompt = read_raw_prompts(body["prompt"]);
  } else {
    request.prompt = read_infill(body);
  }
  Json fields = Json::object();
  copy_constraints(body, fields);
  request.text_fields = fields.text();

  request.alternatives = body["logprobs"].integer(0, kMaxAlternatives);
  request.score_prompt = request.alternatives && body["echo"].bool_or(false);
  const int candidates = body["best_of"].integer(request.replies, kMaxReplies).value_or(request.replies);
  if (candidates > request.replies && body["stream"].bool_or(false)) body["best_of"].refuse("cannot be streamed");
  request.replies = candidates;
  return request;
}

void openai_completions(Models& models, const http::Request& request, http::Response& response) {
  const Field body = Field::parse(request.body);
  const bool streamed = body["stream"].bool_or(false);
  const bool with_usage = wants_usage(body);
  CompletionRequest wanted = read_completion_request(body);
  const int candidates = wanted.replies;
  Completion completion(models, std::move(wanted), request, response);
  ChoiceWriter writer(body, completion, candidates);
  if (streamed) return TextStream(response, completion, writer, with_usage).run();

  completion.wait();
  Json choices = Json::list();
  int index = 0;
  for (const Reply* reply : best_replies(completion.replies(), candidates, body["n"].count(1).value_or(1))) {
    choices.push(writer.next_piece(*reply, reply->text(Part::Kind::kText), reply->scores())
                     .add({{"index", index++}, {"finish_reason", finish_reason(*reply)}}));
  }
  send_choices(response, openai_head("cmpl-", "text_completion", completion), choices, completion);
}

}  // namespace ridge::server::dialects
