#pragma once

#include <array>
#include <optional>
#include <string>

#include "backends/common/backend.h"

namespace ridge::engine {

inline constexpr int kMaxContext = 1 << 24;
inline constexpr int kMaxCacheTokens = 1 << 30;
inline constexpr int kMaxParallel = 4096;
inline constexpr int kMaxBatchRows = 1 << 16;

inline constexpr backends::Lever kFusion{"fusion", "fold norms, activations and residuals into the projections"};
inline constexpr backends::Lever kEarlySelect{"early-select", "run the end of the last layer on the output rows only"};
inline constexpr backends::Lever kPipelining{"pipelining", "queue a GPU's next step before its last has ended"};
inline constexpr std::array kEngineLevers = {kFusion, kEarlySelect, kPipelining};

// backends::Observer, with the width of the rows.
using Observer = std::function<void(const graph::Node& node, int output, int width, std::span<const float> values)>;

inline constexpr int kMaxDraftTokens = backends::kMaxGeneratedRows - 1;

// Where the drafts of speculative decoding come from.
enum class DraftSource {
  kLookup,  // the sequence's own earlier tokens
  kModel,   // a smaller model
  kHead,    // the model's multi-token prediction head
};

// How a model is shared among several cards or ranks.
enum class Split {
  kAuto,
  kTensor,    // each holds a share of every layer
  kPipeline,  // each holds a run of whole layers
};

class Ranks;

struct LoadOptions {
  std::string device = "auto";
  backends::BackendOptions backend;  // its `disabled` may name the engine's levers too
  std::optional<int> gpu_layers;     // the last layers; the CPU runs the others. All by default
  int context = 0;                   // for each sequence; 0 takes the largest that fits, up to the trained length
  int parallel = 1;                  // sequences in a step; the cache has a whole context for each
  int batch_rows = 0;                // 0 takes what the device prefers
  int max_outputs = 0;               // in a step; at least `parallel`
  bool deterministic = false;
  bool hidden_states = false;
  Progress progress;
  Observer observer;
  // For a server: sequences share one pool of this many tokens, and no longer have a context each. 0 chooses the size,
  // and lets `parallel` be 0, which chooses that too.
  std::optional<int64_t> cache_tokens;
  graph::CacheType cache_type = graph::CacheType::kF16;
  std::optional<int> cpu_expert_layers;  // the first layers, whose experts stay on the host. By default as few as fit
  // Sequences' states that a recurrent or sliding-window cache has room to keep, beside those in use. -1 chooses.
  int checkpoints = -1;
  int draft_tokens = 0;  // the most that a step verifies for one sequence; 0 turns speculation off
  DraftSource draft_source = DraftSource::kLookup;
  std::string draft_model;  // the path, for DraftSource::kModel
  Split split = Split::kAuto;
  std::shared_ptr<Ranks> ranks;  // the processes that a launcher started, if there are several

  bool enabled(const backends::Lever& lever) const { return !backend.disabled.contains(lever.name); }
};

}  // namespace ridge::engine
