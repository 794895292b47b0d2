// The gated delta net, and the recurrent cache that carries it from step to step.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/check/cases.h"
#include "backends/check/trial.h"

namespace ridge::backends::check {
namespace {

// How quickly the heads forget, and what they see.
enum class Regime {
  kOrdinary,  // memories of a few tokens to a few hundred
  kStrong,    // some tokens decay the state by less than f32 can hold, and others not at all
  kRepeated,  // two tokens only, each overwriting what the state knows: the triangular system at its worst
};

struct Net {
  int key_heads = 1;
  int value_heads = 2;
  int key_dim = 128;
  int value_dim = 128;
  bool tiled = false;
  int taps = 4;
  Regime regime = Regime::kOrdinary;
  bool projected = false;  // whether a Linear follows, into whose input a backend may write directly
};

std::string name_of(const Net& net) {
  std::string name = fmt::format("{}-of-{}/{}-of-{}", net.key_heads, net.key_dim, net.value_heads, net.value_dim);
  if (net.tiled) name += "-tiled";
  if (net.taps != 4) name += fmt::format("-taps-{}", net.taps);
  if (net.regime != Regime::kOrdinary) name += net.regime == Regime::kStrong ? "-strong" : "-repeated";
  return net.projected ? name + "-projected" : name;
}

struct Stream {
  int32_t page = 0;
  int length = 0;
};

struct Stretch {
  Stream* stream;
  int rows;
};

// One node in the second layer of the second cache. A token picks a row's inputs from tables.
class DeltaRig {
 public:
  static constexpr int kCache = 1;
  static constexpr int kTokens = 97;  // and one more, whose inputs are NaN

  DeltaRig(Trial& trial, const Net& net, int rows, int streams, bool batch_invariant = false)
      : trial_(trial), net_(net) {
    const graph::Graph graph = make_graph();
    const ProgramOptions options{.max_rows = rows,
                                 .max_spans = streams,
                                 .max_context = 8192,
                                 .pages = {1, streams},
                                 .batch_invariant = batch_invariant};
    tested = trial.tested.load(graph, options);
    reference = trial.reference.load(graph, options);
  }

  Step make_step(const std::vector<Stretch>& stretches) {
    Step step;
    for (const auto& [stream, rows] : stretches) {
      step.spans.push_back({stream->length, rows, {{0}, {stream->page}}});
      stream->length += rows;
      for (int row = 0; row < rows; ++row) {
        const bool repeats = net_.regime == Regime::kRepeated;
        step.tokens.push_back(repeats ? static_cast<int>(trial_.random.below(9) == 0) : trial_.random.below(kTokens));
      }
    }
    return step;
  }

  // Keys, queries, the state and a chunk's matrices may each be rounded to f16 on their way into a product. A head
  // whose terms cancel is then normalised, and its errors with it, so a row's heads share one tolerance.
  void step(const std::vector<Stretch>& stretches) {
    const Step step = make_step(stretches);
    trial_.expect_near_rms(fmt::format("step {}", steps_++), width(), run_step(*tested, step).carry,
                           run_step(*reference, step).carry, 0x1p-5F);
  }

  void poison(Stream stream) {
    Step step = make_step({{&stream, 5}});
    std::ranges::fill(step.tokens, kTokens);
    for (Program* program : {tested.get(), reference.get()}) run_step(*program, step);
  }

  int width() const { return net_.projected ? 64 : net_.value_heads * net_.value_dim; }

  std::unique_ptr<Program> tested, reference;

 private:
  graph::ValueId append_input(graph::Graph& graph, int width, float deviation, float mean = 0) {
    std::vector<float> table = trial_.random.normals(int64_t{kTokens} * width, deviation);
    for (float& value : table) value = std::clamp(value + mean, -31.0F, 31.0F);
    table.resize(table.size() + width, std::numeric_limits<float>::quiet_NaN());
    return append_table(graph, trial_.weights, table, width);
  }

