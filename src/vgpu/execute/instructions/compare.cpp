// Comparisons and selections.
#include "vgpu/execute/instructions/compare.h"

#include "vgpu/execute/instructions/elementwise.h"

namespace ridge::vgpu {
namespace {

// Form::count says which half of each word is compared.
template <class Half>
Operation half_comparison() {
  return each_lane([](uint32_t a, uint32_t b, Form f) {
    const auto value = [&](uint32_t word) { return Half::widen(flushed_half<Half>(word >> 16 * f.count, f.flush)); };
    return holds(value(a), value(b), f.mode);
  });
}

Operation comparison(Decoder& decoder, Type type) {
  decoder.form().mode = take_comparison(decoder, ptx::is_float(type));
  decoder.form().flush = ptx::is_float(type) && decoder.accept("ftz");
  decoder.form().count = 0;
  switch (ptx::is_half(type) ? ptx::element_of(type) : type) {
    case Type::kF16:
      return half_comparison<F16>();
    case Type::kBf16:
      return half_comparison<Bf16>();
    case Type::kF32:
      return vectorised([](float a, float b, Form f) { return holds(flushed(a, f), flushed(b, f), f.mode); });
    case Type::kF64:
      return vectorised([](double a, double b, Form f) { return holds(a, b, f.mode); });
    default:
      return for_integer_type(decoder, type, []<class T>(T) {
        return vectorised([](T a, T b, Form f) { return holds<std::common_type_t<T, int>>(a, b, f.mode); });
      });
  }
}

enum Combination : uint8_t { kAnd, kOr, kXor };

// The general forms of setp and set: hidden comparisons give two predicates, and each is combined with a third. The
// second is that of the upper halves of a packed type, and otherwise the opposite of the first.
void add_compared_sources(Decoder& decoder, const Operation& compare, Type type, int combination) {
  const Operand a = decoder.source_of(decoder.take(), type);
  const Operand b = decoder.source_of(decoder.take(), type);
  Instruction hidden{.form = decoder.form()};
  compare.install(hidden);
  Operand result = decoder.compute(hidden, Type::kPred, {a, b});
  decoder.add(result);
  hidden.form.count = 1;
  result.negated = true;
  decoder.add(ptx::element_of(type) != type ? decoder.compute(hidden, Type::kPred, {a, b}) : result);
  decoder.add(combination >= 0 ? decoder.source_of(decoder.take(), Type::kPred)
                               : Operand{.row = kTrueRow, .predicate = true});
  decoder.form().mode = std::max(combination, 0);
  decoder.instruction().flow = Flow::kCompute;
}

Mask combined(const Warp& warp, const Instruction& instruction, int which) {
  const Operand* sources = instruction.operands + instruction.operand_count - 3;
  const Mask a = warp.predicate(sources[which]);
  const Mask b = warp.predicate(sources[2]);
  return instruction.form.mode == kAnd ? a & b : instruction.form.mode == kOr ? a | b : a ^ b;
}

void set_predicates(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Mask second = combined(warp, instruction, 1);
  warp.set_predicate(instruction.operands[0], combined(warp, instruction, 0), lanes);
  warp.set_predicate(instruction.operands[1], second, lanes);
}

// The immediate holds the bits that the first predicate sets, and above them those that the second sets.
void set_bits(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Mask first = combined(warp, instruction, 0);
  const Mask second = combined(warp, instruction, 1);
  Row result;
  for (int lane = 0; lane < kLanes; ++lane) {
    result[lane] = (lane_selector(first, lane) & static_cast<uint32_t>(instruction.immediate)) |
                   (lane_selector(second, lane) & static_cast<uint32_t>(instruction.immediate >> 32));
  }
  assign(*warp.write(instruction.operands[0]), result, lanes);
}

void decode_setp(Decoder& decoder) {
  const Type type = decoder.type();
  const Operation compare = comparison(decoder, type);
  const int combination = decoder.choose({"and", "or", "xor"});
  if (combination < 0 && decoder.peek().kind != ptx::Operand::Kind::kPair) return elementwise(decoder, compare);
  decoder.use(set_predicates, Pipe::kInteger);
  decoder.write_pair(Type::kPred);
  add_compared_sources(decoder, compare, type, combination);
}

void decode_set(Decoder& decoder) {
  const Type result = decoder.type({Type::kU16, Type::kS16, Type::kU32, Type::kS32, Type::kF32, Type::kF16, Type::kBf16,
                                    Type::kF16x2, Type::kBf16x2});
  const Type type = decoder.type();
  const Operation compare = comparison(decoder, type);
  const uint64_t truth =
      ptx::is_float(result) ? encode_float(1.0, ptx::element_of(result), Rounding::kNearest) : UINT32_MAX;
  const bool packed = ptx::element_of(type) != type;
  decoder.use(set_bits, Pipe::kInteger);
  decoder.instruction().immediate = static_cast<int64_t>(packed ? (truth & 0xffff) | truth << 48 : truth);
  decoder.write(result);
  add_compared_sources(decoder, compare, type, decoder.choose({"and", "or", "xor"}));
}

void select(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Operand* operands = instruction.operands;
  const Mask first = warp.predicate(operands[3]);
  for (int row = 0; row < operands[0].rows; ++row) {
    Row result;
    assign(result, warp.read(operands[2])[row]);
    assign(result, warp.read(operands[1])[row], first);
    assign(warp.write(operands[0])[row], result, lanes);
  }
}

// selp, and slct, whose condition is that a number is not negative.
void decode_select(Decoder& decoder) {
  const Type type = decoder.type();
  if (ptx::bits_of(type) < 16 || ptx::bits_of(type) > 64) decoder.unsupported();
  decoder.use(fastest<select>(), Pipe::kInteger);
  decoder.instruction().flow = Flow::kSelect;
  decoder.write(type);
  decoder.read(type);
  decoder.read(type);
  if (decoder.name() == "selp") return decoder.read(Type::kPred);
  const Type tested = decoder.type({Type::kS32, Type::kF32});
  Instruction hidden{.form = {.flush = decoder.accept("ftz")}};
  (tested == Type::kF32 ? each_lane([](float c, Form f) { return flushed(c, f) >= 0; }) : each_lane([](int32_t c) {
    return c >= 0;
  })).install(hidden);
  decoder.add(decoder.compute(hidden, Type::kPred, {decoder.source_of(decoder.take(), tested)}));
}

constexpr auto kCompareOpcodes = std::to_array<Opcode>(
    {{"setp", decode_setp}, {"set", decode_set}, {"selp", decode_select}, {"slct", decode_select}});

}  // namespace

uint8_t take_comparison(Decoder& decoder, bool of_floats) {
  // Each is at the index of its outcomes, less one.
  int index = decoder.choose({"lt", "eq", "le", "gt", "ne", "ge"});
  if (index >= 0) return index + 1;
  if (of_floats) return kUnordered - 1 + decoder.require({"num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  constexpr std::array<uint8_t, 4> kUnsigned = {kLess, kLess | kEqual, kGreater, kGreater | kEqual};
  return kUnsigned[decoder.require({"lo", "ls", "hi", "hs"})];
}

uint8_t take_extreme_flags(Decoder& decoder) {
  const bool xor_sign = decoder.accept("xorsign") && decoder.require({"abs"}) == 0;
  return (decoder.accept("NaN") ? kPropagateNan : 0) | (xor_sign ? kXorSign : 0);
}

Opcodes compare_opcodes() { return kCompareOpcodes; }

}  // namespace ridge::vgpu
