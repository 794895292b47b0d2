// mma, and the decoding that all tensor-core instructions share.
#include <charconv>

#include "vgpu/execute/decode/decoder.h"
#include "vgpu/execute/instructions/opcodes.h"
#include "vgpu/execute/instructions/tiles.h"
#include "vgpu/execute/warp.h"

namespace ridge::vgpu {
namespace {

void decode_mma(Decoder& decoder) {
  if (decoder.choose({"sp", "sp::ordered_metadata"}) >= 0) decoder.unsupported();
  const Shape shape = take_shape(decoder);
  if (decoder.choose({"row", "col"}) != 0 || !decoder.accept("col")) decoder.unsupported();
  Form& form = decoder.form();
  form.saturate = decoder.accept("satfinite");
  form.type = take_accumulator_type(decoder);
  const Type a = take_input_type(decoder);
  const Type b = take_input_type(decoder);
  form.from = take_accumulator_type(decoder);
  if (a == Type::kF64) decoder.accept("rn");
  if (shape.m > 16 || shape.n != 8) decoder.unsupported();
  set_matrix_form(decoder, shape, a, b);
  take_fragments(decoder);
}

constexpr auto kMmaOpcodes = std::to_array<Opcode>({{"mma", decode_mma}});

}  // namespace

Shape take_shape(Decoder& decoder) {
  decoder.require({"sync"});
  decoder.require({"aligned"});
  std::string_view text = decoder.accept_prefix("m");
  Shape shape;
  for (const auto& [letter, size] : {std::pair{'m', &shape.m}, {'n', &shape.n}, {'k', &shape.k}}) {
    if (!text.starts_with(letter)) decoder.unsupported();
    text.remove_prefix(std::from_chars(text.data() + 1, text.data() + text.size(), *size).ptr - text.data());
    if (*size <= 0 || *size > 256) decoder.unsupported();
  }
  if (!text.empty() || shape.m % 8 != 0 || shape.n % 8 != 0) decoder.unsupported();
  return shape;
}

Type take_input_type(Decoder& decoder) {
  return decoder.type({Type::kF16, Type::kBf16, Type::kTf32, Type::kF64, Type::kS8, Type::kU8, Type::kS4, Type::kU4,
                       Type::kE4m3, Type::kE5m2});
}

Type take_accumulator_type(Decoder& decoder) { return decoder.type({Type::kF16, Type::kF32, Type::kF64, Type::kS32}); }

void set_matrix_form(Decoder& decoder, Shape shape, Type a, Type b) {
  const bool is_double = a == Type::kF64;
  const int per_tile = is_double ? 4 : static_cast<int>(128 / ptx::bits_of(a));
  const int k_tiles = shape.k / per_tile;
  if (shape.k % per_tile != 0 || k_tiles > (is_double ? 4 : 2) || ptx::bits_of(a) != ptx::bits_of(b))
    decoder.unsupported();
  for (const Type type : {b, decoder.form().type, decoder.form().from}) {
    if (ptx::is_integer(type) != ptx::is_integer(a) || (type == Type::kF64) != is_double) decoder.unsupported();
  }
  decoder.instruction().matrix = {.a = a,
                                  .b = b,
                                  .m_tiles = static_cast<uint8_t>(shape.m / 8),
                                  .n_tiles = static_cast<uint8_t>(shape.n / 8),
                                  .k_tiles = static_cast<uint8_t>(k_tiles),
                                  .a_registers = static_cast<uint8_t>(shape.m / 8 * k_tiles),
                                  .b_registers = static_cast<uint8_t>(shape.n / 8 * k_tiles)};
}

void take_fragments(Decoder& decoder) {
  const MatrixForm& matrix = decoder.instruction().matrix;
  const Form& form = decoder.form();
  const Type word = matrix.a == Type::kF64 ? Type::kF64 : Type::kB32;
  decoder.use(multiply_registers, Pipe::kTensor);
  decoder.write_vector(word, accumulator_registers(matrix.m_tiles * matrix.n_tiles, form.type));
  decoder.read_vector(word, matrix.a_registers);
  decoder.read_vector(word, matrix.b_registers);
  decoder.read_vector(word, accumulator_registers(matrix.m_tiles * matrix.n_tiles, form.from));
}

bool gather_whole_warp(Warp& warp, const Instruction& instruction, Mask lanes) {
  if (warp.live() != kAllLanes) {
    warp.report_fatal({FindingKind::kDivergentBarrier, &instruction, first_lane(lanes)},
                      "{} needs all 32 threads of the warp, but it has only {}", instruction.opcode,
                      std::popcount(warp.live()));
  }
  return warp.gather(instruction, lanes) != 0;
}

Opcodes mma_opcodes() { return kMmaOpcodes; }

}  // namespace ridge::vgpu
