#include "backends/check/attention_rig.h"

#include <fmt/core.h>

#include <cmath>
#include <limits>
#include <utility>

namespace ridge::backends::check {
namespace {

constexpr int kNanToken = 211;  // the last row of each table

std::shared_ptr<const graph::Rope> make_rope(const Heads& heads) {
  if (!heads.rope) return nullptr;
  graph::Rope rope{*heads.rope, {}, heads.partial_rope ? 1.1F : 1.0F, heads.first_column};
  const int pairs = (heads.head_dim - heads.first_column) / (heads.partial_rope ? 4 : 2);
  for (int i = 0; i < pairs; ++i) rope.frequencies.push_back(static_cast<float>(std::pow(1e4, -1.0 * i / pairs)));
  return std::make_shared<const graph::Rope>(std::move(rope));
}

// Queries, keys, probabilities and values may each be rounded to f16, and keys and values to 8 bits. Values are random,
// so both an output and its error grow with the root of the summed squared probabilities, and one is a share of the
// other at any depth. Sinks, gates and latent values each leave a few columns with more than their share.
float tolerance_of(const Heads& heads) {
  const bool uneven = heads.sinks || heads.gated || heads.latent_values != 0;
  return (heads.q8_0 ? 0x1.cp-5F : 0x1p-8F) * (1 + heads.score_deviation) * (uneven ? 1.5F : 1);
}

}  // namespace

std::string name_of(const Heads& heads) {
  std::string name = fmt::format("head-{}/group-{}/", heads.head_dim, heads.group);
  name += !heads.rope ? "no-rope" : heads.rope == graph::RopePairs::kHalves ? "halves" : "adjacent";
  const std::pair<bool, std::string> traits[] = {{heads.partial_rope, "partial"},
                                                 {heads.first_column > 0, fmt::format("from-{}", heads.first_column)},
                                                 {heads.norms, "norms"},
                                                 {heads.window > 0, fmt::format("window-{}", heads.window)},
                                                 {heads.score_deviation > 2, "peaked"},
                                                 {heads.latent_values > 0, "latent"},
                                                 {heads.sinks, "sinks"},
                                                 {heads.gated, "gated"},
                                                 {heads.keys_as_values, "keys-as-values"},
                                                 {heads.growth, "growth"},
                                                 {heads.borrower == Borrower::kTokens, "borrowed"},
                                                 {heads.borrower == Borrower::kOutputs, "borrowed-by-outputs"},
                                                 {heads.projected, "projected"},
                                                 {heads.q8_0, "q8_0"}};
  for (const auto& [holds, word] : traits) {
    if (holds) name += "-" + word;
  }
  return name;
}

AttentionRig::AttentionRig(Trial& trial, std::vector<Heads> layers, ProgramOptions options, int pages)
    : pool(trial.random, pages), trial_(trial), layers_(std::move(layers)) {
  options.pages.assign(layers_.size(), pages);
  if (selects()) options.max_outputs = options.max_rows;
  const graph::Graph graph = make_graph();
  programs_[0] = trial.tested.load(graph, options);
  programs_[1] = trial.reference.load(graph, options);
}

Step AttentionRig::make_step(const std::vector<Piece>& pieces) {
  Step step{.want_hidden = selects()};
  for (const auto& [sequence, rows] : pieces) {
    Span& span = step.spans.emplace_back(sequence->length, rows);
    for (const Heads& heads : layers_) {
      sequence->length = span.position;
      span.pages.push_back(pool.extend(*sequence, rows, heads.window).pages[0]);
    }
    for (int row = 0; row < rows; ++row) {
      // A long span's outputs are a row, a long run of rows, and its last row.
      const bool wanted = row == 1 || (row >= 20 && row < 45) || row == rows - 1;
      if (selects() && wanted) step.outputs.push_back({static_cast<int32_t>(step.tokens.size())});
      step.tokens.push_back(trial_.random.below(kNanToken));
    }
  }
  return step;
}

std::vector<float> AttentionRig::run(const Step& step) {
  std::vector<float> actual = run_tested(step);
  trial_.expect_near_rms(fmt::format("step {}, as [row * heads + head][column]", steps_++), layers_[0].value_dim(),
                         actual, result_of(*programs_[1], step), tolerance_of(layers_[0]));
  return actual;
}

void AttentionRig::poison_page(Sequence& owner) {
  Step step = make_step({{&owner, graph::kPageTokens}});
  step.tokens.assign(graph::kPageTokens, kNanToken);
  for (const auto& program : programs_) run_step(*program, step);
}

void AttentionRig::copy_page(int32_t from, int32_t to) {
  for (const auto& program : programs_) program->copy_page(0, from, to);
}

void AttentionRig::move_page(int32_t from, int32_t to) {
  for (const auto& program : programs_) {
    std::vector<std::byte> bytes(program->page_bytes(0));
    if (bytes.empty()) {
      program->copy_page(0, from, to);
      continue;
    }
    program->read_page(0, from, bytes);
    program->write_page(0, to, bytes);
  }
}

void AttentionRig::release_page(int32_t page) {
  for (const auto& program : programs_) program->release_page(0, page);
  pool.give_back(page);
}

graph::ValueId AttentionRig::append_input(graph::Graph& graph, int width, float deviation) {
  std::vector<float> table = trial_.random.normals(int64_t{kNanToken} * width, deviation);
  table.resize(table.size() + width, std::numeric_limits<float>::quiet_NaN());
  return append_table(graph, trial_.weights, table, width);
}

graph::Attention AttentionRig::make_attention(const Heads& heads, int cache) {
  graph::Attention attention{.heads = heads.kv_heads * heads.group,
                             .cache = cache,
                             .slot = 1,
                             .scale = heads.score_deviation / std::sqrt(static_cast<float>(heads.head_dim)),
                             .rope = make_rope(heads),
                             .growth = heads.growth ? 0.1F : 0,
                             .growth_period = 24,
                             .causal = heads.causal,
                             .gated = heads.gated};
  if (heads.norms) {
    attention.query_norm = trial_.weights.norm(heads.head_dim);
    attention.key_norm = trial_.weights.norm(heads.value_dim());
  }
  if (heads.keys_as_values) attention.value_norm = trial_.weights.norm(heads.head_dim);
  if (heads.sinks) attention.sinks = trial_.weights.floats(trial_.random.normals(attention.heads, 4), attention.heads);
  return attention;
}

graph::ValueId AttentionRig::append_layer(graph::Graph& graph, const Heads& heads) {
  graph::Attention attention = make_attention(heads, static_cast<int>(graph.caches.size()));
  graph.caches.push_back({.kind = heads.window > 0 ? graph::CacheKind::kSlidingWindow : graph::CacheKind::kFull,
                          .layers = 2,
                          .kv_heads = heads.kv_heads,
                          .head_dim = heads.head_dim,
                          .window = heads.window,
                          .latent_values = heads.latent_values,
                          .type = heads.q8_0 ? graph::CacheType::kQ8_0 : graph::CacheType::kF16});
  // Part of a latent key escapes its norm, and would drown the rest.
  const float deviation = !heads.norms ? 1 : heads.latent_values != 0 ? 1.5F : 5;
  const int q_width = attention.heads * heads.head_dim * (heads.gated ? 2 : 1);
  const int kv_width = heads.kv_heads * heads.head_dim, width = attention.heads * heads.value_dim();
  std::vector inputs{append_input(graph, q_width, deviation), append_input(graph, kv_width, deviation)};
  if (heads.latent_values == 0) inputs.push_back(heads.keys_as_values ? inputs[1] : append_input(graph, kv_width, 1));
  const graph::ValueId own = append(graph, attention, inputs, {width});
  if (heads.projected) {
    std::vector<float> identity(int64_t{width} * width);
    for (int64_t i = 0; i < width; ++i) identity[i * width + i] = 1;
    return append(graph, graph::Linear{{{trial_.weights.floats(identity, width)}}}, {own}, {width});
  }
  if (heads.borrower == Borrower::kNone) return own;

  graph::ValueId q = append_input(graph, q_width, deviation);
  if (selects()) q = append(graph, graph::SelectRows{}, {q}, {q_width});
  attention.borrows = true;
  attention.key_norm = attention.value_norm = std::nullopt;
  return append(graph, attention, {q}, {width});
}

graph::Graph AttentionRig::make_graph() {
  graph::Graph graph;
  std::optional<graph::ValueId>& sum = selects() ? graph.hidden : graph.carry;
  for (const Heads& heads : layers_) {
    const graph::ValueId result = append_layer(graph, heads);
    sum = sum ? append(graph, graph::Add{}, {*sum, result}, {graph.values[result].width}) : result;
  }
  return graph;
}

std::vector<float> AttentionRig::result_of(Program& program, const Step& step) const {
  StepResult result = run_step(program, step);
  return std::move(selects() ? result.hidden : result.carry);
}

}  // namespace ridge::backends::check
