#pragma once

#include <string>
#include <vector>

#include "engine/split/message.h"
#include "engine/split/plan.h"

// Rank 0 runs the engine. The others only answer its calls, in order.
namespace ridge::engine {

// Of all that is in this file. Ranks that differ in it refuse to start.
inline constexpr int32_t kRankProtocol = 2;

// A call's message starts with one of these. What follows it comes before the arrow, and any reply after.
enum class Call : int32_t {
  kQuit,         // -> kQuit, and then kQuit once more when all have replied
  kOpen,         // kRankProtocol, Settings -> Seat
  kConnect,      // whether over NCCL, each rank's threads -> DeviceFacts
  kFreeBytes,    // -> the bytes
  kCut,          // SplitPlan, whether the graph has a carry
  kMemoryNeed,   // ProgramOptions -> MemoryNeed
  kLoad,         // ProgramOptions -> ProgramFacts
  kLimits,       // -> Limits
  kStep,         // tokens, spans, the outputs' rows, Step::generated
  kCopyPage,     // cache, from, to
  kReleasePage,  // cache, page
  kReadPage,     // cache, page -> the bytes
  kWritePage,    // cache, page, the bytes
  kClose,
};

// The options that shape a graph, which rank 0 settles for all. The device and its threads are each rank's own.
struct Settings {
  int context = 0;
  graph::CacheType cache_type = graph::CacheType::kF16;
  bool hidden_states = false;
  std::vector<std::string> disabled;
};

// Where a rank is about to run.
struct Seat {
  std::string host, device;
  std::string card;         // as card_identities() gives it; empty unless the device is a real one
  std::string memory;       // equal for ranks that draw on the same; empty for one that has its own
  std::string model, path;  // its fingerprint, and where it lies
  std::string nccl_problem;
  std::string affinity;  // equal for ranks of a machine that may run on the same cores
  int cores = 1;         // that it could keep busy alone
};

struct DeviceFacts {
  std::string description;
  bool runs_from_mapping = false;
  bool shares_host_memory = false;
};

struct ProgramFacts {
  std::vector<uint64_t> page_bytes;
  bool generated_rows_differ = false;
};

void fields(Settings& s, const auto& visit) { visit(s.context, s.cache_type, s.hidden_states, s.disabled); }
void fields(Seat& s, const auto& visit) {
  visit(s.host, s.device, s.card, s.memory, s.model, s.path, s.nccl_problem, s.affinity, s.cores);
}
void fields(DeviceFacts& facts, const auto& visit) {
  visit(facts.description, facts.runs_from_mapping, facts.shares_host_memory);
}
void fields(ProgramFacts& facts, const auto& visit) { visit(facts.page_bytes, facts.generated_rows_differ); }
void fields(SplitPlan& plan, const auto& visit) { visit(plan.kind, plan.ranks, plan.starts); }

}  // namespace ridge::engine

namespace ridge::backends {

void fields(Span& span, const auto& visit) { visit(span.position, span.rows, span.pages, span.second_segment); }
void fields(MemoryNeed& need, const auto& visit) { visit(need.weights, need.work, need.page_bytes, need.host); }
void fields(ProgramOptions& o, const auto& visit) {
  visit(o.max_rows, o.max_spans, o.max_outputs, o.max_context, o.pages, o.batch_invariant);
}

}  // namespace ridge::backends
