// Instructions that lanes of a warp execute together. The last operand of each is its member mask.
#include <algorithm>

#include "vgpu/execute/instructions/elementwise.h"

namespace ridge::vgpu {
namespace {

// Calls visit(lanes) for each set of the lanes that are ready and name the same members.
template <class Visit>
void for_each_team(Warp& warp, const Instruction& instruction, Mask lanes, Visit visit) {
  const Row& members = *warp.read(instruction.operands[instruction.operand_count - 1]);
  for (Mask rest = warp.gather(instruction, lanes); rest != 0;) {
    const Mask mask = members[first_lane(rest)];
    const Mask team = rest & lanes_where([&](int lane) { return members[lane] == mask; });
    rest &= ~team;
    visit(team);
  }
}

void finish(Decoder& decoder, Handler handler) {
  decoder.require({"sync"});
  decoder.use(handler, Pipe::kWarp);
  decoder.instruction().has_member_mask = true;
  decoder.read(Type::kB32);
}

enum Shuffle : uint8_t { kUp, kDown, kButterfly, kIndex };

template <Shuffle kMode>
void shuffle(Warp& warp, const Instruction& instruction, Mask lanes) {
  lanes = warp.gather(instruction, lanes);
  const Operand* operands = instruction.operands;
  const Row& selectors = *warp.read(operands[3]);
  const Row& bounds = *warp.read(operands[4]);
  Row sources;
  Row valid;
  for (int lane = 0; lane < kLanes; ++lane) {
    const auto selector = static_cast<int>(selectors[lane] % kLanes);
    const auto segment = static_cast<int>((bounds[lane] >> 8) % kLanes);
    const int bound = (lane & segment) | (static_cast<int>(bounds[lane] % kLanes) & ~segment);
    const int source = kMode == kUp          ? lane - selector
                       : kMode == kDown      ? lane + selector
                       : kMode == kButterfly ? lane ^ selector
                                             : (lane & segment) | (selector & ~segment);
    const bool inside = kMode == kUp ? source >= bound : source <= bound;
    valid[lane] = inside ? 1 : 0;
    sources[lane] = inside ? source : lane;
  }
  const Row& values = *warp.read(operands[2]);
  Row result;
#pragma GCC unroll 8
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = values[sources[lane]];
  assign(warp.shuffle_sources, sources);
  assign(*warp.write(operands[0]), result, lanes);
  if (operands[1].row != kSinkRow)
    warp.set_predicate(operands[1], lanes_where([&](int lane) { return valid[lane]; }), lanes);
}

void decode_shfl(Decoder& decoder) {
  const std::array handlers = {fastest<shuffle<kUp>>(), fastest<shuffle<kDown>>(), fastest<shuffle<kButterfly>>(),
                               fastest<shuffle<kIndex>>()};
  decoder.instruction().flow = Flow::kShuffle;
  decoder.write_pair(decoder.type({Type::kB32}));
  for (int i = 0; i < 3; ++i) decoder.read(Type::kB32);
  finish(decoder, handlers[decoder.require({"up", "down", "bfly", "idx"})]);
}

enum Vote : uint8_t { kAll, kAny, kUniform, kBallot };

void vote(Warp& warp, const Instruction& instruction, Mask lanes) {
  for_each_team(warp, instruction, lanes, [&](Mask team) {
    const Mask ayes = warp.predicate(instruction.operands[1]) & team;
    const uint8_t mode = instruction.form.mode;
    if (mode == kBallot) return assign(*warp.write(instruction.operands[0]), broadcast(ayes), team);
    const bool passed = mode == kAny ? ayes != 0 : ayes == team || (mode == kUniform && ayes == 0);
    warp.set_predicate(instruction.operands[0], passed ? kAllLanes : 0, team);
  });
}

void decode_vote(Decoder& decoder) {
  const int mode = decoder.form().mode = decoder.require({"all", "any", "uni", "ballot"});
  decoder.write(decoder.type({mode == kBallot ? Type::kB32 : Type::kPred}));
  decoder.read(Type::kPred);
  finish(decoder, vote);
}

void match(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint64_t bits = ~uint64_t{0} >> (64 - ptx::bits_of(instruction.form.type));
  const auto value = [&](int lane) { return warp.value(instruction.operands[2], lane) & bits; };
  for_each_team(warp, instruction, lanes, [&](Mask team) {
    Row equals{};
    for (const int lane : EachLane(team))
      equals[lane] = team & lanes_where([&](int other) { return value(other) == value(lane); });
    const bool all_equal = equals[first_lane(team)] == team;
    assign(*warp.write(instruction.operands[0]), instruction.form.mode == kAny || all_equal ? equals : Row{}, team);
    warp.set_predicate(instruction.operands[1], all_equal ? kAllLanes : 0, team);
  });
}

void decode_match(Decoder& decoder) {
  decoder.form().mode = decoder.require({"all", "any"});
  decoder.write_pair(Type::kB32);
  decoder.read(decoder.form().type = decoder.type({Type::kB32, Type::kB64}));
  finish(decoder, match);
}

void reduce(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint32_t sign = instruction.form.type == Type::kS32 ? 1U << 31 : 0;
  const Row& values = *warp.read(instruction.operands[1]);
  for_each_team(warp, instruction, lanes, [&](Mask team) {
    uint32_t total = values[first_lane(team)];
    for (const int lane : EachLane(team & (team - 1))) {
      const uint32_t value = values[lane];
      const bool less = (value ^ sign) < (total ^ sign);
      total = std::array{total + value, less ? value : total, less ? total : value,
                         total & value, total | value,        total ^ value}[instruction.form.mode];
    }
    assign(*warp.write(instruction.operands[0]), broadcast(total), team);
  });
}

void decode_redux(Decoder& decoder) {
  decoder.form().mode = decoder.require({"add", "min", "max", "and", "or", "xor"});
  decoder.write(decoder.form().type = decoder.type({Type::kU32, Type::kS32, Type::kB32}));
  decoder.read(Type::kB32);
  finish(decoder, reduce);
}

void elect(Warp& warp, const Instruction& instruction, Mask lanes) {
  for_each_team(warp, instruction, lanes, [&](Mask team) {
    assign(*warp.write(instruction.operands[0]), broadcast(first_lane(team)), team);
    warp.set_predicate(instruction.operands[1], kLaneBits[first_lane(team)], team);
  });
}

void decode_elect(Decoder& decoder) {
  decoder.write_pair(Type::kB32);
  finish(decoder, elect);
}

void active_mask(Warp& warp, const Instruction& instruction, Mask lanes) {
  assign(*warp.write(instruction.operands[0]), broadcast(lanes), lanes);
}

void decode_activemask(Decoder& decoder) {
  decoder.use(active_mask, Pipe::kWarp);
  decoder.write(decoder.type({Type::kB32}));
}

constexpr auto kCollectiveOpcodes = std::to_array<Opcode>({{"shfl", decode_shfl},
                                                           {"vote", decode_vote},
                                                           {"match", decode_match},
                                                           {"redux", decode_redux},
                                                           {"elect", decode_elect},
                                                           {"activemask", decode_activemask}});

}  // namespace

Opcodes collective_opcodes() { return kCollectiveOpcodes; }

}  // namespace ridge::vgpu
