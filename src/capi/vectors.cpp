// Logits, embeddings and scores: the calls that write floats into the caller's memory.

#include <numeric>

#include "capi/model.h"
#include "server/http/failure.h"

namespace ridge::capi {
namespace {

void compute_logits(const server::Lease& lease, std::span<const int32_t> tokens, size_t rows, float* logits,
                    const Progress& progress) {
  constexpr std::chrono::milliseconds kReportEvery{50};
  engine::Request request{.prompt = {tokens.begin(), tokens.end()}};
  request.report.resize(rows);
  std::iota(request.report.begin(), request.report.end(), static_cast<int>(tokens.size() - rows));
  const auto generation = lease->service().start({.replies = {std::move(request)}});
  for (size_t done = 0;;) {
    progress("computing logits", done, rows);
    for (const engine::Update& update : generation->next(kReportEvery)) {
      update.throw_if_failed("the logits");
      if (update.finish) return;
      logits = std::ranges::copy(update.logits, logits).out;
      ++done;
    }
  }
}

engine::Embedder& embedder_for(const server::Lease& lease, bool ranks) {
  engine::Embedder* embedder = lease->embedder();
  if (embedder != nullptr && embedder->ranks() == ranks) return *embedder;
  const char* kind = embedder == nullptr ? "generates text" : ranks ? "is an embedding model" : "is a reranker";
  throw InputError("{} {}, and this needs {}", lease->name(), kind,
                   ranks ? "a reranker" : "an embedding model, or one that is loaded with a pooling");
}

// With a query, each text is paired with it.
std::vector<engine::Embedding> pool(const server::Lease& lease, const char* query, std::span<const char* const> texts,
                                    const ridge_embed_options& options) {
  const Progress progress = progress_of(options.progress, options.user);
  const engine::Fit fit{lease.context, options.truncate != 0};
  const engine::EmbeddingText& writer = lease->embedding_text();
  std::vector<engine::EmbeddingInput> inputs;
  for (size_t i = 0; i < texts.size(); ++i) {
    constexpr size_t kReportEvery = 256;
    if (i % kReportEvery == 0) progress("tokenizing", i, texts.size());
    const char* start = required(texts[i], "a text");
    const std::string_view text(start, options.lengths != nullptr ? options.lengths[i] : std::strlen(start));
    try {
      inputs.push_back(query != nullptr ? writer.pair(query, text, fit) : writer.single(text, fit));
    } catch (const engine::InputTooLong& error) {
      throw server::http::Refusal({.message = fmt::format("text {} is too long: {}", i, error.what()),
                                   .kind = server::http::Failure::Kind::kContextOverflow});
    }
  }
  return lease->embedder()->embed(std::move(inputs), progress);
}

}  // namespace
}  // namespace ridge::capi

ridge_error* ridge_logits(const ridge_model* model, const int32_t* tokens, size_t count, size_t rows, float* logits,
                          size_t capacity, ridge_progress progress, void* user) noexcept {
  using namespace ridge::capi;
  return guarded([&] {
    const ridge::server::Lease lease = lease_of(model);
    lease->require_generation();
    if (count > static_cast<size_t>(lease.context)) {
      throw ridge::engine::ContextOverflow(static_cast<int64_t>(count), lease.context);
    }
    if (rows == 0 || rows > count) throw ridge::UsageError("{} rows of logits are asked of {} tokens", rows, count);
    check_capacity(capacity, rows, lease->vocabulary());
    compute_logits(lease, array(tokens, count, "tokens"), rows, required(logits, "logits"),
                   progress_of(progress, user));
  });
}

ridge_error* ridge_embed(const ridge_model* model, const char* const* texts, size_t count,
                         const ridge_embed_options* options, float* embeddings, size_t capacity) noexcept {
  using namespace ridge::capi;
  return guarded([&] {
    const ridge_embed_options given = read_struct(options, {}, "options");
    const ridge::server::Lease lease = lease_of(model);
    const int width = embedder_for(lease, false).width();
    if (given.dimensions < 0 || given.dimensions > width) {
      throw ridge::UsageError("the embeddings have {} dimensions, and {} are asked for", width, given.dimensions);
    }
    check_capacity(capacity, count, given.dimensions != 0 ? given.dimensions : width);
    float* next = array(embeddings, count, "embeddings").data();
    for (ridge::engine::Embedding& embedding : pool(lease, nullptr, array(texts, count, "texts"), given)) {
      ridge::engine::normalise(embedding, given.dimensions);
      next = std::ranges::copy(embedding, next).out;
    }
  });
}

ridge_error* ridge_rank(const ridge_model* model, const char* query, const char* const* texts, size_t count,
                        const ridge_embed_options* options, float* scores) noexcept {
  using namespace ridge::capi;
  return guarded([&] {
    const ridge_embed_options given = read_struct(options, {}, "options");
    if (given.dimensions != 0) throw ridge::UsageError("a score has no dimensions to choose");
    const ridge::server::Lease lease = lease_of(model);
    embedder_for(lease, true);
    const std::span written = array(scores, count, "scores");
    std::ranges::transform(pool(lease, required(query, "query"), array(texts, count, "texts"), given), written.begin(),
                           [](const ridge::engine::Embedding& score) { return score.front(); });
  });
}