  graph::DeltaNet make_net() {
    graph::DeltaNet net{net_.key_heads, net_.value_heads, net_.key_dim, net_.value_dim, net_.tiled};
    net.convolution =
        trial_.weights.floats(trial_.random.normals(int64_t{net.channels()} * net_.taps, 0.5F), net_.taps);
    std::vector<float> decays(net.value_heads);
    for (int head = 0; head < net.value_heads; ++head) {
      decays[head] = net_.regime == Regime::kStrong ? -300 : -0.004F * std::pow(9.0F, static_cast<float>(head % 3));
    }
    net.decay = trial_.weights.floats(decays, net.value_heads);
    net.alpha_bias = trial_.weights.floats(trial_.random.normals(net.value_heads, 0.5F), net.value_heads);
    net.norm = trial_.weights.norm(net.value_dim);
    net.cache = kCache;
    net.slot = 1;
    return net;
  }

  graph::Graph make_graph() {
    const graph::DeltaNet net = make_net();
    const int heads = net.value_heads, columns = heads * net.value_dim;
    const bool strong = net_.regime == Regime::kStrong;
    graph::Graph graph;
    graph.caches = {{.kind = graph::CacheKind::kRecurrent, .layers = 1, .state_values = 4},
                    {.kind = graph::CacheKind::kRecurrent, .layers = 2, .state_values = net.state_values()}};
    const std::vector inputs{append_input(graph, net.channels(), 1), append_input(graph, columns, 0.5F, 1),
                             append_input(graph, heads, 1.5F, net_.regime == Regime::kRepeated ? 8 : 0),
                             append_input(graph, heads, strong ? 10 : 1, strong ? -12 : 0)};
    graph.carry = append(graph, net, inputs, {columns});
    if (net_.projected) {
      const graph::Linear linear{{{trial_.weights.random(quant::Type::kF16, columns, width(), 0.05F)}}};
      graph.carry = append(graph, linear, {*graph.carry}, {width()});
    }
    return graph;
  }

