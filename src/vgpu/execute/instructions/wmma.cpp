// wmma. Its fragments are the tiles of mma, as on the cards; an f16 fragment of A or B repeats them to fill 8
// registers.
#include <cstring>

#include "vgpu/execute/checks/races.h"
#include "vgpu/execute/decode/decoder.h"
#include "vgpu/execute/instructions/opcodes.h"
#include "vgpu/execute/instructions/tiles.h"

namespace ridge::vgpu {
namespace {

constexpr int kF16Registers = 8;

// In Form::mode. Form::count is the number of registers.
enum Fragment : uint8_t { kA, kB, kC };

// Where a fragment's elements are, in lines that run along k for A and B, and along n for C.
class FragmentLayout {
 public:
  explicit FragmentLayout(const Instruction& instruction)
      : matrix_(instruction.matrix), which_(instruction.form.mode), bits_(ptx::bits_of(instruction.form.type)) {}

  uint32_t bits() const { return bits_; }
  uint32_t per_register() const { return std::max(32 / bits_, 1U); }
  // In each lane, within one tile.
  uint32_t per_tile() const { return which_ == kC ? 2 : per_register(); }
  uint32_t registers_per_tile() const { return per_tile() / per_register(); }
  uint32_t tiles() const {
    return (which_ == kB ? matrix_.n_tiles : matrix_.m_tiles) * (which_ == kC ? matrix_.n_tiles : matrix_.k_tiles);
  }
  uint32_t line(uint32_t tile, int lane) const {
    return (which_ == kB ? tile / matrix_.k_tiles : tile % matrix_.m_tiles) * 8 + lane / 4;
  }
  uint32_t position(uint32_t tile, int lane) const {
    return ((which_ == kB ? tile % matrix_.k_tiles : tile / matrix_.m_tiles) * 4 + lane % 4) * per_tile();
  }

 private:
  MatrixForm matrix_;
  uint8_t which_;
  uint32_t bits_;
};

// A lane's part of a tile, in the order of its elements.
using Piece = std::array<std::byte, 16>;
using Pieces = std::array<Piece, kLanes>;

// MatrixForm::transpose_a says that memory holds the lines side by side, not one after another.
void move_tile(Warp& warp, const Instruction& instruction, Use use, const Operand& base, uint32_t tile,
               Pieces& pieces) {
  const FragmentLayout layout(instruction);
  const bool across = instruction.matrix.transpose_a;
  const Row& strides = *warp.read(instruction.operands[instruction.operand_count - 1]);
  const uint32_t bytes = (across ? 1 : layout.per_tile()) * layout.bits() / 8;
  for (uint32_t element = 0; element < (across ? layout.per_tile() : 1); ++element) {
    Request request(instruction.space, use, bytes, kAllLanes);
    for (int lane = 0; lane < kLanes; ++lane) {
      const uint64_t line = layout.line(tile, lane);
      const uint64_t position = layout.position(tile, lane) + element;
      const uint64_t index = across ? position * strides[lane] + line : line * strides[lane] + position;
      request.set_address(lane, warp.value(base, lane) + instruction.immediate + index * layout.bits() / 8);
    }
    for (Span span; next_span(warp, instruction, request, span);) {
      for (const int lane : EachLane(span.lanes)) {
        std::byte* piece = pieces[lane].data() + element * bytes;
        use == Use::kLoad ? std::memcpy(piece, span.at(lane), bytes) : std::memcpy(span.at(lane), piece, bytes);
      }
    }
  }
}

// The card reads a tile of 16-bit elements that lies across in whole words too, and then transposes it.
void load_and_transpose(Warp& warp, const Instruction& instruction, const Operand& base, uint32_t tile,
                        Pieces& pieces) {
  const FragmentLayout layout(instruction);
  const Row& strides = *warp.read(instruction.operands[instruction.operand_count - 1]);
  Request request(instruction.space, Use::kLoad, 4, kAllLanes);
  for (int lane = 0; lane < kLanes; ++lane) {
    const uint64_t position = layout.position(tile, 0) + lane / 4;
    const uint64_t index = position * strides[lane] + layout.line(tile, 0) + lane % 4 * 2;
    request.set_address(lane, warp.value(base, lane) + instruction.immediate + 2 * index);
  }
  for (Span span; next_span(warp, instruction, request, span);) {
    for (const int lane : EachLane(span.lanes)) {
      for (int half = 0; half < 2; ++half) {
        std::memcpy(&pieces[(lane % 4 * 2 + half) * 4 + lane / 8][lane / 4 % 2 * 2], span.at(lane) + 2 * half, 2);
      }
    }
  }
}

template <Use kUse>
void move_fragment(Warp& warp, const Instruction& instruction, Mask lanes) {
  if (!gather_whole_warp(warp, instruction, lanes)) return;
  const FragmentLayout layout(instruction);
  const uint32_t count = instruction.form.count;
  const Operand* registers = instruction.operands + (kUse == Use::kLoad ? 0 : 1);
  const Operand& base = instruction.operands[kUse == Use::kLoad ? count : 0];
  const uint32_t bytes = std::max(layout.bits() / 8, 4U);
  std::array<Pieces, kMaxATiles> tiles{};
  const auto piece = [&](uint32_t index, int lane) {
    return tiles[index / layout.registers_per_tile() % layout.tiles()][lane].data() +
           index % layout.registers_per_tile() * bytes;
  };
  for (uint32_t i = 0; kUse == Use::kStore && i < count; ++i) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const uint64_t value = warp.value(registers[i], lane);
      std::memcpy(piece(i, lane), &value, bytes);
    }
  }
  for (uint32_t tile = 0; tile < layout.tiles(); ++tile) {
    if (kUse == Use::kLoad && instruction.matrix.transpose_a && layout.bits() == 16) {
      load_and_transpose(warp, instruction, base, tile, tiles[tile]);
    } else {
      move_tile(warp, instruction, kUse, base, tile, tiles[tile]);
    }
  }
  for (uint32_t i = 0; kUse == Use::kLoad && i < count; ++i) {
    for (int lane = 0; lane < kLanes; ++lane) {
      uint64_t value = 0;
      std::memcpy(&value, piece(i, lane), bytes);
      warp.set_value(registers[i], lane, value);
    }
  }
  if (RaceDetector* races = warp.races()) races->ordering().converge(warp, lanes);
}

