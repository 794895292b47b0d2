#include <openssl/evp.h>

#include <algorithm>
#include <utility>

#include "engine/embedding_text.h"
#include "server/dialects/common_fields.h"
#include "server/dialects/dialects.h"
#include "server/dialects/ollama/request.h"
#include "server/dialects/stream.h"

namespace ridge::server::dialects {
namespace {

using Clock = std::chrono::steady_clock;
using engine::Embedding;

constexpr size_t kMaxInputs = 2048;
constexpr int64_t kMaxTokens = 1 << 21;  // over all of a request's inputs

enum class Task { kEmbed, kRank };

// One request's inputs, on its model.
class Batch {
 public:
  Batch(Models& models, const ModelWish& wish, Task task, http::Response& response)
      : lease_(acquire_model(models, wish, response)), response_(response) {
    if (lease_->embedder() == nullptr) {
      throw InputError("{} generates text, and this route needs {}", lease_->name(),
                       task == Task::kRank ? "a reranker" : "an embedding model, or a server with --pooling");
    }
    if (lease_->embedder()->ranks() == (task == Task::kRank)) return;
    throw InputError("{} is {}", lease_->name(),
                     task == Task::kRank ? "an embedding model; use /v1/embeddings" : "a reranker; use /v1/rerank");
  }

  const std::string& model() const { return lease_->name(); }
  int width() const { return lease_->embedder()->width(); }
  int context() const { return lease_.context; }
  int64_t tokens() const { return tokens_; }
  const engine::EmbeddingText& text() const { return lease_->embedding_text(); }

  // `make` returns the next input.
  template <class Make>
  void add(std::string_view field, const Make& make) {
    try {
      inputs_.push_back(make());
      const int64_t length = std::ssize(inputs_.back().tokens);
      if (length > context()) throw engine::InputTooLong(length, context());
      tokens_ += length;
    } catch (const engine::InputTooLong& error) {
      throw http::Refusal({400, fmt::format("{} is too long: {}", field, error.what()),
                           http::Failure::Kind::kContextOverflow, std::string(field), error.tokens, error.context});
    }
    if (tokens_ > kMaxTokens) throw InputError("the inputs have more than the limit of {} tokens in all", kMaxTokens);
  }

  std::vector<Embedding> run() {
    response_.note(fmt::format("{} texts, {} in", inputs_.size(), tokens_));
    bool promised = false;
    return lease_->embedder()->embed(std::move(inputs_), [&](std::string_view, uint64_t, uint64_t) {
      if (!std::exchange(promised, true)) response_.promise_json();
      if (response_.gone()) throw Interrupted();
    });
  }

 private:
  Lease lease_;
  http::Response& response_;
  std::vector<engine::EmbeddingInput> inputs_;
  int64_t tokens_ = 0;
};

// A list's items, or anything else as a list of one.
std::vector<Field> inputs_of(const Field& field) {
  if (!field) return {};
  std::vector<Field> items = field.is_list() && !field.is_token_list() ? field.items() : std::vector{field};
  if (items.size() > kMaxInputs)
    field.refuse(fmt::format("has {} items, and the limit is {}", items.size(), kMaxInputs));
  return items;
}

std::string place(std::string_view field, size_t index) { return fmt::format("{}[{}]", field, index); }

std::string base64(const Embedding& values) {
  const size_t bytes = values.size() * sizeof(float);
  std::string text((bytes + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(values.data()), static_cast<int>(bytes)));
  return text;
}

Json usage_json(const Batch& batch) {
  return Json::object({{"prompt_tokens", batch.tokens()}, {"total_tokens", batch.tokens()}});
}

const std::string& document_text(const Field& document) {
  return document.is_object() ? document["text"].required().string() : document.required().string();
}

}  // namespace

void openai_embeddings(Models& models, const http::Request& request, http::Response& response) {
  const Field body = Field::parse(request.body);
  const std::vector<Field> inputs = inputs_of(body["input"].required());
  if (body["input"].empty()) body["input"].refuse("is empty");
  const std::string format = body["encoding_format"].string_or("float");
  if (format != "float" && format != "base64") body["encoding_format"].refuse_value("use float or base64");
  refuse_fields(body, {"truncate_prompt_tokens"}, "shorten the input");

  Batch batch(models, {.name = body["model"].string_or("")}, Task::kEmbed, response);
  const int dimensions = body["dimensions"].integer(1, batch.width()).value_or(0);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].empty()) inputs[i].refuse("is empty");
    batch.add(place("input", i), [&] {
      return inputs[i].is_list() ? engine::EmbeddingInput{inputs[i].tokens()}
                                 : batch.text().single(inputs[i].string(), {batch.context()});
    });
  }
  Json data = Json::list();
  for (int index = 0; Embedding & embedding : batch.run()) {
    engine::normalise(embedding, dimensions);
    data.push(Json::object({{"object", "embedding"},
                            {"index", index++},
                            {"embedding", format == "float" ? Json(embedding) : Json(base64(embedding))}}));
  }
  send_json(response,
            Json::object({{"object", "list"}, {"data", data}, {"model", batch.model()}, {"usage", usage_json(batch)}}));
}

