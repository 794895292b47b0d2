#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cmath>

#include "backends/check/trial.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/numa.h"
#include "backends/cpu/sampling.h"
#include "support/files.h"

namespace ridge::backends {
namespace {

TEST(CpuWorkers, RunEveryTaskOnceOnAThreadOfTheirOwn) {
  EXPECT_TRUE(rc::check([] {
    const int threads = *rc::gen::inRange(1, 9);
    cpu::Workers workers(cpu::choose_kernels({}), threads);
    std::vector<std::atomic<int>> runs(*rc::gen::inRange(0, 300));
    std::vector<std::atomic<int>> busy(threads);
    std::atomic<bool> shared = false;
    workers.for_each(std::ssize(runs), [&](int64_t index, int thread) {
      if (++busy[thread] != 1) shared = true;
      ++runs[index];
      --busy[thread];
    });
    RC_ASSERT(!shared);
    RC_ASSERT(std::ranges::all_of(runs, [](const std::atomic<int>& count) { return count == 1; }));
  }));
}

TEST(CpuSampling, PicksFromItsShortlistWhatTheSamplerPicksFromAll) {
  cpu::Workers workers(cpu::choose_kernels({}), 2);
  cpu::SampleNode node(workers);
  EXPECT_TRUE(rc::check([&] {
    const int width = *rc::gen::resize(100, rc::gen::inRange(1, 20000));
    check::Random random(std::to_string(width));
    std::vector<float> logits = random.normals(width);
    const float coarseness = *rc::gen::element(2.0F, 1e4F);  // 2 makes many ties
    for (float& logit : logits) logit = std::round(3 * logit * coarseness) / coarseness;
    std::fill_n(logits.begin(), *rc::gen::element(0, width / 2, width - 1), -INFINITY);
    const Output output{.sampling = {*rc::gen::element(0.0F, 0.8F), *rc::gen::element(0, 1, 5, 40),
                                     *rc::gen::element(1.0F, 0.9F), *rc::gen::element(0.0F, 0.05F)},
                        .draw = random.uniform(0, 0.999F)};
    StepResult result;
    node.run({&output, 1}, logits, result);
    const Sampled expected = Sampler().sample(logits, output);
    RC_ASSERT(result.tokens[0] == expected.token);
    RC_ASSERT(std::abs(result.logprobs[0] - expected.logprob) < 1e-4F);
  }));
}

// The other experts lie in pages that may not be read.
TEST(CpuExperts, ReadOnlyThePickedExpertsFromTheFile) {
  constexpr int kWidth = 256;
  constexpr int kExperts = 4;
  constexpr int kPicked = 2;
  check::Random random("picked");
  check::Weights weights(random);
  const graph::Weight readable = weights.random(quant::Type::kQ4_K, kWidth, kWidth, 0.06F);
  const HostBuffer forbidden(readable->bytes(), HostBuffer::Pages::kSmall);
  ASSERT_EQ(mprotect(forbidden.data(), forbidden.size(), PROT_NONE), 0);
  format::Tensor stack{.name = "stack", .type = readable->type, .shape = {kWidth, kWidth, kExperts}};
  graph::Graph graph;
  const graph::ValueId x = check::append(graph, graph::Receive{}, {}, {kWidth});
  const graph::ValueId logits = check::append(graph, graph::Columns{}, {x}, {kExperts});
  graph.carry = check::append(graph, graph::Experts{{.used = 1}, {&stack}, {&stack}, {&stack}}, {x, logits}, {kWidth});
  Step step = check::row_step(1, random.normals(kWidth));
  step.carry[kPicked] = 9;

  stack.slices.assign(kExperts, readable->data);
  const std::vector<float> expected = check::run_once(*make_cpu_backend({}), graph, step).carry;
  stack.slices.assign(kExperts, forbidden.data());
  stack.slices[kPicked] = readable->data;
  EXPECT_EQ(check::run_once(*make_cpu_backend({.disabled = {"repack"}}), graph, step).carry, expected);
}

TEST(CpuPrograms, KeepWorkingWhenALargerOneMovesTheirScratch) {
  check::Random random("shared");
  check::Weights weights(random);
  graph::Graph graph;
  const graph::Linear linear{{{weights.random(quant::Type::kQ8_0, 256, 256, 0.06F)}}};
  graph.carry = check::append(graph, linear, {check::append(graph, graph::Receive{}, {}, {256})}, {256});
  const auto backend = make_cpu_backend({});
  const auto small = backend->load(graph, {.max_rows = 1});
  const Step step = check::row_step(1, random.normals(256));
  const std::vector<float> expected = check::run_step(*small, step).carry;
  small->submit(step);
  const auto large = backend->load(graph, {.max_rows = 4096});
  check::run_step(*large, check::row_step(9, random.normals(9 * 256)));
  EXPECT_EQ(small->collect().carry, expected);
  EXPECT_EQ(check::run_step(*small, step).carry, expected);
}

TEST(CpuNuma, FindsTheNodesWithMemoryAndOneOfOurCores) {
  const test::TempDir root;
  EXPECT_TRUE(cpu::memory_nodes(root.path()).empty());
  const auto write = [&](const std::string& name, const std::string& text) {
    const std::filesystem::path path = root / ("sys/devices/system/node/" + name);
    std::filesystem::create_directories(path.parent_path());
    test::write_bytes(path, text + "\n");
  };
  const std::string ours = std::to_string(sched_getcpu());
  write("has_memory", "0-2,4");
  write("node0/cpulist", "0-1023");
  write("node1/cpulist", "");
  write("node2/cpulist", "5000-5003");
  write("node3/cpulist", ours);
  write("node4/cpulist", "4000," + ours);
  EXPECT_EQ(cpu::memory_nodes(root.path()), (std::vector{0, 4}));
}

TEST(CpuNuma, InterleavesOnlyOverSeveralNodes) {
  const HostBuffer buffer(1 << 20, HostBuffer::Pages::kSmall);
  EXPECT_FALSE(cpu::interleave(buffer.data(), buffer.size(), std::vector{0}));
  // The system leaves out a node that it does not have.
  if (!cpu::interleave(buffer.data(), buffer.size(), std::vector{0, 1})) GTEST_SKIP() << "the system takes no policy";
  EXPECT_NE(test::read_bytes("/proc/self/numa_maps").find(" interleave:0"), std::string::npos);
}

}  // namespace
}  // namespace ridge::backends
