#include "engine/embedding.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"
#include "engine/runtime.h"
#include "engine/service.h"

namespace ridge::engine {
namespace {

using graph::kPageTokens;
using models::Pooling;

constexpr int kStepRows = 2048;
constexpr int kStepTexts = 64;
constexpr int kLongestDefaultContext = 8192;

int pages_for(const EmbeddingInput& input) { return static_cast<int>(ceil_div(std::ssize(input.tokens), kPageTokens)); }

Pooling pooled_rows(const models::Model& model) {
  if (model.pooling == Pooling::kRank) return is_encoder(model) ? Pooling::kFirst : Pooling::kLast;
  return model.pooling == Pooling::kNone ? Pooling::kMean : model.pooling;
}

int hidden_width(const models::Model& model) {
  if (is_pooled(model) && model.graph.hidden) return model.graph.values[*model.graph.hidden].width;
  throw InputError("this model generates text. Use an embedding model or a reranker, or give --pooling");
}

}  // namespace

bool is_encoder(const models::Model& model) {
  return std::ranges::any_of(model.graph.nodes, [](const graph::Node& node) {
    const auto* attention = std::get_if<graph::Attention>(&node.operation);
    return attention != nullptr && !attention->causal;
  });
}

void require_generation(const models::Model& model) {
  if (!is_pooled(model)) return;
  throw InputError("this is {}, which generates no text. Use {}",
                   model.pooling == Pooling::kRank ? "a reranker" : "an embedding model",
                   model.pooling == Pooling::kRank ? "'ridge embed --query' or /v1/rerank"
                                                   : "'ridge embed', /v1/embeddings or /api/embed");
}

format::ModelFile with_pooling(const format::ModelFile& file, Pooling pooling) {
  format::ModelFile::Contents contents{file.source(),   file.path(),    file.files(),
                                       file.metadata(), file.tensors(), {std::make_shared<format::ModelFile>(file)}};
  // The enumeration is in GGUF's order.
  contents.metadata.set_u32(fmt::format("{}.pooling_type", file.architecture()), static_cast<uint32_t>(pooling));
  return format::ModelFile(std::move(contents));
}

LoadOptions embedding_options(const models::Model& model, LoadOptions options) {
  hidden_width(model);
  if (std::ranges::any_of(model.graph.caches,
                          [](const auto& cache) { return cache.kind != graph::CacheKind::kFull; })) {
    throw InputError("embeddings of a model with sliding windows or recurrent layers are not supported");
  }
  if (options.context == 0) options.context = std::min(model.trained_context, kLongestDefaultContext);
  if (options.batch_rows == 0) options.batch_rows = kStepRows;
  if (is_encoder(model)) {
    // A server's -c is for all its models, so a larger one is no error.
    options.context = std::min(options.context, model.trained_context);
    if (options.batch_rows > 0) options.batch_rows = std::max(options.batch_rows, options.context);
  }
  options.hidden_states = true;
  options.parallel = std::clamp(options.batch_rows, 1, kStepTexts);
  options.max_outputs = pooled_rows(model) == Pooling::kMean ? options.batch_rows : options.parallel;
  // Each text of a step may leave most of a page empty.
  options.cache_tokens = std::max<int64_t>(options.context, int64_t{options.batch_rows} + kStepTexts * kPageTokens);
  options.draft_tokens = 0;
  return options;
}

void normalise(Embedding& embedding, int dimensions) {
  if (dimensions > 0 && dimensions < std::ssize(embedding)) embedding.resize(dimensions);
  double squares = 0;
  for (const float value : embedding) squares += double{value} * value;
  if (squares == 0) return;
  for (float& value : embedding) value = static_cast<float>(value / std::sqrt(squares));
}

std::vector<size_t> best_first(const std::vector<Embedding>& scores, int most) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](size_t index) { return scores[index][0]; });
  order.resize(std::min<size_t>(order.size(), most));
  return order;
}

struct Embedder::Job {
  std::vector<EmbeddingInput> inputs;
  std::vector<Embedding> results;
  size_t started = 0;
  size_t done = 0;
};

Embedder::Embedder(Runtime& runtime, int max_waiting)
    : program_(runtime.program()),
      limits_(runtime.program_options()),
      pooling_(runtime.model().pooling),
      rows_(pooled_rows(runtime.model())),
      width_(hidden_width(runtime.model())),
      vocabulary_(runtime.model().vocabulary),
      max_waiting_(max_waiting),
      thread_(&Embedder::work, this) {}

Embedder::~Embedder() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

std::string Embedder::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

void Embedder::check(const EmbeddingInput& input) const {
  if (input.tokens.empty()) throw InputError("a text has no tokens");
  if (std::ssize(input.tokens) > context()) {
    throw InputError("a text has {} tokens, and the context holds {}", input.tokens.size(), context());
  }
  for (const Token token : input.tokens) {
    if (token >= 0 && token < vocabulary_) continue;
    throw InputError("there is no token {}; the model's vocabulary has {}", token, vocabulary_);
  }
}