void ollama_embed(Models& models, const http::Request& request, http::Response& response) {
  const Field body = Field::parse(request.body);
  const std::vector<Field> inputs = body["input"].empty() ? std::vector<Field>() : inputs_of(body["input"]);
  const bool truncate = body["truncate"].bool_or(true);
  const int dimensions = body["dimensions"].count(0).value_or(0);

  const Clock::time_point start = Clock::now();
  Batch batch(models, read_ollama_model(body), Task::kEmbed, response);
  const std::chrono::nanoseconds load = Clock::now() - start;
  for (size_t i = 0; i < inputs.size(); ++i) {
    batch.add(place("input", i),
              [&] { return batch.text().single(inputs[i].required().string(), {batch.context(), truncate}); });
  }
  std::vector<Embedding> embeddings = batch.run();
  for (Embedding& embedding : embeddings) engine::normalise(embedding, dimensions);
  send_json(response, Json::object({{"model", batch.model()},
                                    {"embeddings", embeddings},
                                    {"total_duration", std::chrono::nanoseconds(Clock::now() - start).count()},
                                    {"load_duration", load.count()},
                                    {"prompt_eval_count", batch.tokens()}}));
}

void ollama_embeddings(Models& models, const http::Request& request, http::Response& response) {
  const Field body = Field::parse(request.body);
  const std::string prompt = body["prompt"].string_or("");
  Batch batch(models, read_ollama_model(body), Task::kEmbed, response);
  if (!prompt.empty()) batch.add("prompt", [&] { return batch.text().single(prompt, {batch.context()}); });
  send_json(response, Json::object({{"embedding", prompt.empty() ? Embedding() : batch.run().front()}}));
}

void rerank(Models& models, const http::Request& request, http::Response& response) {
  const Field body = Field::parse(request.body);
  const std::string& query = body["query"].required().string();
  // Text Embeddings Inference calls the documents texts, and answers with a bare list.
  const bool is_tei = !body["documents"] && body["texts"];
  const char* field = is_tei ? "texts" : "documents";
  if (!body[field].required().is_list() || body[field].empty()) body[field].refuse("must be a list of texts");
  const std::vector<Field> documents = inputs_of(body[field]);
  const int top = either(body["top_n"], body["top_k"]).count(1).value_or(INT32_MAX);
  const bool with_text = either(body["return_documents"], body["return_text"]).bool_or(false);
  refuse_fields(body, {"rank_fields", "max_chunks_per_doc"}, "send each document as one text");

  Batch batch(models, {.name = body["model"].string_or("")}, Task::kRank, response);
  const engine::Fit fit{batch.context(), either(body["truncate"], body["truncation"]).bool_or(!is_tei),
                        body["max_tokens_per_doc"].count(1).value_or(0)};
  for (size_t i = 0; i < documents.size(); ++i) {
    batch.add(place(field, i), [&] { return batch.text().pair(query, document_text(documents[i]), fit); });
  }
  const std::vector<Embedding> scores = batch.run();
  Json results = Json::list();
  for (const size_t index : engine::best_first(scores, top)) {
    Json result = Json::object({{"index", index}, {is_tei ? "score" : "relevance_score", scores[index][0]}});
    const std::string& text = document_text(documents[index]);
    if (with_text) result.add(is_tei ? "text" : "document", is_tei ? Json(text) : Json::object({{"text", text}}));
    results.push(result);
  }
  send_json(
      response,
      is_tei ? results
             : Json::object(
                   {{"model", batch.model()}, {"object", "list"}, {"usage", usage_json(batch)}, {"results", results}}));
}

}  // namespace ridge::server::dialects
