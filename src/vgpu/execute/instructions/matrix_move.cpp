// ldmatrix, stmatrix and movmatrix. Lane 8i + r gives the address of row r of matrix i. Form::mode is 1 for .trans.
#include <cstring>

#include "vgpu/execute/checks/races.h"
#include "vgpu/execute/decode/decoder.h"
#include "vgpu/execute/instructions/opcodes.h"
#include "vgpu/execute/instructions/tiles.h"

namespace ridge::vgpu {
namespace {

constexpr uint32_t kLineBytes = 16;

template <Use kUse>
void move_matrices(Warp& warp, const Instruction& instruction, Mask lanes) {
  if (!gather_whole_warp(warp, instruction, lanes)) return;
  const uint32_t count = instruction.form.count;
  const auto arranged = [&](const Row& tile) { return instruction.form.mode != 0 ? transposed(tile) : tile; };
  std::array<Row, 4> tiles{};
  for (uint32_t i = 0; kUse == Use::kStore && i < count; ++i)
    tiles[i] = arranged(*warp.read(instruction.operands[1 + i]));

  Request request(instruction.space, kUse, kLineBytes, kAllLanes >> (kLanes - 8 * count));
  request.by_matrix = true;
  request.set_addresses(warp, instruction.operands[kUse == Use::kLoad ? count : 0], instruction.immediate);
  for (Span span; next_span(warp, instruction, request, span);) {
    if (span.space != Space::kShared) {
      warp.report({FindingKind::kOutOfBounds, &instruction, first_lane(span.lanes)},
                  "the address is not in shared memory");
    }
    for (const int lane : EachLane(span.lanes)) {
      uint32_t* line = &tiles[lane / 8][lane % 8 * 4];
      kUse == Use::kLoad ? std::memcpy(line, span.at(lane), kLineBytes) : std::memcpy(span.at(lane), line, kLineBytes);
    }
  }
  for (uint32_t i = 0; kUse == Use::kLoad && i < count; ++i) *warp.write(instruction.operands[i]) = arranged(tiles[i]);
  if (RaceDetector* races = warp.races()) races->ordering().converge(warp, lanes);
}

void take_modifiers(Decoder& decoder) {
  decoder.require({"sync"});
  decoder.require({"aligned"});
  decoder.require({"m8n8"});
  decoder.type({Type::kB16});
  decoder.form().mode = decoder.accept("trans") ? 1 : 0;
}

void decode_ldmatrix(Decoder& decoder) {
  take_modifiers(decoder);
  decoder.use(move_matrices<Use::kLoad>, Pipe::kMemory);
  decoder.write_vector(Type::kB32, decoder.form().count = 1 << decoder.require({"x1", "x2", "x4"}));
  decoder.address(decoder.space());
}

void decode_stmatrix(Decoder& decoder) {
  take_modifiers(decoder);
  decoder.use(move_matrices<Use::kStore>, Pipe::kMemory);
  decoder.address(decoder.space());
  decoder.read_vector(Type::kB32, decoder.form().count = 1 << decoder.require({"x1", "x2", "x4"}));
}

void transpose(Warp& warp, const Instruction& instruction, Mask lanes) {
  if (gather_whole_warp(warp, instruction, lanes)) {
    *warp.write(instruction.operands[0]) = transposed(*warp.read(instruction.operands[1]));
  }
}

void decode_movmatrix(Decoder& decoder) {
  take_modifiers(decoder);
  if (decoder.form().mode == 0) decoder.unsupported();
  decoder.use(transpose, Pipe::kWarp);
  decoder.write(Type::kB32);
  decoder.read(Type::kB32);
}

constexpr auto kMatrixMoveOpcodes = std::to_array<Opcode>(
    {{"ldmatrix", decode_ldmatrix}, {"stmatrix", decode_stmatrix}, {"movmatrix", decode_movmatrix}});

}  // namespace

Row transposed(const Row& tile) {
  using Line = uint16_t __attribute__((vector_size(16)));
  std::array<Line, 8> lines;
  std::memcpy(lines.data(), tile.data(), sizeof(lines));
  // Each pass moves one bit of the row's number into the column's.
#pragma GCC unroll 3
  for (int pass = 0; pass < 3; ++pass) {
    const std::array<Line, 8> before = lines;
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      lines[2 * i] = __builtin_shufflevector(before[i], before[i + 4], 0, 8, 1, 9, 2, 10, 3, 11);
      lines[2 * i + 1] = __builtin_shufflevector(before[i], before[i + 4], 4, 12, 5, 13, 6, 14, 7, 15);
    }
  }
  return std::bit_cast<Row>(lines);
}

Opcodes matrix_move_opcodes() { return kMatrixMoveOpcodes; }

}  // namespace ridge::vgpu