std::vector<Embedding> Embedder::embed(std::vector<EmbeddingInput> inputs, const Progress& progress) {
  constexpr std::chrono::milliseconds kReportEvery{50};
  for (const EmbeddingInput& input : inputs) check(input);
  const size_t count = inputs.size();
  if (count == 0) return {};
  const auto job = std::make_shared<Job>(Job{std::move(inputs), std::vector<Embedding>(count)});
  std::unique_lock lock(mutex_);
  if (std::ssize(jobs_) > max_waiting_) throw Overloaded("the server is full, with {} requests waiting", jobs_.size());
  jobs_.push_back(job);
  changed_.notify_all();
  while (!changed_.wait_for(lock, kReportEvery, [&] { return job->done == count || !failure_.empty(); })) {
    const size_t done = job->done;
    lock.unlock();
    try {
      if (progress) progress("embedding", done, count);
    } catch (...) {
      lock.lock();
      jobs_.remove(job);
      throw;
    }
    lock.lock();
  }
  if (job->done < count) {
    jobs_.remove(job);
    throw DeviceError("{}", failure_);
  }
  for (const Embedding& result : job->results) {
    if (std::ranges::all_of(result, [](float value) { return std::isfinite(value); })) continue;
    throw Error("the model's output is NaN or infinite, so its weights are damaged or overflow");
  }
  return std::move(job->results);
}

void Embedder::work() {
  std::unique_lock lock(mutex_);
  while (failure_.empty()) {
    changed_.wait(lock, [this] { return closing_ || !jobs_.empty(); });
    if (closing_) return;
    const std::vector<Item> batch = take_batch();
    lock.unlock();
    std::vector<Embedding> results;
    std::string failure;
    try {
      results = compute(batch);
    } catch (const std::exception& error) {
      failure = error.what();
    }
    lock.lock();
    failure_ = failure;
    for (size_t i = 0; i < results.size(); ++i) {
      batch[i].job->results[batch[i].index] = std::move(results[i]);
      ++batch[i].job->done;
    }
    changed_.notify_all();
  }
}

// A text from each job in turn, while they fit in one step. One that is longer than a step goes alone.
std::vector<Embedder::Item> Embedder::take_batch() {
  std::vector<Item> batch;
  int64_t rows = 0;
  while (!jobs_.empty() && std::ssize(batch) < limits_.max_spans) {
    Job& job = *jobs_.front();
    rows += std::ssize(job.inputs[job.started].tokens);
    if (!batch.empty() && rows > limits_.max_rows) break;
    batch.push_back({jobs_.front(), job.started++});
    job.started < job.inputs.size() ? jobs_.splice(jobs_.end(), jobs_, jobs_.begin()) : jobs_.pop_front();
  }
  return batch;
}

std::vector<Embedding> Embedder::compute(const std::vector<Item>& batch) {
  std::vector<std::vector<double>> sums(batch.size(), std::vector<double>(width_));
  const auto input_of = [&](size_t item) -> const EmbeddingInput& {
    return batch[item].job->inputs[batch[item].index];
  };
  for (int start = 0; start < std::ssize(input_of(0).tokens); start += limits_.max_rows) {
    backends::Step step;
    std::vector<size_t> owners;  // of each output
    int32_t first_page = 0;
    for (size_t item = 0; item < batch.size(); ++item) {
      const EmbeddingInput& input = input_of(item);
      const auto length = static_cast<int>(input.tokens.size());
      const int end = std::min(length, start + limits_.max_rows);
      std::vector<int32_t> pages(pages_for(input));
      std::iota(pages.begin(), pages.end(), first_page);
      first_page += pages_for(input);
      step.spans.push_back({start, end - start, std::vector(limits_.pages.size(), pages), input.second_segment});
      for (int position = start; position < end; ++position) {
        if (rows_ == Pooling::kMean || position == (rows_ == Pooling::kFirst ? 0 : length - 1)) {
          step.outputs.push_back({.row = static_cast<int32_t>(step.tokens.size())});
          owners.push_back(item);
        }
        step.tokens.push_back(input.tokens[position]);
      }
    }
    step.want_hidden = !step.outputs.empty();
    program_.submit(step);
    const backends::StepResult result = program_.collect();
    for (size_t i = 0; i < result.hidden.size(); ++i) sums[owners[i / width_]][i % width_] += result.hidden[i];
  }
  std::vector<Embedding> results(batch.size());
  for (size_t item = 0; item < batch.size(); ++item) {
    const double count = rows_ == Pooling::kMean ? static_cast<double>(input_of(item).tokens.size()) : 1;
    for (const double sum : sums[item]) results[item].push_back(static_cast<float>(sum / count));
  }
  return results;
}

}  // namespace ridge::engine
