#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cmath>
#include <cstring>

#include "backends/check/trial.h"
#include "backends/conformance.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/panels.h"
#include "backends/cpu/weight_store.h"
#include "base/error.h"

namespace ridge::backends {

namespace {

using test::expect_same_bits;

graph::Graph one_linear(graph::Weight matrix) {
  graph::Graph graph;
  const graph::ValueId x = check::append(graph, graph::Receive{}, {}, {static_cast<int>(matrix->columns())});
  graph.carry = check::append(graph, graph::Linear{{{matrix}}}, {x}, {static_cast<int>(matrix->rows())});
  return graph;
}

TEST(Cpu, GivesTheSameBitsAtAnyThreadCount) {
  for (const int threads : {2, 7}) {
    expect_same_bits(*make_cpu_backend({.threads = threads}), *make_cpu_backend({.threads = 1}));
  }
}

TEST(Cpu, GivesTheSameBitsFromTheFile) {
  expect_same_bits(*make_cpu_backend({.disabled = {"repack"}}), *make_cpu_backend({}));
}

TEST(Cpu, GivesTheSameBitsFromOneStream) {
  expect_same_bits(*make_cpu_backend({.threads = 1, .disabled = {"streams"}}), *make_cpu_backend({.threads = 1}));
}

TEST(Cpu, PanelsHoldEveryByteOfEveryRow) {
  EXPECT_TRUE(rc::check([] {
    const quant::TypeInfo& info = quant::all_types()[*rc::gen::inRange<size_t>(0, quant::all_types().size())];
    const int rows = *rc::gen::resize(100, rc::gen::inRange(1, 70));
    const int columns = *rc::gen::resize(100, rc::gen::inRange(1, 6)) * info.block_values;
    check::Random random(std::to_string(rows));
    check::Weights weights(random);
    const graph::Weight matrix = weights.random(info.type, columns, rows, 1);
    const cpu::PanelLayout layout(*matrix, cpu::choose_kernels({}));
    std::vector<std::byte> panels(layout.bytes());
    for (int64_t panel = 0; panel < layout.panels(); ++panel) layout.pack(panel, &panels[panel * layout.panel_bytes()]);
    std::vector<std::byte> restored(matrix->row_bytes());
    for (int row = 0; row < rows; ++row) {
      layout.unpack_row(panels.data(), row, restored.data());
      RC_ASSERT(std::memcmp(restored.data(), matrix->row(row), restored.size()) == 0);
    }
  }));
}

TEST(Cpu, CopiesOnlyTheWeightsThatFitTheBudget) {
  check::Random random("budget");
  check::Weights weights(random);
  const graph::Weight first = weights.random(quant::Type::kQ8_0, 64, 64, 1);
  const graph::Weight second = weights.random(quant::Type::kQ8_0, 64, 64, 1);
  graph::Graph graph = one_linear(first);
  check::append(graph, graph::Linear{{{first}, {second}}}, {*graph.carry}, {64, 64});
  cpu::Workers workers(cpu::choose_kernels({}), 1);
  const cpu::WeightStore store(graph, first->bytes() + second->bytes() - 1, workers, {});
  EXPECT_EQ(std::ssize(store.copies()), first->bytes());
  EXPECT_NE(store.matrix(first).panels, nullptr);
  EXPECT_EQ(store.matrix(second).panels, nullptr);
}

TEST(Cpu, RoundingToInt8KeepsANanInItsRow) {
  check::Random random("nan");
  check::Weights weights(random);
  const graph::Graph graph = one_linear(weights.random(quant::Type::kQ4_K, 256, 5, 1));
  Step step = check::row_step(2, random.normals(512));
  step.carry[77] = std::nanf("");
  const std::vector<float> out = check::run_once(*make_cpu_backend({}), graph, step).carry;
  ASSERT_EQ(out.size(), 10U);
  for (size_t i = 0; i < out.size(); ++i) EXPECT_EQ(std::isnan(out[i]), i < 5) << i;
}

TEST(Cpu, RefusesAtLoadAHeadThatIsTooWide) {
  graph::Graph graph{.caches = {{graph::CacheKind::kFull, 1, 1, 1024}}};
  const graph::ValueId x = check::append(graph, graph::Receive{}, {}, {1024});
  graph.carry = check::append(graph, graph::Attention{.heads = 1}, {x, x, x}, {1024});
  EXPECT_THROW(make_cpu_backend({})->load(graph, {.pages = {1}}), InputError);
}

TEST(Cpu, LoadingReportsProgressAndCanBeCancelled) {
  check::Random random("cancel");
  check::Weights weights(random);
  const graph::Graph graph = one_linear(weights.random(quant::Type::kF16, 64, 64, 1));
  const auto backend = make_cpu_backend({});
  EXPECT_THROW(backend->load(graph, {.progress = [](auto, uint64_t, uint64_t) { throw Interrupted(); }}), Interrupted);
  uint64_t loaded = 0;
  backend->load(graph, {.progress = [&](auto, uint64_t done, uint64_t) { loaded = done; }});
  EXPECT_EQ(loaded, 64U * 64 * 2);
}

}  // namespace
}  // namespace ridge::backends
