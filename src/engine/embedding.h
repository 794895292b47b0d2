#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "engine/load_options.h"
#include "engine/request.h"
#include "models/model.h"

namespace ridge::engine {

class Runtime;

struct EmbeddingInput {
  std::vector<Token> tokens;
  int32_t second_segment = INT32_MAX;  // where the second text of an encoder's pair starts
};

using Embedding = std::vector<float>;

// Whether the model gives embeddings or scores, and no text.
inline bool is_pooled(const models::Model& model) { return !model.graph.logits; }
bool is_encoder(const models::Model& model);

// Throws InputError, which says what the model is for, if it generates no text.
void require_generation(const models::Model& model);

// The file, saying that its hidden states are pooled this way.
format::ModelFile with_pooling(const format::ModelFile& file, models::Pooling pooling);

// The options with the steps and the cache that an Embedder needs.
LoadOptions embedding_options(const models::Model& model, LoadOptions options);

// Keeps the first `dimensions` values, or all for 0, and scales them to unit length.
void normalise(Embedding& embedding, int dimensions = 0);

// The indices of the `most` highest of a reranker's scores; among equals, the earliest first.
std::vector<size_t> best_first(const std::vector<Embedding>& scores, int most);

// Pools a model's hidden states over texts, many to a step, on a thread of its own. Any number of threads may call it.
// Their texts share steps, and take turns. A reranker's embedding is its score.
class Embedder {
 public:
  // The runtime was loaded with embedding_options(), and its engine stays idle. `max_waiting` bounds the calls at once.
  explicit Embedder(Runtime& runtime, int max_waiting = 512);
  ~Embedder();
  Embedder(const Embedder&) = delete;
  Embedder& operator=(const Embedder&) = delete;

  int context() const { return limits_.max_context; }
  int width() const { return width_; }
  bool ranks() const { return pooling_ == models::Pooling::kRank; }
  // Why the device can serve no more, or empty.
  std::string failure() const;

  // `progress` runs on the caller's thread, and may throw to cancel. Throws InputError for an input that is empty, too
  // long or outside the vocabulary, Overloaded, or DeviceError.
  std::vector<Embedding> embed(std::vector<EmbeddingInput> inputs, const Progress& progress = {});

 private:
  struct Job;
  struct Item {
    std::shared_ptr<Job> job;
    size_t index;
  };

  void check(const EmbeddingInput& input) const;
  void work();
  std::vector<Item> take_batch();
  std::vector<Embedding> compute(const std::vector<Item>& batch);

  backends::Program& program_;
  backends::ProgramOptions limits_;
  models::Pooling pooling_;
  models::Pooling rows_;  // which rows are pooled; never kRank
  int width_;
  int vocabulary_;
  int max_waiting_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<std::shared_ptr<Job>> jobs_;  // that have texts left to start
  std::string failure_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace ridge::engine
