// The suite must fail a backend with a small fault. Each fault here is a change to the graph that the reference runs.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <set>

#include "backends/conformance.h"
#include "base/error.h"

namespace ridge::backends {
namespace {

class FaultyBackend final : public Backend {
 public:
  using Fault = std::function<void(FaultyBackend&, graph::Graph&)>;

  explicit FaultyBackend(Fault fault) : fault_(std::move(fault)) {}

  std::unique_ptr<Program> load(const graph::Graph& graph, const ProgramOptions& options) override {
    graph::Graph changed = graph;
    fault_(*this, changed);
    return inner_->load(changed, options);
  }

  // Replaces the last node's first matrix with an F32 one, in which `change` has altered the last row.
  void change_last_row(graph::Graph& graph, const std::function<void(std::span<float>)>& change) {
    graph::Weight& matrix = std::get<graph::Linear>(graph.nodes.back().operation).parts[0].matrix;
    std::vector<float>& values = storage_.emplace_back(matrix->to_floats());
    change(std::span(values).last(matrix->columns()));
    const auto* bytes = reinterpret_cast<const std::byte*>(values.data());
    matrix = &tensors_.emplace_back(format::Tensor{"changed", quant::Type::kF32, matrix->shape, bytes});
  }

  std::string description() const override { return "faulty"; }
  std::vector<Lever> levers() const override { return {}; }
  int preferred_rows() const override { return 1; }
  Limits limits() override { return {}; }
  uint64_t free_bytes() const override { return 0; }
  bool runs_from_mapping() const override { return false; }
  MemoryNeed memory_need(const graph::Graph&, const ProgramOptions&) const override { return {}; }

 private:
  Fault fault_;
  std::unique_ptr<Backend> inner_ = make_reference_backend();
  std::deque<std::vector<float>> storage_;
  std::deque<format::Tensor> tensors_;
};

void expect_caught(std::string_view filter, const FaultyBackend::Fault& fault, std::string_view message = "are off") {
  FaultyBackend faulty(fault);
  const auto reference = make_reference_backend();
  int count = 0;
  for (const check::Case& test : check::all_cases(check::Size::kQuick)) {
    if (test.name.find(filter) == std::string::npos) continue;
    const check::Result result = check::run_case(test, faulty, *reference);
    EXPECT_GT(result.worst, 1) << test.name;
    EXPECT_NE(result.failure.find(message), std::string::npos) << test.name << ": " << result.failure;
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST(Check, NamesAreUnique) {
  std::set<std::string> names;
  for (const check::Case& test : check::all_cases(check::Size::kLarge)) {
    EXPECT_TRUE(names.insert(test.name).second) << test.name;
  }
}

TEST(Check, CatchesOneLostBlockOfOneRow) {
  expect_caught("/plain/full-range/7x", [](FaultyBackend& backend, graph::Graph& graph) {
    backend.change_last_row(graph, [](std::span<float> row) { std::ranges::fill(row.last(32), 0.0F); });
  });
}

TEST(Check, CatchesOneLostWeight) {
  expect_caught("/sparse/66x", [](FaultyBackend& backend, graph::Graph& graph) {
    backend.change_last_row(graph, [](std::span<float> row) {
      *std::ranges::max_element(row, {}, [](float weight) { return std::abs(weight); }) = 0;
    });
  });
}

TEST(Check, CatchesAScaleThatIsFivePercentOff) {
  expect_caught("attention/fork", [](FaultyBackend&, graph::Graph& graph) {
    std::get<graph::Attention>(graph.nodes.back().operation).scale *= 1.05F;
  });
}

TEST(Check, CatchesAWindowThatIsOneShort) {
  expect_caught("window-300", [](FaultyBackend&, graph::Graph& graph) { --graph.caches[0].window; });
}

TEST(Check, CatchesExpertsWhoseScoresAreTwoPercentOff) {
  expect_caught("experts/F16/groups/", [](FaultyBackend&, graph::Graph& graph) {
    std::get<graph::Experts>(graph.nodes.back().operation).routing.scale *= 1.02F;
  });
}

TEST(Check, CatchesAChoiceThatIgnoresGroups) {
  expect_caught("/best-in-group/rows-11/", [](FaultyBackend&, graph::Graph& graph) {
    std::get<graph::Experts>(graph.nodes.back().operation).routing.groups_used = 8;
  });
}

TEST(Check, ReportsWhatABackendThrows) {
  expect_caught("add/", [](FaultyBackend&, graph::Graph&) { throw DeviceError("no kernel"); }, "threw: no kernel");
}

}  // namespace
}  // namespace ridge::backends
