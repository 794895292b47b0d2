// wgmma. Each of the four warps computes its own 16 rows at once; the accumulators are then in doubt, and the shared
// memory in use, until the group is waited for. The operands are D, D again as a source, A, B and whether to add D.
#include <cstring>

#include "vgpu/execute/checks/races.h"
#include "vgpu/execute/decode/decoder.h"
#include "vgpu/execute/instructions/async_groups.h"
#include "vgpu/execute/instructions/opcodes.h"
#include "vgpu/execute/instructions/tiles.h"

namespace ridge::vgpu {
namespace {

constexpr uint32_t kLineBytes = 16;
constexpr uint32_t kWarpsInGroup = 4;

// Says where a matrix's tiles are in shared memory.
class Descriptor {
 public:
  Descriptor(uint64_t bits, bool transposed)
      : start_(field(bits, 0)),
        leading_(field(bits, 16)),
        stride_(field(bits, 32)),
        base_offset_(bits >> 49 & 7),
        width_(bits >> 62 == 0 ? kLineBytes : 256 >> (bits >> 62)),
        transposed_(transposed) {}

  // Of one 16-byte line of a tile. `tile` counts along m or n, and `k` along k. Transposed, a line runs along m or n.
  uint32_t address(uint32_t tile, uint32_t k, uint32_t line) const {
    const uint32_t across = width_ / kLineBytes;
    uint32_t address = start_ + line * width_;
    if (across == 1) return address + tile * stride_ + k * leading_;
    address += transposed_ ? tile % across * kLineBytes + tile / across * leading_ + k * stride_
                           : tile * stride_ + k * kLineBytes;
    return address ^ (((address >> 7) - base_offset_) & (across - 1)) << 4;
  }

 private:
  static uint32_t field(uint64_t bits, int shift) { return (bits >> shift & 0x3fff) << 4; }

