// A CPU's peak rates, and the backend's own f32 add and matmul beside them.

#include <atomic>
#include <thread>

#include "backends/check/trial.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/limits.h"
#include "perf/probe/cpu_experiments.h"

namespace ridge::perf::probe {
namespace {

using hardware::NumberType;

constexpr int kStepRows = 256;

// Each addition waits one cycle for the last. The addend is hidden, since some cores fold constants for free.
double time_one_cycle() {
  constexpr int kAdditions = 1 << 17;
  uint64_t sum = 0;
  uint64_t addend = 1;
  asm volatile("" : "+r"(addend));
  const Timer timer;
#pragma GCC unroll 16
  for (int i = 0; i < kAdditions; ++i) {
    sum += addend;
    asm volatile("" : "+r"(sum));
  }
  return timer.seconds() / kAdditions;
}

// On all threads, each straight after `work`, which may lower the clock.
double clock_after(CpuRig& rig, double (*work)()) {
  std::vector<double> cycles(size_t{rig.quick ? 1U : 16U} * rig.workers.pool.size());
  rig.workers.pool.for_each(std::ssize(cycles), [&](int64_t index, int /*thread*/) {
    if (work != nullptr) work();
    cycles[index] = time_one_cycle();
  });
  return 1 / median(cycles);
}

// Assumes two vector multipliers in each core, which few cores exceed. For int8 each lane takes four products, but
// the portable kernels have no such instruction, and so no formula. Nor have AMX's tiles.
int flops_per_core_cycle(const backends::cpu::Kernels& kernels, NumberType type) {
  const int lanes = kernels.panel_rows / 2;
  if (type == NumberType::kF32) return 4 * lanes;
  return lanes >= 8 && kernels.matrix_unit == nullptr ? 16 * lanes : 0;
}

// x × weightsᵀ through the backend, as a graph of one projection. Only a step's last row is handed back.
class Projection {
 public:
  Projection(CpuRig& rig, std::span<const float> weights, int depth)
      : rig_(rig),
        weights_(weights),
        depth_(depth),
        tensor_{"weights", quant::Type::kF32, {depth, columns()}, std::as_bytes(weights).data()},
        backend_(backends::make_cpu_backend({.threads = rig.workers.pool.size()}, rig.workers.kernels)) {
    using backends::check::append;
    graph::Graph graph;
    const graph::ValueId x = append(graph, graph::Receive{}, {}, {depth});
    const graph::ValueId product = append(graph, graph::Linear{.parts = {{&tensor_}}}, {x}, {columns()});
    graph.hidden = append(graph, graph::SelectRows{}, {product}, {columns()});
    program_ = backend_->load(graph, {.max_rows = kStepRows, .max_context = kStepRows});
  }

  // The sum of each step's best time.
  hardware::Work time(std::span<const float> x) {
    const auto rows = static_cast<int>(x.size() / depth_);
    const size_t step_values = size_t{1} * std::min(rows, kStepRows) * depth_;
    double seconds = 0;
    for (size_t first = 0; first < x.size(); first += step_values) seconds += time_step(x.subspan(first, step_values));
    return matmul_work(rows, columns(), depth_, sizeof(float), seconds);
  }

 private:
  int columns() const { return static_cast<int>(weights_.size() / depth_); }

  double time_step(std::span<const float> x) {
    const auto rows = static_cast<int>(x.size() / depth_);
    backends::Step step = backends::check::row_step(rows, {x.begin(), x.end()});
    step.outputs = {{.row = rows - 1}};
    step.want_hidden = true;
    double best = INFINITY;
    for (int trial = 0; trial < (rig_.quick ? 1 : 3); ++trial) {
      const Timer timer;
      const std::vector<float> result = backends::check::run_step(*program_, step).hidden;
      best = std::min(best, timer.seconds());
      check(x.last(depth_), result);
      rig_.stages.tick();
    }
    return best;
  }

  void check(std::span<const float> x, std::span<const float> result) const {
    for (const int column : {0, columns() / 3, columns() - 1}) {
      double sum = 0;
      for (int term = 0; term < depth_; ++term) sum += double{x[term]} * weights_[size_t{1} * column * depth_ + term];
      rig_.expect(std::abs(result[column] - sum) <= 1e-4 * std::sqrt(depth_), "a matmul");
    }
  }

