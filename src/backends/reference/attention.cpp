#include "backends/reference/attention.h"

#include <algorithm>
#include <cmath>

namespace ridge::backends::reference {
namespace {

using graph::kPageTokens;

struct Place {
  const Span* span;
  int position;
};

std::vector<Place> places_of(const Step& step, graph::Rows rows) {
  std::vector<Place> places;
  for (const Span& span : step.spans) {
    for (int i = 0; i < span.rows; ++i) places.push_back({&span, span.position + i});
  }
  if (rows == graph::Rows::kTokens) return places;
  std::vector<Place> selected(step.outputs.size());
  std::ranges::transform(step.outputs, selected.begin(), [&](const Output& output) { return places[output.row]; });
  return selected;
}

// A position's keys and then its values, for every KV head.
std::span<float> entry(const graph::Attention& attention, const Span& span, int position, PagePool& cache) {
  const int64_t size = cache.shape().token_values();
  return cache.layer(span.pages[attention.cache][position / kPageTokens], attention.slot)
      .subspan(position % kPageTokens * size, size);
}

int first_visible(const graph::Cache& shape, int position) {
  return shape.window == 0 ? 0 : std::max(0, position - shape.window + 1);
}

void prepare_head(std::span<float> head, const std::optional<graph::Norm>& norm, const graph::Rope* rope,
                  int position) {
  if (norm) {
    Matrix normed(1, norm->gain->columns());
    std::ranges::copy(head.first(normed.width), normed.values.begin());
    std::ranges::copy(rms_norm(std::move(normed), *norm).values, head.begin());
  }
  if (rope != nullptr) rotate(head, *rope, position);
}

std::vector<double> attend_head(const graph::Attention& attention, const Place& place, int head,
                                std::span<const float> query, double sink, PagePool& cache) {
  const graph::Cache& shape = cache.shape();
  const int size = shape.head_dim;
  const int kv_head = head / (attention.heads / shape.kv_heads);
  const int value_head = (shape.latent_values != 0 ? 0 : shape.kv_heads) + kv_head;
  const int first = first_visible(shape, place.position);
  const int last = attention.causal ? place.position : place.span->rows - 1;
  const int periods = place.position / attention.growth_period;
  const double scale = attention.scale * (1 + attention.growth * std::log1p(periods));
  std::vector<double> scores;
  for (int past = first; past <= last; ++past) {
    scores.push_back(scale * dot(query, entry(attention, *place.span, past, cache).subspan(kv_head * size, size)));
  }
  const double largest = std::max(std::ranges::max(scores), sink);
  std::vector<double> sum(shape.value_dim());
  double total = std::exp(sink - largest);
  for (int past = first; past <= last; ++past) {
    const double weight = std::exp(scores[past - first] - largest);
    const auto value = entry(attention, *place.span, past, cache).subspan(value_head * size, size);
    for (size_t i = 0; i < sum.size(); ++i) sum[i] += weight * value[i];
    total += weight;
  }
  for (double& value : sum) value /= total;
  return sum;
}

}  // namespace

void store(const graph::Attention& attention, Matrix k, Matrix v, const Step& step, PagePool& cache) {
  const int size = cache.shape().head_dim;
  if (attention.value_norm) v = rms_norm(std::move(v), *attention.value_norm);
  for (int64_t row = 0; const auto& [span, position] : places_of(step, graph::Rows::kTokens)) {
    for (int64_t start = 0; start < k.width; start += size) {
      prepare_head(k.row(row).subspan(start, size), attention.key_norm, attention.rope.get(), position);
    }
    const auto values = std::ranges::copy(k.row(row), entry(attention, *span, position, cache).begin()).out;
    if (cache.shape().latent_values == 0) std::ranges::copy(v.row(row), values);
    ++row;
  }
}

Matrix attend(const graph::Attention& attention, const Matrix& q, graph::Rows rows, const Step& step, PagePool& cache,
              ThreadPool& pool) {
  const graph::Cache& shape = cache.shape();
  for (const Span& span : step.spans) {
    const int last_page = (span.position + span.rows - 1) / kPageTokens;
    for (int page = first_visible(shape, span.position) / kPageTokens; page <= last_page; ++page) {
      cache.page(span.pages[attention.cache][page]);
    }
  }
  const std::vector<Place> places = places_of(step, rows);
  const std::vector<float> sinks =
      attention.sinks != nullptr ? attention.sinks->to_floats() : std::vector<float>(attention.heads, -INFINITY);
  const int64_t q_head = q.width / attention.heads;
  Matrix y(q.rows, int64_t{attention.heads} * shape.value_dim());
  pool.for_each(q.rows * attention.heads, [&](int64_t task, int) {
    const int64_t row = task / attention.heads;
    const auto head = static_cast<int>(task % attention.heads);
    const std::span<const float> given = q.row(row).subspan(head * q_head, q_head);
    std::vector<float> query(given.begin(), given.begin() + shape.head_dim);
    prepare_head(query, attention.query_norm, attention.rope.get(), places[row].position);
    const std::vector<double> blend = attend_head(attention, places[row], head, query, sinks[head], cache);
    for (size_t i = 0; i < blend.size(); ++i) {
      const double gate = attention.gated ? activate(given[shape.head_dim + i], graph::Activation::kSigmoid) : 1;
      y.row(row)[head * blend.size() + i] = static_cast<float>(blend[i] * gate);
    }
  });
  return y;
}

}  // namespace ridge::backends::reference