  uint32_t start_;
  uint32_t leading_;
  uint32_t stride_;
  uint32_t base_offset_;
  uint32_t width_;  // of the swizzle, in bytes; 16 without one
  bool transposed_;
};

// Loads tiles[i] from the tile at place(i), a pair of its numbers along m or n and along k.
template <class Place>
void load_tiles(Warp& warp, const Instruction& instruction, const Operand& operand, bool transpose,
                std::span<Row> tiles, Place place) {
  const Descriptor descriptor(warp.value(operand, 0), transpose);
  for (uint32_t first = 0; first < tiles.size(); first += 4) {
    const uint32_t count = std::min<uint32_t>(4, tiles.size() - first);
    Request request(Space::kShared, Use::kLoad, kLineBytes, kAllLanes >> (kLanes - 8 * count));
    request.counted = false;
    request.high = {};
    for (uint32_t i = 0; i < 4; ++i) {
      const auto [tile, k] = place(first + i);
      for (uint32_t line = 0; line < 8; ++line) request.low[8 * i + line] = descriptor.address(tile, k, line);
    }
    std::fill_n(&tiles[first], count, Row{});
    for (Span span; next_span(warp, instruction, request, span);) {
      for (const int lane : EachLane(span.lanes))
        std::memcpy(&tiles[first + lane / 8][lane % 8 * 4], span.at(lane), kLineBytes);
      if (warp.races() != nullptr) add_to_group(warp.matrix_reads, instruction, request, span);
    }
  }
  if (transpose) std::ranges::transform(tiles, tiles.begin(), transposed);
}

void multiply_async(Warp& warp, const Instruction& instruction, Mask lanes) {
  if (!gather_whole_warp(warp, instruction, lanes)) return;
  if (warp.index() / kWarpsInGroup >= warp.launch().thread_indices.size() / kWarpsInGroup) {
    warp.report_fatal({FindingKind::kDivergentBarrier, &instruction}, "wgmma needs a whole group of four warps");
  }
  const MatrixForm form = instruction.matrix;
  const size_t count = instruction.form.count;
  const Operand* a = instruction.operands + 2 * count;
  const Operand* b = a + std::max<int>(form.a_registers, 1);
  std::array<Row, 4> a_tiles;
  std::array<Row, kMaxBTiles> b_tiles;
  for (int i = 0; i < form.a_registers; ++i) a_tiles[i] = *warp.read(a[i]);
  if (form.a_registers == 0) {
    load_tiles(warp, instruction, *a, form.transpose_a, a_tiles,
               [&](uint32_t i) { return std::pair(warp.index() % kWarpsInGroup * 2 + i % 2, i / 2); });
  }
  load_tiles(warp, instruction, *b, form.transpose_b, std::span(b_tiles).first(form.b_registers),
             [](uint32_t i) { return std::pair(i / 2, i % 2); });
  multiply_tiles(
      warp, instruction,
      {a_tiles.data(), b_tiles.data(), instruction.operands + count, instruction.operands, warp.predicate(b[1])});
  warp.doubts.add_in_flight(warp, instruction, {instruction.operands, count});
}

void fence(Warp& warp, const Instruction& instruction, Mask lanes) { gather_whole_warp(warp, instruction, lanes); }

void commit(Warp& warp, const Instruction& instruction, Mask lanes) {
  if (!gather_whole_warp(warp, instruction, lanes)) return;
  warp.doubts.commit_matrix_group();
  commit_group(warp.matrix_reads, lanes);
}

void wait(Warp& warp, const Instruction& instruction, Mask lanes) {
  if (!gather_whole_warp(warp, instruction, lanes)) return;
  const auto still_pending = static_cast<uint32_t>(instruction.immediate);
  warp.doubts.wait_matrix_groups(still_pending);
  wait_for_groups(warp, warp.matrix_reads, lanes, still_pending);
  if (RaceDetector* races = warp.races()) races->ordering().converge(warp, lanes);
}

bool take_sign(Decoder& decoder) {
  const int64_t scale = decoder.take_integer(-1, 1);
  if (scale == 0) decoder.fail("the scale of A and B must be 1 or -1");
  return scale < 0;
}

void decode_product(Decoder& decoder) {
  if (decoder.accept("sp")) decoder.unsupported();
  const Shape shape = take_shape(decoder);
  Form& form = decoder.form();
  form.saturate = decoder.accept("satfinite");
  form.type = form.from = take_accumulator_type(decoder);
  const Type a = take_input_type(decoder);
  set_matrix_form(decoder, {16, shape.n, shape.k}, a, take_input_type(decoder));
  MatrixForm& matrix = decoder.instruction().matrix;
  if (shape.m != 64 || matrix.k_tiles != 2 || ptx::bits_of(a) < 8 || a == Type::kF64) decoder.unsupported();
  decoder.use(multiply_async, Pipe::kTensor);
  decoder.instruction().flow = Flow::kAsyncMatrix;

  form.count = accumulator_registers(matrix.m_tiles * matrix.n_tiles, form.type);
  const std::span<const ptx::Operand> accumulators = decoder.take_vector(form.count);
  for (const ptx::Operand& item : accumulators) decoder.add(decoder.result_of(item, Type::kB32));
  for (const ptx::Operand& item : accumulators) decoder.add(decoder.source_of(item, Type::kB32));
  if (decoder.peek().kind != ptx::Operand::Kind::kVector) matrix.a_registers = 0;
  matrix.a_registers == 0 ? decoder.read(Type::kB64) : decoder.read_vector(Type::kB32, matrix.a_registers);
  decoder.read(Type::kB64);
  decoder.read(Type::kPred);
  if (ptx::is_integer(a)) return;
  matrix.negate = take_sign(decoder);
  matrix.negate ^= take_sign(decoder);
  if (!ptx::is_half(a)) return;
  matrix.transpose_a = matrix.a_registers == 0 && decoder.take_integer(0, 1) == 1;
  matrix.transpose_b = decoder.take_integer(0, 1) == 1;
}

void decode_wgmma(Decoder& decoder) {
  constexpr std::array kHandlers = {fence, commit, wait};
  const int verb = decoder.require({"fence", "commit_group", "wait_group", "mma_async"});
  if (verb == std::ssize(kHandlers)) return decode_product(decoder);
  decoder.require({"sync"});
  decoder.require({"aligned"});
  decoder.use(kHandlers[verb], Pipe::kSync);
  if (kHandlers[verb] == wait) decoder.instruction().immediate = decoder.take_integer(0, INT32_MAX);
}

constexpr auto kWgmmaOpcodes = std::to_array<Opcode>({{"wgmma", decode_wgmma}});

}  // namespace

Opcodes wgmma_opcodes() { return kWgmmaOpcodes; }

}  // namespace ridge::vgpu
