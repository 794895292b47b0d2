// Barriers over a warp, a block and a cluster. A block's barrier has the operands result, number, threads and vote.
#include <algorithm>

#include "vgpu/execute/block.h"
#include "vgpu/execute/checks/races.h"
#include "vgpu/execute/decode/decoder.h"
#include "vgpu/execute/decode/layout.h"
#include "vgpu/execute/instructions/opcodes.h"

namespace ridge::vgpu {
namespace {

enum Mode : uint8_t { kSync, kArrive, kCount, kAnd, kOr, kAligned = 8 };

Mode mode_of(const Instruction& instruction) { return static_cast<Mode>(instruction.form.mode % kAligned); }
bool is_aligned(const Instruction& instruction) { return instruction.form.mode >= kAligned; }

// Marks the instructions that can follow the one at `from`.
std::vector<bool> reachable_from(const Function& function, uint32_t from) {
  std::vector<bool> reached(function.code.size());
  for (std::vector<uint32_t> pending = {from + 1}; !pending.empty();) {
    uint32_t at = pending.back();
    pending.pop_back();
    for (; !reached[at]; ++at) {
      reached[at] = true;
      const Instruction& instruction = function.code[at];
      for (const uint32_t target : targets_of(function, instruction)) pending.push_back(target);
      if (instruction.control != Control::kNone && instruction.guard == kTrueRow) break;
    }
  }
  return reached;
}

// A thread may return before a barrier. One that instead went round it shows itself by having stored from the code
// after the barrier, or by leaving from a branch there which cannot lead back to the barrier.
void check_exited_threads(Block& block, const Instruction& barrier) {
  const Function& kernel = *block.warps.front().launch().kernel.function;
  if (std::less()(&barrier, kernel.code.data()) || std::less()(&kernel.code.back(), &barrier)) return;
  const auto position = static_cast<uint32_t>(&barrier - kernel.code.data());
  std::vector<bool> after;
  const auto follows = [&](uint32_t index) -> bool {
    if (after.empty()) after = reachable_from(kernel, position);
    return after[index];
  };
  uint32_t judged = 0;  // threads mostly leave by the same branch
  for (Warp& warp : block.warps) {
    for (const int lane : EachLane(~warp.live())) {
      const uint32_t store = std::exchange(warp.last_store[lane], 0);
      const uint32_t branch = std::exchange(warp.last_branch[lane], 0);
      const bool stored = store != 0 && follows(store - 1);
      const bool branched = branch > position && std::exchange(judged, branch) != branch && follows(branch - 1) &&
                            !reachable_from(kernel, branch - 1)[position];
      if (!stored && !branched) continue;
      return warp.report({FindingKind::kDivergentBarrier, &barrier, lane},
                         "the thread went on to {} without this barrier, where others of its block wait",
                         warp.place(kernel.code[(stored ? store : branch) - 1]));
    }
  }
}

void set_result(const Path& path, const Barrier& barrier) {
  const Instruction& instruction = path.pc[-1];
  Row& result = path.frame->rows[instruction.operands[0].row];
  if (mode_of(instruction) == kCount) return assign(result, broadcast(barrier.votes), path.lanes);
  const bool passed = mode_of(instruction) == kAnd ? barrier.votes == barrier.voters : barrier.votes > 0;
  result[0] = passed ? result[0] | path.lanes : result[0] & ~path.lanes;
}

void let_go(Warp& warp, const Barrier& barrier) {
  for (Path& path : warp.paths()) {
    if (path.wait != Wait::kBarrier) continue;
    if (mode_of(path.pc[-1]) >= kCount) set_result(path, barrier);
    path.wait = Wait::kNone;
  }
  warp.at_barrier = 0;
}

void complete_if_full(Block& block, Barrier& barrier) {
  const bool is_whole = barrier.expected_threads == 0;
  if (barrier.arrived == 0 || barrier.arrived < (is_whole ? block.live_warps : barrier.expected_threads / kLanes))
    return;
  if (is_whole && std::exchange(block.has_exits, false)) check_exited_threads(block, *barrier.first);
  if (is_whole) barrier.clock.join(block.exited);
  for (const int index : EachLane(barrier.waiting)) {
    Warp& warp = block.warps[index];
    let_go(warp, barrier);
    assign(warp.last_store, broadcast(0));
    if (warp.races() != nullptr) warp.order.known.join(barrier.clock);
  }
  barrier.arrived = barrier.waiting = 0;
  barrier.clock.clear();
}

void check_same_barrier(Warp& warp, const Path& path, const Instruction& first, bool must_be_same) {
  const Instruction& own = path.pc[-1];
  if (&own == &first || !must_be_same || !is_aligned(own) || !is_aligned(first)) return;
  warp.report({FindingKind::kDivergentBarrier, &own, first_lane(path.lanes)},
              "the thread waits at this barrier while others wait at the one at {}", warp.place(first));
}

// A warp arrives when all its threads that have not exited are at the barrier.
void arrive_if_whole(Warp& warp) {
  Block& block = warp.block();
  Barrier& barrier = block.barriers[warp.barrier_id];
  if (warp.at_barrier == 0 || warp.at_barrier != warp.live()) return;
  const Instruction& instruction = warp.paths().front().pc[-1];
  if (barrier.arrived++ == 0) {
    barrier.first = &instruction;
    barrier.expected_threads = warp.barrier_threads;
    barrier.voters = barrier.votes = 0;
  }
  for (const Path& path : warp.paths()) check_same_barrier(warp, path, instruction, true);
  check_same_barrier(warp, warp.paths().front(), *barrier.first, barrier.expected_threads == 0);
  barrier.voters += std::popcount(warp.live());
  barrier.votes += std::popcount(warp.barrier_votes);
  if (RaceDetector* races = warp.races()) races->ordering().release(warp, barrier.clock);
  if (mode_of(instruction) == kArrive) {
    let_go(warp, barrier);
  } else {
    barrier.waiting |= 1U << warp.index();
    // The last to arrive waits its turn too, so that warps always run in order.
    warp.end_turn();
  }
  complete_if_full(block, barrier);
}

void block_barrier(Warp& warp, const Instruction& instruction, Mask lanes) {
  const int lane = first_lane(lanes);
  const uint32_t id = (*warp.read(instruction.operands[1]))[lane];
  const uint32_t threads = (*warp.read(instruction.operands[2]))[lane];
  if (id >= kBarrierCount || threads % kLanes != 0) {
    warp.report_fatal({FindingKind::kTrap, &instruction, lane},
                      "barrier {} for {} threads is invalid: barriers go up to 15, and count whole warps", id, threads);
  }
  if (warp.at_barrier != 0 && id != warp.barrier_id) {
    warp.report_fatal({FindingKind::kDivergentBarrier, &instruction, lane},
                      "the thread waits at barrier {} while others of its warp wait at barrier {}", id,
                      warp.barrier_id);
  }
  warp.barrier_id = id;
  warp.barrier_threads = threads;
  warp.barrier_votes = (warp.barrier_votes & warp.at_barrier) | (warp.predicate(instruction.operands[3]) & lanes);
  warp.at_barrier |= lanes;
  warp.suspend(lanes, &instruction + 1, Wait::kBarrier);
  arrive_if_whole(warp);
}

void decode_block_barrier(Decoder& decoder) {
  decoder.accept("cta");
  int mode = decoder.require({"sync", "arrive", "red"});
  if (mode == kCount) mode += decoder.require({"popc", "and", "or"});
  const bool reduces = mode >= kCount;
  decoder.form().mode = mode + (decoder.accept("aligned") || decoder.name() == "bar" ? kAligned : 0);
  decoder.use(block_barrier, Pipe::kSync);
  if (reduces) {
    decoder.write(decoder.type({mode == kCount ? Type::kU32 : Type::kPred}));
  } else {
    decoder.add({.written = true});
  }
  decoder.read(Type::kU32);
  const bool has_count = mode == kArrive || decoder.operands_left() > (reduces ? 1U : 0U);
  decoder.add(has_count ? decoder.source_of(decoder.take(), Type::kU32) : decoder.linker().constant(0));
  decoder.add(reduces ? decoder.source_of(decoder.take(), Type::kPred) : Operand{.row = kTrueRow, .predicate = true});
}

void complete_cluster_barrier(Cluster& cluster) {
  for (const Block& block : cluster.blocks) {
    if (std::ranges::any_of(block.warps, [](const Warp& w) { return (w.live() & ~w.at_cluster_barrier) != 0; })) return;
  }
  cluster.completed = cluster.arriving;
  for (Block& block : cluster.blocks) {
    for (Warp& warp : block.warps) {
      warp.at_cluster_barrier = 0;
      warp.wake(Wait::kCluster);
    }
  }
}

void arrive_in_cluster(Warp& warp, const Instruction& instruction, Mask lanes) {
  Cluster& cluster = *warp.block().cluster;
  cluster.barrier_in_use = true;
  warp.at_cluster_barrier |= lanes;
  if (warp.races() != nullptr && instruction.consistency.release)
    warp.races()->ordering().release(warp, cluster.arriving);
  complete_cluster_barrier(cluster);
}

void wait_in_cluster(Warp& warp, const Instruction& instruction, Mask lanes) {
  if ((lanes & warp.at_cluster_barrier) != 0) return warp.suspend(lanes, &instruction, Wait::kCluster);
  warp.order.known.join(warp.block().cluster->completed);
}

void synchronise_warp(Warp& warp, const Instruction& instruction, Mask lanes) { warp.gather(instruction, lanes); }

void decode_barrier(Decoder& decoder) {
  if (decoder.accept("warp")) {
    decoder.require({"sync"});
    decoder.use(synchronise_warp, Pipe::kSync);
    decoder.instruction().has_member_mask = true;
    return decoder.read(Type::kB32);
  }
  if (!decoder.accept("cluster")) return decode_block_barrier(decoder);
  decoder.accept("aligned");
  decoder.instruction().consistency.release = decoder.choose({"relaxed", "release", "acquire"}) != 0;
  decoder.use(decoder.require({"arrive", "wait"}) == 0 ? arrive_in_cluster : wait_in_cluster, Pipe::kSync);
}

constexpr auto kBarrierOpcodes = std::to_array<Opcode>({{"bar", decode_barrier}, {"barrier", decode_barrier}});

}  // namespace

void note_exit(Warp& warp) {
  Block& block = warp.block();
  block.has_exits = true;
  if (warp.live() != 0) {
    arrive_if_whole(warp);
  } else {
    --block.live_warps;
    if (RaceDetector* races = warp.races()) {
      races->ordering().release(warp, block.exited);
      races->trigger_dependents(warp, true);
    }
    for (Barrier& barrier : block.barriers) {
      if (barrier.arrived != 0) complete_if_full(block, barrier);
    }
  }
  if (block.cluster->barrier_in_use) complete_cluster_barrier(*block.cluster);
}

Opcodes barrier_opcodes() { return kBarrierOpcodes; }

}  // namespace ridge::vgpu
