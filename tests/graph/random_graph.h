#pragma once

#include <deque>
#include <numeric>
#include <random>

#include "backends/reference/reference_backend.h"
#include "graph/builder.h"

namespace ridge::test {

// Makes and owns random f32 weights.
class WeightStore {
 public:
  graph::Weight make(const std::string& name, const std::vector<int64_t>& shape) {
    auto& values = values_.emplace_back(std::accumulate(shape.begin(), shape.end(), 1L, std::multiplies<>()));
    for (float& value : values) value = std::uniform_real_distribution<float>(-0.5, 0.5)(random_);
    return &tensors_.emplace_back(
        format::Tensor{name + ".weight", quant::Type::kF32, shape, reinterpret_cast<const std::byte*>(values.data())});
  }

 private:
  std::mt19937 random_;
  std::deque<std::vector<float>> values_;
  std::deque<format::Tensor> tensors_;
};

inline constexpr int kWidth = 8;
inline constexpr int kVocabulary = 11;
inline constexpr graph::Cache kCacheShape{.kv_heads = 2, .head_dim = 4};

inline graph::Graph finish_decoder(graph::Builder& b, WeightStore& store, graph::Wire x) {
  b.output(b.rms_norm(b.select_rows(x), {store.make("output_norm", {kWidth}), 1e-5F}),
           {store.make("output", {kWidth, kVocabulary})});
  return std::move(b).finish();
}

// A transformer with a layer on each of these devices.
inline graph::Graph transformer(WeightStore& store, const std::vector<int>& devices) {
  graph::Builder b;
  b.set_device(devices.front());
  graph::Wire x = b.embed(store.make("embed", {kWidth, kVocabulary}));
  const auto linear = [&](const char* name, graph::Wire in) {
    return b.linear(in, {store.make(name, {kWidth, kWidth})});
  };
  for (const int device : devices) {
    b.set_device(device);
    graph::Wire normed = b.rms_norm(x, {store.make("attn_norm", {kWidth}), 1e-5F});
    const graph::Wire q = linear("q", normed);
    const graph::Wire k = linear("k", normed);
    x = x + linear("o", b.attention(q, k, linear("v", normed), {.heads = 2}, kCacheShape));
    normed = b.rms_norm(x, {store.make("ffn_norm", {kWidth}), 1e-5F});
    const graph::Wire gate = linear("gate", normed);
    x = x + linear("down", b.gate(gate, linear("up", normed), graph::Activation::kSilu));
  }
  return finish_decoder(b, store, x);
}

// Two of five, chosen from `routed`.
inline graph::Wire experts(graph::Builder& b, WeightStore& store, graph::Wire x, graph::Wire routed) {
  return b.experts(x, b.linear(routed, {store.make("router", {kWidth, 5})}),
                   {.routing = {.used = 2},
                    .gate = {store.make("gates", {kWidth, 3, 5})},
                    .up = {store.make("ups", {kWidth, 3, 5})},
                    .down = {store.make("downs", {3, kWidth, 5})}});
}

// Operations wired at random to recent values, so that some fit a fusion and many nearly do.
inline graph::Graph random_graph(WeightStore& store, uint32_t seed) {
  std::mt19937 random(seed);
  graph::Builder b;
  std::vector<graph::Wire> wires = {b.embed(store.make("embed", {kWidth, kVocabulary}))};
  const auto pick = [&] { return wires[wires.size() - 1 - random() % std::min<size_t>(wires.size(), 3)]; };
  const auto linear = [&](graph::Wire x) {
    return b.linear(x, {store.make("w", {kWidth, kWidth}), random() % 2 == 0 ? store.make("b", {kWidth}) : nullptr});
  };
  std::optional<graph::Wire> lender;
  for (uint32_t count = random() % 24; count > 0; --count) {
    const uint32_t choice = random() % 13;
    const graph::Wire x = pick();
    if (choice == 0) wires.push_back(b.rms_norm(x, {store.make("n", {random() % 3 == 0 ? 4 : kWidth}), 1e-5F}));
    if (choice == 1) wires.push_back(x + pick());
    if (choice == 2) wires.push_back(b.gate(x, pick(), graph::Activation::kGeluTanh));
    if (choice == 3) wires.push_back(b.gate(linear(x), linear(x), graph::Activation::kSilu));
    if (choice == 4) wires.push_back(b.attention(x, pick(), pick(), {.heads = 2}, kCacheShape));
    if (choice == 4) lender = wires.back();
    if (choice == 5 && lender) wires.push_back(b.borrowed_attention(x, *lender, {.heads = 2}));
    if (choice == 6) wires.push_back(b.scale(x, {0.5F, random() % 2 == 0 ? 0.F : 3.F}));
    if (choice == 7) wires.push_back(experts(b, store, x, random() % 4 == 0 ? pick() : x));
    if (choice == 8) wires.push_back(pick() + b.rms_norm(x, {store.make("n", {kWidth}), 1e-5F}));
    if (choice == 9)
      wires.push_back(b.gate(b.linear(x, {store.make("g", {kWidth, 1})}), linear(x), graph::Activation::kSigmoid));
    if (choice >= 10) wires.push_back(linear(x));
  }
  graph::Graph graph = finish_decoder(b, store, wires.back());
  if (random() % 2 == 0) graph.hidden.reset();
  return graph;
}

// Five tokens on the reference backend, with two outputs if the graph has logits.
inline backends::StepResult run_graph(const graph::Graph& graph, const std::vector<float>& carry = {}) {
  const auto backend = backends::make_reference_backend({.threads = 1});
  const auto program = backend->load(graph, {.max_outputs = 2, .pages = std::vector<int>(graph.caches.size(), 1)});
  backends::Step step{.tokens = {3, 1, 4, 1, 5},
                      .spans = {{0, 5, std::vector<std::vector<int32_t>>(graph.caches.size(), {0})}},
                      .want_logits = graph.logits.has_value(),
                      .want_hidden = graph.hidden.has_value(),
                      .carry = carry};
  if (graph.logits) step.outputs = {{.row = 4}, {.row = 1}};
  program->submit(step);
  return program->collect();
}

}  // namespace ridge::test