  CpuRig& rig_;
  std::span<const float> weights_;
  int depth_;
  format::Tensor tensor_;
  std::unique_ptr<backends::Backend> backend_;
  std::unique_ptr<backends::Program> program_;
};

// Each trial takes the next three matrices of the memory, so that none is in a cache.
hardware::Work time_add(CpuRig& rig, int side) {
  const int64_t count = int64_t{side} * side;
  const int64_t sets = static_cast<int64_t>(rig.memory.size() / sizeof(float)) / (3 * count);
  const double adds_per_s = rig.best_rate([&](int round) {
    float* a = reinterpret_cast<float*>(rig.memory.data()) + round % sets * 3 * count;
    rig.workers.for_each_row(side, side, [&](int64_t row, int /*thread*/) {
      float* first = a + row * side;
      rig.workers.kernels.add(first, first + count, side, first + 2 * count);
    });
    rig.expect(a[3 * count - 1] == a[count - 1] + a[2 * count - 1], "an add");
    return 1.0;
  });
  return add_work(side, sizeof(float), 1 / adds_per_s);
}

}  // namespace

void measure_peaks(CpuRig& rig, hardware::Profile& profile) {
  const backends::cpu::Kernels& kernels = rig.workers.kernels;
  const int threads = std::min(rig.workers.pool.size(), default_thread_count());
  const int cores = rig.inventory.cores > 0 ? std::min(threads, rig.inventory.cores) : threads;
  hardware::Figures& figures = profile.card.figures;
  for (const NumberType type : {NumberType::kF32, NumberType::kInt8}) {
    const bool floats = type == NumberType::kF32;
    const double peak = backends::cpu::measure_flop_rate(rig.workers, floats, rig.quick ? 0 : 0.1);
    rig.stages.tick();
    if (peak < figures.peak_flops_per_s[type]) continue;
    figures.peak_flops_per_s[type] = peak;
    profile.peak_clock_hz[type] = clock_after(rig, floats ? kernels.spin_float : kernels.spin_int8);
    profile.formula_flops_per_s[type] = profile.peak_clock_hz[type] * cores * flops_per_core_cycle(kernels, type);
  }
}

// Each task waits for all the others, so that no thread can take two.
void measure_hand_out(CpuRig& rig, hardware::Profile& profile) {
  const int threads = std::min(rig.workers.pool.size(), default_thread_count());
  const int rounds = rig.quick ? 1 : 16;
  profile.card.figures.overhead_s.launch = 1 / rig.best_rate([&](int /*round*/) {
    for (int i = 0; i < rounds; ++i) {
      std::atomic<int> arrived = 0;
      rig.workers.pool.for_each(threads, [&](int64_t /*index*/, int /*thread*/) {
        constexpr int kPoliteAfter = 10'000;
        ++arrived;
        for (int64_t spins = 0; arrived < threads; ++spins) {
          if (spins > kPoliteAfter) std::this_thread::yield();
        }
      });
    }
    return 1.0 * rounds;
  });
}

double measure_clock(CpuRig& rig) { return clock_after(rig, nullptr); }

void measure_matmuls(CpuRig& rig, hardware::Profile& profile) {
  constexpr double kMostSeconds = 0.6;  // of one matmul at the peak rate
  const double affordable = kMostSeconds * profile.card.figures.peak_flops_per_s[NumberType::kF32];
  const std::span<const float> floats = rig.fill_with_floats();
  size_t side = rig.quick ? 64 : 8192;
  while (side > kStepRows && (2.0 * std::pow(side, 3) > affordable || 3 * side * side > floats.size())) side /= 2;
  profile.matmul = Projection(rig, floats.first(side * side), static_cast<int>(side)).time(floats.last(side * side));

  const int depth = rig.quick ? 256 : 4096;
  const size_t weights = floats.size() / 2;
  Projection sweep(rig, floats.first(weights), depth);
  for (size_t rows = 1; rows <= (rig.quick ? 4 : kStepRows); rows *= 2) {
    profile.matmul_sweep.push_back(sweep.time(floats.last(rows * depth)));
    if (profile.matmul_sweep.back().seconds > kMostSeconds) break;
  }
  profile.card.figures.matmul_flops_per_s = best_matmul_rate(profile);
  profile.add = time_add(rig, static_cast<int>(side));
}

}  // namespace ridge::perf::probe
