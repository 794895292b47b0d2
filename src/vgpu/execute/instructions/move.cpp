// Moves, and conversions between address spaces.
#include "vgpu/execute/block.h"
#include "vgpu/execute/instructions/elementwise.h"

namespace ridge::vgpu {
namespace {

void move(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Row* from = warp.read(instruction.operands[1]);
  Row* to = warp.write(instruction.operands[0]);
  if (to == from) return;
  for (int row = 0; row < instruction.operands[0].rows; ++row) assign(to[row], from[row], lanes);
}

void move_predicate(Warp& warp, const Instruction& instruction, Mask lanes) {
  warp.set_predicate(instruction.operands[0], warp.predicate(instruction.operands[1]), lanes);
}

// For pack and unpack, the immediate is the bits in each part.
void pack(Warp& warp, const Instruction& instruction, Mask lanes) {
  const auto bits = static_cast<uint32_t>(instruction.immediate);
  const uint32_t mask = bits < 32 ? (1U << bits) - 1 : ~0U;
  const uint32_t rows = instruction.operands[0].rows;
  std::array<Row, 4> result;
  for (uint32_t row = 0; row < rows; ++row) assign(result[row], broadcast(0));
  for (uint32_t part = 0; part < instruction.form.count; ++part) {
    const Row* from = warp.read(instruction.operands[1 + part]);
    for (uint32_t bit = part * bits; bit < (part + 1) * bits; bit += 32, ++from) {
      Row& row = result[bit / 32];
      assign(row, row_of([&](int lane) { return row[lane] | ((*from)[lane] & mask) << bit % 32; }));
    }
  }
  for (uint32_t row = 0; row < rows; ++row) assign(warp.write(instruction.operands[0])[row], result[row], lanes);
}

void unpack(Warp& warp, const Instruction& instruction, Mask lanes) {
  const auto bits = static_cast<uint32_t>(instruction.immediate);
  const Row* from = warp.read(instruction.operands[instruction.form.count]);
  for (uint32_t part = 0; part < instruction.form.count; ++part) {
    Row* to = warp.write(instruction.operands[part]);
    for (uint32_t bit = part * bits; bit < (part + 1) * bits; bit += 32, ++to) {
      assign(*to, row_of([&](int lane) { return from[bit / 32][lane] >> bit % 32; }), lanes);
    }
  }
}

Type part_type(Decoder& decoder, Type whole) {
  const uint32_t count = decoder.peek().count;
  const uint32_t bits = count == 1 || count == 2 || count == 4 ? ptx::bits_of(whole) / count : 0;
  if (bits < 8 || bits > 64) decoder.fail(fmt::format("a .{} cannot have {} parts", ptx::type_name(whole), count));
  decoder.form().count = count;
  decoder.instruction().immediate = bits;
  return bits == 64 ? Type::kB64 : Type::kB32;
}

void decode_mov(Decoder& decoder) {
  const Type type = decoder.type();
  decoder.use(type == Type::kPred ? move_predicate : fastest<move>(), Pipe::kInteger);
  Instruction& instruction = decoder.instruction();
  instruction.flow = Flow::kMove;
  if (decoder.peek().kind == ptx::Operand::Kind::kVector) {
    instruction.run = fastest<unpack>();
    decoder.write_vector(part_type(decoder, type), 0);
    return decoder.read(type);
  }
  decoder.write(type);
  const ptx::Operand& source = decoder.peek();
  if (source.kind == ptx::Operand::Kind::kVector) {
    instruction.run = fastest<pack>();
    decoder.read_vector(part_type(decoder, type), 0);
  } else if (source.kind == ptx::Operand::Kind::kSpecial && is_special_register(source.name)) {
    const Instruction read = read_special_register(decoder, decoder.take().name);
    instruction.run = read.run;
    instruction.immediate = read.immediate;
  } else {
    decoder.read(type);
  }
}

// The immediate is the high word of the result.
void change_window(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Row low = *warp.read(instruction.operands[1]);
  Row* result = warp.write(instruction.operands[0]);
  assign(result[0], low, lanes);
  if (instruction.operands[0].rows > 1)
    assign(result[1], broadcast(static_cast<uint32_t>(instruction.immediate)), lanes);
}

// Global, constant and parameter addresses are generic addresses already.
void decode_cvta(Decoder& decoder) {
  const bool from_generic = decoder.accept("to");
  const Space space = decoder.space();
  const Type type = decoder.type({Type::kU32, Type::kU64});
  if (space == Space::kGeneric) decoder.unsupported();
  const bool is_offset = space == Space::kShared || space == Space::kLocal;
  decoder.use(is_offset ? change_window : fastest<move>(), Pipe::kInteger);
  decoder.instruction().flow = Flow::kCompute;
  decoder.instruction().immediate = from_generic ? 0 : space == Space::kShared ? kSharedWindow : kLocalWindow;
  decoder.write(type);
  decoder.read(type);
}

void decode_isspacep(Decoder& decoder) {
  const Space space = decoder.space();
  if (space == Space::kGeneric) decoder.unsupported();
  decoder.form().mode = static_cast<uint8_t>(space);
  elementwise(decoder, each_lane([](uint64_t address, Form f) {
                const Space actual = address >> 32 == kSharedWindow      ? Space::kShared
                                     : address >> 32 == kLocalWindow     ? Space::kLocal
                                     : address >> 32 == kParameterWindow ? Space::kParameter
                                                                         : Space::kGlobal;
                return actual == static_cast<Space>(f.mode);
              }));
}

void decode_mapa(Decoder& decoder) {
  decoder.accept("shared::cluster");
  elementwise(decoder, for_word_type(decoder, decoder.type({Type::kU32, Type::kU64}), []<class T>(T) {
                return each_lane([](T address, uint32_t rank) {
                  return (address & ~T{~kSharedOffsetMask}) | (std::min(rank, 254U) + 1) << kRankShift;
                });
              }));
}

void rank_of_address(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (const int lane : EachLane(lanes)) {
    const uint32_t tag = (*warp.read(instruction.operands[1]))[lane] >> kRankShift;
    warp.set_value(instruction.operands[0], lane, tag == 0 ? warp.block().rank : tag - 1);
  }
}

void decode_getctarank(Decoder& decoder) {
  decoder.accept("shared::cluster");
  decoder.use(rank_of_address, Pipe::kInteger);
  decoder.write(Type::kU32);
  decoder.read(decoder.type({Type::kU32, Type::kU64}));
}

constexpr auto kMoveOpcodes = std::to_array<Opcode>({{"mov", decode_mov},
                                                     {"cvta", decode_cvta},
                                                     {"isspacep", decode_isspacep},
                                                     {"mapa", decode_mapa},
                                                     {"getctarank", decode_getctarank}});

}  // namespace

Opcodes move_opcodes() { return kMoveOpcodes; }

}  // namespace ridge::vgpu