void decode_move(Decoder& decoder, Shape shape, bool loads) {
  Form& form = decoder.form();
  form.mode = loads ? decoder.require({"a", "b", "c"}) : kC + decoder.require({"d"});
  const Type type = form.mode == kC ? take_accumulator_type(decoder) : take_input_type(decoder);
  form.type = form.from = type == Type::kF64 ? type : ptx::is_integer(type) ? Type::kS32 : Type::kF32;
  MatrixForm& matrix = decoder.instruction().matrix;
  matrix = {.m_tiles = static_cast<uint8_t>(shape.m / 8), .n_tiles = static_cast<uint8_t>(shape.n / 8)};
  if (form.mode != kC) set_matrix_form(decoder, shape, type, type);
  form.type = type;
  const bool by_rows = decoder.require({"row", "col"}) == 0;
  matrix.transpose_a = by_rows == (form.mode == kB);
  if (matrix.transpose_a && ptx::bits_of(type) < 8) decoder.unsupported();

  const FragmentLayout layout(decoder.instruction());
  form.count = form.mode != kC && type == Type::kF16 ? kF16Registers : layout.tiles() * layout.registers_per_tile();
  const Type word = type == Type::kF64 ? type : Type::kB32;
  decoder.use(loads ? move_fragment<Use::kLoad> : move_fragment<Use::kStore>, Pipe::kMemory);
  if (loads) decoder.write_vector(word, form.count);
  decoder.address(decoder.space());
  if (!loads) decoder.read_vector(word, form.count);
  const int rows = form.mode == kB ? shape.k : shape.m;
  const int columns = form.mode == kA ? shape.k : shape.n;
  decoder.add(decoder.operands_left() > 0 ? decoder.source_of(decoder.take(), Type::kU32)
                                          : decoder.linker().constant(by_rows ? columns : rows));
}

void decode_product(Decoder& decoder, Shape shape) {
  decoder.require({"row", "col"});
  decoder.require({"row", "col"});
  decoder.accept("rn");
  Form& form = decoder.form();
  form.saturate = decoder.accept("satfinite");
  form.type = take_accumulator_type(decoder);
  // With f16 inputs, only the types of D and C are given.
  Type a = decoder.type();
  Type b = Type::kF16;
  if (a == Type::kF16 || a == Type::kF32) {
    form.from = std::exchange(a, Type::kF16);
  } else {
    b = take_input_type(decoder);
    form.from = take_accumulator_type(decoder);
    if (ptx::bits_of(a) != ptx::bits_of(b) || (a != b && ptx::is_float(a))) decoder.unsupported();
  }
  set_matrix_form(decoder, shape, a, b);
  MatrixForm& matrix = decoder.instruction().matrix;
  if (a == Type::kF16) matrix.a_registers = matrix.b_registers = kF16Registers;
  take_fragments(decoder);
}

void decode_wmma(Decoder& decoder) {
  const int verb = decoder.require({"load", "store", "mma"});
  const Shape shape = take_shape(decoder);
  const bool is_small = shape.m == 8 && shape.n == 8;
  if (shape.m * shape.n != 256 && !is_small) decoder.unsupported();
  if (decoder.last_type() == Type::kF64 && !is_small) decoder.unsupported();
  verb == 2 ? decode_product(decoder, shape) : decode_move(decoder, shape, verb == 0);
}

constexpr auto kWmmaOpcodes = std::to_array<Opcode>({{"wmma", decode_wmma}});

}  // namespace

Opcodes wmma_opcodes() { return kWmmaOpcodes; }

}  // namespace ridge::vgpu
