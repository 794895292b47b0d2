#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/common/step.h"
#include "base/progress.h"
#include "graph/graph.h"

namespace ridge::backends {

// Sees each output of each node as it is computed: [rows][width].
using Observer = std::function<void(const graph::Node& node, int output, std::span<const float> values)>;

inline constexpr int kMaxGeneratedRows = 16;  // in one span of a step with Step::generated

// The largest step and cache that a program must serve. Its memory never grows past what these need.
struct ProgramOptions {
  int max_rows = 512;
  int max_spans = 1;
  int max_outputs = 1;
  int max_context = 4096;  // positions in one sequence
  std::vector<int> pages;  // the size of each cache's pool
  // A row's result is then the same bits whatever else is in the step and however its sequence is chunked, among steps
  // that agree in Step::generated.
  bool batch_invariant = false;
  Progress progress;
  Observer observer;  // slow: for finding where two backends part
};

struct Traits {
  bool samples_later = false;  // whether it takes Step::sample_later
  // Whether Step::generated changes the order of sums. Results then repeat only if each position is always computed
  // under the same value of it.
  bool generated_rows_differ = false;
  bool takes_more_samplers = false;  // whether it takes Output::more
};

// A graph loaded on a backend, with its weights and its cache pools. One thread at a time.
class Program {
 public:
  virtual ~Program() = default;

  // Starts a step and may return before it ends. At most two steps may be uncollected.
  virtual void submit(const Step& step) = 0;

  virtual Traits traits() const { return {}; }
  // Ends the step last submitted, which had `sample_later`. Takes the masks and adjustments of its outputs, and must
  // come before the next submit() and before that step is collected.
  virtual void sample(std::span<const Output> outputs);

  // Waits for the oldest uncollected step.
  virtual StepResult collect() = 0;

  // Both take effect after every step submitted so far.
  virtual void copy_page(int cache, int32_t from, int32_t to) = 0;
  // The page's contents are no longer needed, so its memory may go back to the system.
  virtual void release_page(int cache, int32_t page) = 0;

  // A page as bytes that only the same graph on the same kind of device can take back; 0 if pages cannot be moved.
  virtual uint64_t page_bytes(int /*cache*/) const { return 0; }
  // Both wait for every step submitted so far.
  virtual void read_page(int cache, int32_t page, std::span<std::byte> to);
  virtual void write_page(int cache, int32_t page, std::span<const std::byte> from);
};

// What the hardware delivers, for "% of limit".
struct Limits {
  double read_bytes_per_s = 0;
  double flops_per_s = 0;  // the peak of the arithmetic that prefill uses; 0 if unknown
};

struct MemoryNeed {
  uint64_t weights = 0;
  uint64_t work = 0;
  std::vector<uint64_t> page_bytes;  // one page of each cache
  uint64_t host = 0;                 // that a GPU takes of the host's memory, for Node::on_host
};

// An optimisation that `--disable NAME` turns off.
struct Lever {
  std::string_view name;
  std::string_view description;
};

using LeverSet = std::set<std::string, std::less<>>;

class Collectives;

struct BackendOptions {
  int threads = 0;  // 0 takes the default
  LeverSet disabled;
  uint64_t gpu_memory = 0;                   // the most of a card's memory to use; 0 for all that is free
  std::string instruction_set;               // of the CPU's kernels; empty takes the default
  std::shared_ptr<Collectives> collectives;  // what a graph::Exchange runs on; null for a model that is not split
};

// A place where graphs run. It outlives the programs that it loads.
class Backend {
 public:
  virtual ~Backend() = default;

  // For people, such as "cpu (AVX2, 8 threads)".
  virtual std::string description() const = 0;
  virtual std::vector<Lever> levers() const = 0;

  // The rows of a prefill step that this backend runs best.
  virtual int preferred_rows() const = 0;

  // Measured on the first call, in a fraction of a second. Not while a step is in flight.
  virtual Limits limits() = 0;

  virtual uint64_t free_bytes() const = 0;
  // Whether weights that exceed free_bytes() can still run, from their file's mapping.
  virtual bool runs_from_mapping() const = 0;
  // Ignores options.pages.
  virtual MemoryNeed memory_need(const graph::Graph& graph, const ProgramOptions& options) const = 0;

  // Runs fused and unfused graphs alike, and copies what it needs of `graph`. An operation, type or shape that it
  // cannot run is an error here, never later.
  virtual std::unique_ptr<Program> load(const graph::Graph& graph, const ProgramOptions& options) = 0;

  // Whether it is a GPU whose memory is the host's, so that what either takes is lost to both.
  virtual bool shares_host_memory() const { return false; }
};

}  // namespace ridge::backends
