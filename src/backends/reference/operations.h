#pragma once

#include <span>
#include <vector>

#include "backends/common/sampler.h"
#include "base/thread_pool.h"
#include "graph/graph.h"

// Each operation of graph.h, written for reading and not for speed.
namespace ridge::backends::reference {

struct Matrix {
  Matrix() = default;
  Matrix(int64_t rows, int64_t width) : rows(rows), width(width), values(rows * width) {}

  std::span<float> row(int64_t index) { return std::span(values).subspan(index * width, width); }
  std::span<const float> row(int64_t index) const { return std::span(values).subspan(index * width, width); }

  int64_t rows = 0;
  int64_t width = 0;
  std::vector<float> values;
};

double dot(std::span<const float> a, std::span<const float> b);

double activate(double x, graph::Activation activation);

Matrix embed_position(const graph::EmbedPosition& embedding, std::span<const Span> spans);
Matrix embed(graph::Weight table, std::span<const int32_t> tokens);
Matrix rms_norm(Matrix x, const graph::Norm& norm);
Matrix layer_norm(Matrix x, const graph::LayerNorm& norm);
Matrix scale(Matrix x, const graph::Scale& scale);
Matrix activate(Matrix x, graph::Activation activation);
Matrix columns(const Matrix& x, int64_t first, int64_t count);
Matrix join(const Matrix& a, const Matrix& b);
Matrix add(Matrix a, const Matrix& b);
Matrix gate(const Matrix& gates, Matrix up, graph::Activation activation);
Matrix project(const Matrix& x, const graph::Projection& projection, ThreadPool& pool);
Matrix project_heads(const Matrix& x, const graph::HeadLinear& heads, ThreadPool& pool);
Matrix select_rows(const Matrix& x, std::span<const Output> outputs);
void rotate(std::span<float> head, const graph::Rope& rope, int position);
Sampled sample(std::span<const float> logits, const Output& output);

}  // namespace ridge::backends::reference
