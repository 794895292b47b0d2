#include "backends/reference/operations.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/arithmetic.h"

namespace ridge::backends::reference {

double dot(std::span<const float> a, std::span<const float> b) {
  // Several sums, so that each addition need not wait for the one before.
  constexpr size_t kSums = 8;
  std::array<double, kSums> sums{};
  size_t i = 0;
  for (; i + kSums <= a.size(); i += kSums) {
#pragma GCC unroll 8
    for (size_t j = 0; j < kSums; ++j) sums[j] += double{a[i + j]} * b[i + j];
  }
  double total = std::accumulate(sums.begin(), sums.end(), 0.0);
  for (; i < a.size(); ++i) total += double{a[i]} * b[i];
  return total;
}

double activate(double x, graph::Activation activation) {
  switch (activation) {
    case graph::Activation::kSilu:
      return x / (1 + std::exp(-x));
    case graph::Activation::kGeluTanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case graph::Activation::kGelu:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case graph::Activation::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case graph::Activation::kTanh:
      return std::tanh(x);
    case graph::Activation::kClampedSwish:
      break;
  }
  return std::min(x, 7.0) / (1 + std::exp(-1.702 * std::min(x, 7.0)));
}

Matrix embed_position(const graph::EmbedPosition& embedding, std::span<const Span> spans) {
  std::vector<int32_t> rows;
  for (const Span& span : spans) {
    for (int32_t position = span.position; position < span.position + span.rows; ++position) {
      rows.push_back(embedding.by_segment ? static_cast<int32_t>(position >= span.second_segment) : position);
    }
  }
  return embed(embedding.table, rows);
}

Matrix embed(graph::Weight table, std::span<const int32_t> tokens) {
  Matrix x(std::ssize(tokens), table->columns());
  for (int64_t row = 0; row < x.rows; ++row) {
    quant::info(table->type).decode(table->row(tokens[row]), x.row(row).data(), x.width);
  }
  return x;
}

Matrix rms_norm(Matrix x, const graph::Norm& norm) {
  const std::vector<float> gain = norm.gain->to_floats();
  for (size_t start = 0; start < x.values.size(); start += gain.size()) {
    const std::span<float> run = std::span(x.values).subspan(start, gain.size());
    const double scale = 1 / std::sqrt(dot(run, run) / gain.size() + norm.epsilon);
    for (size_t i = 0; i < run.size(); ++i) run[i] = static_cast<float>(run[i] * scale * gain[i]);
  }
  return x;
}

Matrix layer_norm(Matrix x, const graph::LayerNorm& norm) {
  const std::vector<float> gain = norm.norm.gain->to_floats();
  const std::vector<float> bias = norm.bias != nullptr ? norm.bias->to_floats() : std::vector<float>(x.width);
  for (int64_t index = 0; index < x.rows; ++index) {
    const std::span<float> row = x.row(index);
    const double mean = std::accumulate(row.begin(), row.end(), 0.0) / x.width;
    double variance = 0;
    for (const float value : row) variance += (value - mean) * (value - mean) / x.width;
    for (int64_t i = 0; i < x.width; ++i) {
      row[i] = static_cast<float>((row[i] - mean) / std::sqrt(variance + norm.norm.epsilon) * gain[i] + bias[i]);
    }
  }
  return x;
}

Matrix scale(Matrix x, const graph::Scale& scale) {
  for (float& value : x.values) {
    const double scaled = double{value} * scale.factor;
    value = static_cast<float>(scale.cap == 0 ? scaled : scale.cap * std::tanh(scaled / scale.cap));
  }
  return x;
}

Matrix activate(Matrix x, graph::Activation activation) {
  for (float& value : x.values) value = static_cast<float>(activate(value, activation));
  return x;
}

Matrix columns(const Matrix& x, int64_t first, int64_t count) {
  Matrix y(x.rows, count);
  for (int64_t row = 0; row < x.rows; ++row) std::ranges::copy(x.row(row).subspan(first, count), y.row(row).begin());
  return y;
}

Matrix join(const Matrix& a, const Matrix& b) {
  Matrix y(a.rows, a.width + b.width);
  for (int64_t row = 0; row < y.rows; ++row) {
    std::ranges::copy(b.row(row), std::ranges::copy(a.row(row), y.row(row).begin()).out);
  }
  return y;
}

Matrix add(Matrix a, const Matrix& b) {
  for (size_t i = 0; i < a.values.size(); ++i) a.values[i] += b.values[i];
  return a;
}

Matrix gate(const Matrix& gates, Matrix up, graph::Activation activation) {
  for (int64_t i = 0; i < std::ssize(up.values); ++i) {
    const double value = up.values[i];
    const double factor = activation == graph::Activation::kClampedSwish ? std::clamp(value, -7.0, 7.0) + 1 : value;
    up.values[i] = static_cast<float>(activate(gates.values[gates.width == 1 ? i / up.width : i], activation) * factor);
  }
  return up;
}

Matrix project(const Matrix& x, const graph::Projection& projection, ThreadPool& pool) {
  constexpr int64_t kColumnsPerTask = 32;
  const format::Tensor& matrix = *projection.matrix;
  Matrix y(x.rows, matrix.rows());
  const std::vector<float> bias =
      projection.bias != nullptr ? projection.bias->to_floats() : std::vector<float>(y.width);
  pool.for_each(ceil_div(y.width, kColumnsPerTask), [&](int64_t task, int) {
    std::vector<float> weights(x.width);
    for (int64_t column = task * kColumnsPerTask; column < std::min(y.width, (task + 1) * kColumnsPerTask); ++column) {
      quant::info(matrix.type).decode(matrix.row(column), weights.data(), x.width);
      for (int64_t row = 0; row < x.rows; ++row) {
        y.row(row)[column] = static_cast<float>(dot(x.row(row), weights) + bias[column]);
      }
    }
  });
  return y;
}

Matrix project_heads(const Matrix& x, const graph::HeadLinear& heads, ThreadPool& pool) {
  const int64_t inputs = heads.matrices->columns();
  Matrix y(x.rows, 0);
  for (int64_t head = 0; head < heads.matrices->shape[2]; ++head) {
    const format::Tensor matrix = heads.matrices->slice(head);
    const int64_t first = head * (inputs + heads.passed);
    y = join(y, join(project(columns(x, first, inputs), {&matrix}, pool), columns(x, first + inputs, heads.passed)));
  }
  return y;
}

Matrix select_rows(const Matrix& x, std::span<const Output> outputs) {
  Matrix y(std::ssize(outputs), x.width);
  for (int64_t row = 0; row < y.rows; ++row) std::ranges::copy(x.row(outputs[row].row), y.row(row).begin());
  return y;
}

void rotate(std::span<float> head, const graph::Rope& rope, int position) {
  head = head.subspan(rope.first_column);
  const size_t pairs = rope.frequencies.size();
  const bool adjacent = rope.pairs == graph::RopePairs::kAdjacent;
  for (size_t i = 0; i < pairs; ++i) {
    const double angle = static_cast<float>(position) * rope.frequencies[i];
    float& first = head[adjacent ? 2 * i : i];
    float& second = head[adjacent ? 2 * i + 1 : i + pairs];
    const double a = first;
    const double b = second;
    first = static_cast<float>((a * std::cos(angle) - b * std::sin(angle)) * rope.magnitude);
    second = static_cast<float>((a * std::sin(angle) + b * std::cos(angle)) * rope.magnitude);
  }
}

}  // namespace ridge::backends::reference