  Trial& trial_;
  Net net_;
  int steps_ = 0;
};

// Spans shorter than the convolution, of a few rows, of exactly a chunk, and of several with a remainder.
void check_delta_sequence(Trial& trial, const Net& net) {
  DeltaRig rig(trial, net, 270, 2);
  Stream stream{1};
  for (const int rows : {1, 2, 270, 1, 13, 64, 1, 1}) rig.step({{&stream, rows}});
}

// Every page starts full of NaN.
void check_delta_ragged(Trial& trial, const Net& net) {
  DeltaRig rig(trial, net, 128, 4);
  Stream a{2}, b{0}, c{3}, d{1};
  for (const Stream& stream : {a, b, c, d}) rig.poison(stream);
  rig.step({{&a, 65}, {&b, 3}, {&c, 33}});
  rig.step({{&b, 1}, {&d, 75}, {&a, 1}, {&c, 40}});
  rig.step({{&d, 1}, {&a, 1}, {&c, 1}});
  rig.step({{&c, 2}, {&a, 17}, {&d, 1}, {&b, 9}});
}

// More short spans than a backend would keep a chunk for.
void check_delta_many(Trial& trial, const Net& net) {
  constexpr int kStreams = 19;
  DeltaRig rig(trial, net, 27 * kStreams, kStreams);
  std::vector<Stream> streams;
  for (const int32_t page : trial.random.permutation(kStreams)) streams.push_back({page});
  for (const auto& [count, rows] : {std::pair{kStreams, 27}, {kStreams, 1}, {7, 1}}) {
    std::vector<Stretch> stretches(count);
    for (int index = 0; index < count; ++index) stretches[index] = {&streams[index], rows};
    rig.step(stretches);
  }
}

// One state is forked by a copy, and another through the host.
void check_delta_pages(Trial& trial, const Net& net) {
  DeltaRig rig(trial, net, 40, 3);
  Stream parent{1};
  rig.step({{&parent, 40}});
  Stream copied{2, parent.length}, restored{0, parent.length};
  for (Program* program : {rig.tested.get(), rig.reference.get()}) {
    program->copy_page(DeltaRig::kCache, parent.page, copied.page);
    std::vector<std::byte> page(program->page_bytes(DeltaRig::kCache));
    program->read_page(DeltaRig::kCache, parent.page, page);
    program->write_page(DeltaRig::kCache, restored.page, page);
  }
  rig.step({{&parent, 2}});
  rig.step({{&restored, 1}, {&copied, 30}, {&parent, 1}});
}

// One text goes through alone and whole, then in odd pieces among another sequence, the last of them as generated rows.
void check_delta_invariance(Trial& trial, const Net& net) {
  constexpr int kRows = 100, kGeneratedFrom = 93;
  DeltaRig rig(trial, net, kRows, 3, true);
  Stream whole{0}, pieces{1}, other{2};
  const Step text = rig.make_step({{&whole, kRows}});
  const std::vector<float> alone = run_step(*rig.tested, text).carry;
  trial.expect_near_rms("whole", rig.width(), alone, run_step(*rig.reference, text).carry, 0x1p-5F);
  std::vector<float> crowded;
  for (const int rows : {1, 2, 70, 1, 19, 1, 5, 1}) {
    const int first = pieces.length, others = 1 + rows % 3;
    Step step = rig.make_step({{&other, others}, {&pieces, rows}});
    std::copy_n(text.tokens.begin() + first, rows, step.tokens.begin() + others);
    step.generated = first >= kGeneratedFrom;
    const std::vector<float> result = run_step(*rig.tested, step).carry;
    crowded.insert(crowded.end(), result.begin() + int64_t{others} * rig.width(), result.end());
  }
  trial.expect_near_rms("in pieces", rig.width(), crowded, alone, 0);
}

void check_delta_long(Trial& trial, const Net& net) {
  DeltaRig rig(trial, net, 2048, 6);
  Stream a{0}, b{1}, c{2}, d{3}, e{4}, f{5};
  rig.step({{&a, 2048}});
  rig.step({{&b, 300}, {&a, 1}, {&c, 129}, {&d, 500}, {&e, 9}, {&f, 64}});
  for (int step = 0; step < 3; ++step) rig.step({{&a, 1}});
  for (int step = 0; step < 3; ++step) rig.step({{&a, 1}, {&b, 1}, {&c, 1}, {&d, 1}, {&e, 1}, {&f, 1}});
}

}  // namespace

void add_delta_cases(std::vector<Case>& cases, Size size) {
  const auto add = [&](std::string_view scenario, void (*check)(Trial&, const Net&), const std::vector<Net>& nets) {
    for (const Net& net : nets) {
      cases.push_back({fmt::format("{}/{}", scenario, name_of(net)), [=](Trial& trial) { check(trial, net); }});
    }
  };
  add("delta/sequence", check_delta_sequence,
      {{},
       {.key_heads = 1, .value_heads = 1, .key_dim = 36, .value_dim = 20, .taps = 2},
       {.regime = Regime::kStrong},
       {.value_heads = 1, .regime = Regime::kRepeated}});
  add("delta/ragged", check_delta_ragged,
      {{2, 4, 64, 32},
       {.key_heads = 2, .value_heads = 4, .key_dim = 32, .value_dim = 96, .tiled = true, .projected = true}});
  add("delta/many-sequences", check_delta_many, {{}});
  add("delta/pages", check_delta_pages, {{}});
  add("delta/invariance", check_delta_invariance, {{}});
  if (size != Size::kLarge) return;
  add("large/delta", check_delta_long,
      {{16, 32}, {.key_heads = 16, .value_heads = 48, .tiled = true, .projected = true}});
}

}  // namespace ridge::backends::check
