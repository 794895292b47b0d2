#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/command.h"
#include "gpu/diagnosis.h"
#include "hardware/card.h"

namespace ridge::cli {
namespace {

using hardware::Card;

const char* origin(const Card& card) { return card.measured ? "measured" : "extrapolated"; }

nlohmann::ordered_json to_json(const Card& card) {
  nlohmann::ordered_json peaks;
  for (const hardware::NumberType type : hardware::kNumberTypes) {
    const double peak = card.figures.peak_flops_per_s[type];
    if (peak > 0) peaks[std::string(hardware::number_type_name(type))] = peak / 1e12;
  }
  return {{"id", card.id},
          {"name", card.name},
          {"compute_capability", gpu::capability_text(card.compute_capability)},
          {"sm_count", card.sm_count},
          {"clock_mhz", card.clock_hz / 1e6},
          {"memory_bytes", card.memory_bytes},
          {"memory_gb_per_s", card.memory_bytes_per_s / 1e9},
          {"l2_bytes", card.l2_bytes},
          {"warps_per_sm", card.sm.max_warps},
          {"blocks_per_sm", card.sm.max_blocks},
          {"shared_bytes_per_sm", card.sm.shared_bytes},
          {"shared_bytes_per_block", card.sm.shared_bytes_per_block},
          {"figures", origin(card)},
          {"read_gb_per_s", card.figures.read_bytes_per_s / 1e9},
          {"peak_tflops", peaks}};
}

void print_table(std::span<const Card> cards) {
  constexpr std::string_view kRow =
      "{:<10} {:<24} {:>10} {:>4} {:>5} {:>7} {:>5} {:>7} {:>9} {:>10} {:>9} {:>11}  {}\n";
  fmt::print(kRow, "card", "name", "capability", "SMs", "MHz", "memory", "GB/s", "L2", "warps/SM", "shared/SM",
             "read GB/s", "f16 TFLOP/s", "figures");
  for (const Card& card : cards) {
    fmt::print(kRow, card.id, card.name, gpu::capability_text(card.compute_capability), card.sm_count,
               std::lround(card.clock_hz / 1e6), fmt::format("{} GB", card.memory_bytes >> 30),
               std::lround(card.memory_bytes_per_s / 1e9), fmt::format("{} MB", card.l2_bytes >> 20), card.sm.max_warps,
               fmt::format("{} KB", card.sm.shared_bytes >> 10), std::lround(card.figures.read_bytes_per_s / 1e9),
               std::lround(card.figures.peak_flops_per_s[hardware::NumberType::kF16] / 1e12), origin(card));
  }
}

class GpusCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("List the cards that Ridge knows, and what each delivers");
    arguments.option("CARD", card_, "Show only this card, or the card of this profile");
    arguments.flag("--json", json_, "Print a JSON list");
    arguments.examples("  ridge gpus\n  ridge gpus h100-sxm --json");
  }

  int run() override {
    const Card chosen = card_ ? hardware::resolve_card(*card_) : Card{};
    const std::span<const Card> cards = card_ ? std::span(&chosen, 1) : hardware::known_cards();
    for (const std::string& warning : chosen.warnings) fmt::print(stderr, "warning: {}\n", warning);
    if (json_) {
      nlohmann::ordered_json list;
      for (const Card& card : cards) list.push_back(to_json(card));
      fmt::print("{}\n", list.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace));
    } else {
      print_table(cards);
    }
    return 0;
  }

 private:
  std::optional<std::string> card_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_gpus_command() { return std::make_unique<GpusCommand>(); }

}  // namespace ridge::cli
