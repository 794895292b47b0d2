#include "hardware/occupancy.h"

#include <climits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/command.h"
#include "cli/quantities.h"

namespace ridge::cli {
namespace {

using hardware::BlockResources;
using hardware::Card;
using hardware::Limiter;
using hardware::Occupancy;

constexpr int kBarWidth = 32;

nlohmann::ordered_json to_json(const Card& card, const BlockResources& block) {
  const Occupancy result = hardware::occupancy(card.sm, block);
  return {{"threads", block.threads},
          {"blocks_per_sm", result.blocks_per_sm},
          {"warps_per_sm", result.warps_per_sm},
          {"occupancy", result.fraction},
          {"limiter", hardware::limiter_name(result.limiter)}};
}

// The same kernel at every whole number of warps.
std::vector<BlockResources> sweep(BlockResources block) {
  std::vector<BlockResources> blocks;
  for (block.threads = hardware::kWarpSize; block.threads <= hardware::kMaxThreadsPerBlock;
       block.threads += hardware::kWarpSize) {
    blocks.push_back(block);
  }
  return blocks;
}

void print_limits(const Card& card, const BlockResources& block) {
  const Occupancy result = hardware::occupancy(card.sm, block);
  fmt::print("{}, blocks of {} threads: {:.4g}% occupancy, limited by {}\n", card.name, block.threads,
             100 * result.fraction, hardware::limiter_name(result.limiter));
  if (result.blocks_per_sm == 0) {
    fmt::print("No block fits on an SM, so the card would refuse this launch.\n");
  } else {
    fmt::print("Blocks on an SM: {}, which fill {} of its {} warps.\n", result.blocks_per_sm, result.warps_per_sm,
               card.sm.max_warps);
  }
  fmt::print("\n  resource   blocks that it allows\n");
  for (const Limiter resource : {Limiter::kWarps, Limiter::kBlocks, Limiter::kRegisters, Limiter::kShared}) {
    const int blocks = hardware::blocks_allowed(card.sm, block, resource);
    fmt::print("  {:<10} {}\n", hardware::limiter_name(resource), blocks == INT_MAX ? "any" : std::to_string(blocks));
  }
  fmt::print("\n");
}

void print_sweep(const Card& card, const BlockResources& chosen) {
  fmt::print("  threads  blocks  occupancy  limiter\n");
  for (const BlockResources& block : sweep(chosen)) {
    const Occupancy result = hardware::occupancy(card.sm, block);
    fmt::print("{} {:>7}  {:>6}  {:>8.2f}%  {:<10} {}\n", block.threads == chosen.threads ? '>' : ' ', block.threads,
               result.blocks_per_sm, 100 * result.fraction, hardware::limiter_name(result.limiter),
               std::string(static_cast<size_t>(kBarWidth * result.fraction), '#'));
  }
}

class OccupancyCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Show how many blocks of a kernel fit on an SM, what limits them, and other block sizes");
    arguments.examples(
        "  ridge occupancy --gpu t4 --threads 256 --registers 96\n"
        "  ridge occupancy --gpu h100-sxm --registers 64 --shared 48KB");
    arguments.required("--gpu", card_, "A card that `ridge gpus` lists, or a profile from `ridge probe`");
    arguments.option("--threads", threads_, "Threads in a block; without it, only the sweep over block sizes");
    arguments.option("--registers", registers_, "Registers of each thread; without it, they set no limit");
    arguments.option("--shared", shared_, "Shared memory of each block, static and dynamic: bytes, or as in 48KB");
    arguments.flag("--json", json_, "Print one JSON object");
  }

  int run() override {
    const Card card = hardware::resolve_card(card_);
    if (threads_ && (*threads_ < 1 || *threads_ > hardware::kMaxThreadsPerBlock)) {
      throw UsageError("--threads must be from 1 to {}, not {}", hardware::kMaxThreadsPerBlock, *threads_);
    }
    if (registers_ < 0 || registers_ > hardware::kMaxRegistersPerThread) {
      throw UsageError("--registers must be from 0 to {}, not {}", hardware::kMaxRegistersPerThread, registers_);
    }
    const BlockResources block{threads_.value_or(0), registers_, parse_shared_size(shared_)};
    if (json_) {
      print_json(card, block);
    } else {
      if (threads_) print_limits(card, block);
      print_sweep(card, block);
    }
    return 0;
  }

 private:
  void print_json(const Card& card, const BlockResources& block) const {
    nlohmann::ordered_json report = {
        {"gpu", card.id}, {"registers", block.registers}, {"shared_bytes", block.shared_bytes}};
    if (threads_) report.update(to_json(card, block));
    for (const BlockResources& other : sweep(block)) report["sweep"].push_back(to_json(card, other));
    fmt::print("{}\n", report.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace));
  }

  std::string card_;
  std::optional<int> threads_;
  int registers_ = 0;
  std::string shared_ = "0";
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_occupancy_command() { return std::make_unique<OccupancyCommand>(); }

}  // namespace ridge::cli
