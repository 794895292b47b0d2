#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "base/elapsed.h"
#include "base/error.h"
#include "base/text_file.h"
#include "cli/dispatch.h"
#include "cli/engine_arguments.h"
#include "cli/hub_terminal.h"
#include "cli/model_argument.h"
#include "cli/quantities.h"
#include "engine/embedding_text.h"
#include "format/diagnosis.h"

namespace ridge::cli {
namespace {

using engine::Embedding;

std::string joined(const Embedding& values, std::string_view between) {
  std::string text;
  for (const float value : values) text += fmt::format("{}{}", text.empty() ? "" : between, value);
  return text;
}

void add_lines(std::string_view text, std::vector<std::string>& texts) {
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    texts.emplace_back(line);
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
}

class EmbedCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Print the embeddings of texts, or rank them against a query");
    model_.declare(arguments);
    model_.declare_adapters(arguments);
    model_.declare_pooling(arguments);
    arguments.repeated("TEXT", texts_, "The texts. With none and no file, each line of standard input is one");
    arguments.repeated("-f,--file", files_, "A file that is one text; repeatable, and - is standard input");
    arguments.repeated("--lines", line_files_, "A file with a text on each line; repeatable");
    arguments.option("-q,--query", query_, "Rank the texts against this, by a reranker's score or else by cosine");
    arguments.option("--top", top_, "With --query: print only the best so many");
    arguments.option("--dimensions", dimensions_, "Keep only the first so many values");
    arguments.flag("--no-normalize", raw_, "Do not scale each embedding to unit length");
    arguments.flag("--truncate", truncate_, "Cut a text that is longer than the context, rather than refuse it");
    engine_.declare(arguments, "The longest text, in tokens (default: the trained length, up to 8192)");
    arguments.flag("--json", json_, "Print one JSON object");
    arguments.examples(
        "  ridge embed hf:sentence-transformers/all-MiniLM-L6-v2 \"A cat\" \"A dog\"\n"
        "  ridge embed hf:cross-encoder/ms-marco-MiniLM-L6-v2 --query \"Who lives in Berlin?\" --lines passages.txt");
  }

  int run() override {
    return engine_.across_ranks(model_, [this] { return lead(); });
  }

 private:
  int lead() {
    if (top_ && !query_) throw UsageError("--top needs --query");
    const int top = in_range("--top", top_.value_or(INT32_MAX), 1, INT32_MAX);
    read_texts();
    const models::Model model = model_.load_any();
    const bool ranks = model.pooling == models::Pooling::kRank;
    if (ranks && !query_) throw UsageError("this model is a reranker, so it needs --query");
    const engine::LoadOptions options = engine::embedding_options(model, engine_.options());
    engine::Runtime runtime(model, options);
    print_placement(runtime);
    engine::Embedder embedder(runtime);
    if (dimensions_) in_range("--dimensions", *dimensions_, 1, embedder.width());

    const auto start = std::chrono::steady_clock::now();
    std::vector<Embedding> results = embedder.embed(tokenize(model, embedder), options.progress);
    const double elapsed = seconds_since(start);
    clear_progress();
    for (Embedding& embedding : results) {
      if (dimensions_) embedding.resize(*dimensions_);
      if (!ranks && !raw_) engine::normalise(embedding);
    }
    query_ ? print_ranking(ranks ? results : similarities(results), top) : print_embeddings(results);
    fmt::print(stderr, "{} texts, {} tokens at {:.0f} tokens/s\n", texts_.size(), tokens_, tokens_ / elapsed);
    return 0;
  }

  void read_texts() {
    std::optional<std::string> first;
    model_.shift_positional(first);
    if (first) texts_.insert(texts_.begin(), *first);
    model_.name();
    if (texts_.empty() && files_.empty() && line_files_.empty() && isatty(STDIN_FILENO) == 0) line_files_ = {"-"};
    for (const std::string& file : files_) texts_.push_back(read_text_file(file));
    for (const std::string& file : line_files_) add_lines(read_text_file(file), texts_);
    if (texts_.empty()) throw UsageError("there is no text; give some, or --file, or pipe lines in");
  }

  // For an embedding model, the query comes last.
  std::vector<engine::EmbeddingInput> tokenize(const models::Model& model, const engine::Embedder& embedder) {
    const engine::EmbeddingText writer(model, text::Tokenizer::load(model.file));
    const engine::Fit fit{embedder.context(), truncate_};
    std::vector<engine::EmbeddingInput> inputs;
    try {
      for (const std::string& text : texts_) {
        inputs.push_back(embedder.ranks() ? writer.pair(*query_, text, fit) : writer.single(text, fit));
      }
      if (query_ && !embedder.ranks()) inputs.push_back(writer.single(*query_, fit));
    } catch (const engine::InputTooLong& error) {
      throw InputError("{} is too long: {}. --truncate cuts it",
                       inputs.size() < texts_.size() ? fmt::format("text {}", inputs.size() + 1) : "the query",
                       error.what());
    }
    for (const engine::EmbeddingInput& input : inputs) tokens_ += std::ssize(input.tokens);
    return inputs;
  }

  static std::vector<Embedding> similarities(std::vector<Embedding> embeddings) {
    const Embedding query = embeddings.back();
    embeddings.pop_back();
    for (Embedding& embedding : embeddings) {
      double sum = 0;
      for (size_t i = 0; i < query.size(); ++i) sum += double{query[i]} * embedding[i];
      embedding = {static_cast<float>(sum)};
    }
    return embeddings;
  }

  void print_embeddings(const std::vector<Embedding>& embeddings) const {
    if (json_) write_output(fmt::format(R"({{"tokens": {}, "embeddings": [)", tokens_));
    for (size_t i = 0; i < embeddings.size(); ++i) {
      write_output(json_ ? fmt::format("{}\n [{}]", i == 0 ? "" : ",", joined(embeddings[i], ", "))
                         : joined(embeddings[i], " ") + "\n");
    }
    if (json_) write_output("]}\n");
  }

  void print_ranking(const std::vector<Embedding>& scores, int top) const {
    std::string text;
    for (const size_t index : engine::best_first(scores, top)) {
      text += json_ ? fmt::format(R"({}{{"index": {}, "score": {}, "text": {}}})", text.empty() ? "" : ",\n ", index,
                                  scores[index][0], json_string(texts_[index]))
                    : fmt::format("{:.4f}\t{}\t{}\n", scores[index][0], index, format::printable(texts_[index]));
    }
    write_output(json_ ? fmt::format("{{\"tokens\": {}, \"results\": [\n {}]}}\n", tokens_, text) : text);
  }

  ModelArgument model_;
  EngineArguments engine_;
  std::vector<std::string> texts_;
  std::vector<std::string> files_;
  std::vector<std::string> line_files_;
  std::optional<std::string> query_;
  std::optional<int> top_;
  std::optional<int> dimensions_;
  int64_t tokens_ = 0;
  bool raw_ = false;
  bool truncate_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_embed_command() { return std::make_unique<EmbedCommand>(); }

}  // namespace ridge::cli
