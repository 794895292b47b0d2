#include "backends/cuda/tuning.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"

namespace ridge::backends::cuda {
namespace {

struct Switch {
  Lever lever;
  bool Tuning::* field;
};

constexpr Switch kSwitches[] = {
    {{"sm90", "Hopper's own kernels; without them it runs those for Ampere"}, &Tuning::sm90},
    {{"sm80", "Ampere's and Hopper's kernels; without them a card runs those for Turing"}, &Tuning::sm80},
    {{"replay", "replaying a recorded step instead of launching each kernel"}, &Tuning::replay},
    {{"dependent-launch", "starting each kernel while the one before it runs"}, &Tuning::dependent_launch},
    {{"pacing", "giving every SM exactly one block of each kernel of a decode step"}, &Tuning::pacing},
    {{"integer-decode", "integer dot products for one token; without them it is f16"}, &Tuning::integer_decode},
    {{"integer-mma", "tensor cores for those dot products; without them it is dp4a"}, &Tuning::integer_mma},
    {{"lookahead", "drawing the next weights into L2 between two kernels"}, &Tuning::lookahead},
    {{"int8-prefill", "int8 matmuls on cards whose f16 rate is low"}, &Tuning::int8_prefill},
    {{"matvec", "the fused kernel for 1 to 8 tokens"}, &Tuning::matvec},
    {{"chained-matvec", "2 to 8 tokens passing in f16 from each kernel to the next matvec"}, &Tuning::chained_matvec},
    {{"shared-expert", "running a shared expert in the kernels of the routed ones"}, &Tuning::shared_expert},
    {{"split-k", "splitting a matmul's columns over blocks"}, &Tuning::split_k},
    {{"staged-attention", "attention writing its output as the next matmul reads it"}, &Tuning::staged_attention},
    {{"chunked-delta", "tensor cores for a delta net's long spans"}, &Tuning::chunked_delta},
    {{"streaming", "sending weights in host memory to the card for long prompts"}, &Tuning::streaming},
    {{"handshake", "a recorded step waiting on the card for the CPU's nodes"}, &Tuning::handshake},
    {{"split-kv", "splitting a sequence's keys over blocks"}, &Tuning::split_kv},
    {{"decode-attention", "the fused rope, store and attention for spans of a few rows"}, &Tuning::decode_attention},
};

struct Number {
  std::string_view name;
  int Tuning::* field;
  int least, most;
};

constexpr int kAnyKb = 1 << 16;
constexpr Number kNumbers[] = {
    {"matvec_tokens", &Tuning::matvec_tokens, 0, 8},

    {"matvec_warps", &Tuning::matvec_warps, 1, 8},
    {"matvec_min_warps", &Tuning::matvec_min_warps, 1, 16},
    {"matvec_ring_kb", &Tuning::matvec_ring_kb, 1, 256},
    {"matvec_slot_bytes", &Tuning::matvec_slot_bytes, 1, 1 << 15},
    {"matvec_splits", &Tuning::matvec_splits, 1, 6},
    {"any_warps", &Tuning::any_warps, 1, 12},
    {"codebook_copies", &Tuning::codebook_copies, 4, 32},
    {"matmul_stages", &Tuning::matmul_stages, 0, 16},
    {"matmul_slots", &Tuning::matmul_slots, 2, 16},
    {"int8_below_rate", &Tuning::int8_below_rate, 0, 1 << 20},
    {"int8_min_tokens", &Tuning::int8_min_tokens, 1, 1 << 20},
    {"lookahead_kb", &Tuning::lookahead_kb, 0, kAnyKb},
    {"chained_percent", &Tuning::chained_percent, 0, 100},
    {"chained_pass_tiles", &Tuning::chained_pass_tiles, 1, 8},
    {"ordered_warps_per_sm", &Tuning::ordered_warps_per_sm, 0, 64},
    {"matmul_tokens", &Tuning::matmul_tokens, 0, 256},
    {"matmul_warps", &Tuning::matmul_warps, 0, 16},
    {"matmul_splits", &Tuning::matmul_splits, 0, 16},
    {"expert_matvec_tokens", &Tuning::expert_matvec_tokens, 0, 64},
    {"expert_warps", &Tuning::expert_warps, 1, 12},
    {"expert_ring_kb", &Tuning::expert_ring_kb, 1, 256},
    {"expert_early_slots", &Tuning::expert_early_slots, 0, 16},
    {"expert_yield", &Tuning::expert_yield, 0, 200},
    {"grouped_tokens", &Tuning::grouped_tokens, 0, 128},
    {"grouped_warps", &Tuning::grouped_warps, 0, 16},
    {"grouped_stages", &Tuning::grouped_stages, 2, 16},
    {"grouped_slots", &Tuning::grouped_slots, 2, 16},
    {"decode_warps", &Tuning::decode_warps, 1, 8},
    {"decode_chunks_per_split", &Tuning::decode_chunks_per_split, 1, 1024},
    {"decode_blocks_per_sm", &Tuning::decode_blocks_per_sm, 1, 4},
    {"decode_rows", &Tuning::decode_rows, 1, 128},
    {"decode_min_queries", &Tuning::decode_min_queries, 1, 16},
    {"decode_blend_kb", &Tuning::decode_blend_kb, 0, kAnyKb},
    {"decode_early_kb", &Tuning::decode_early_kb, 0, kAnyKb},
    {"ordered_chunks_per_split", &Tuning::ordered_chunks_per_split, 1, 1024},
    {"store_run", &Tuning::store_run, 1, 64},

    {"prefill_warps", &Tuning::prefill_warps, 4, 12},
    {"delta_recurrent_rows", &Tuning::delta_recurrent_rows, 1, 1 << 20},
    {"stream_rows", &Tuning::stream_rows, 0, 1 << 20},
    {"prefill_stages", &Tuning::prefill_stages, 1, 8},
};

void apply_setting(std::string_view setting, Tuning& tuning) {
  const size_t equals = setting.find('=');
  const std::string_view name = setting.substr(0, equals);
  const std::string_view text = equals == std::string_view::npos ? "" : setting.substr(equals + 1);
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const auto checked = [&, whole = error == std::errc() && end == text.data() + text.size()](int least, int most) {
    if (!whole || value < least || value > most) {
      throw UsageError("the CUDA setting {} takes a number from {} to {}, not '{}'", name, least, most, text);
    }
    return value;
  };
  for (const Number& number : kNumbers) {
    if (number.name != name) continue;
    tuning.*number.field = checked(number.least, number.most);
    return;
  }
  for (const Switch& toggle : kSwitches) {
    if (toggle.lever.name != name) continue;
    tuning.*toggle.field = checked(0, 1) != 0;
    return;
  }
  throw UsageError("there is no CUDA setting named '{}'", name);
}

}  // namespace

std::vector<Lever> all_levers() {
  std::vector<Lever> levers;
  for (const Switch& toggle : kSwitches) levers.push_back(toggle.lever);
  return levers;
}

Tuning disable_levers(const LeverSet& disabled, Tuning tuning) {
  for (const Switch& toggle : kSwitches) {
    if (disabled.contains(toggle.lever.name)) tuning.*toggle.field = false;
  }
  return tuning;
}

Tuning apply_settings(std::string_view settings, Tuning tuning) {
  while (!settings.empty()) {
    const size_t comma = std::min(settings.find(','), settings.size());
    apply_setting(settings.substr(0, comma), tuning);
    settings.remove_prefix(std::min(comma + 1, settings.size()));
  }
  return tuning;
}

}  // namespace ridge::backends::cuda
