// cvt. One general function defines every conversion, and the common ones have vectorised forms besides.
#include <algorithm>
#include <optional>

#include "vgpu/execute/instructions/elementwise.h"
#include "vgpu/execute/instructions/numbers.h"

namespace ridge::vgpu {
namespace {

__extension__ using Int128 = __int128;

// In Form::mode.
enum ConvertFlag : uint8_t { kIntegral = 1, kFinite = 2 };

Int128 integer_value(uint64_t bits, Type type) {
  const uint32_t spare = 64 - ptx::bits_of(type);
  return ptx::is_signed(type) ? Int128{static_cast<int64_t>(bits << spare) >> spare} : Int128{bits << spare >> spare};
}

Int128 clamped(Int128 value, Type type) {
  const Int128 least = ptx::is_signed(type) ? -(Int128{1} << (ptx::bits_of(type) - 1)) : 0;
  return std::clamp(value, least, least + (Int128{1} << ptx::bits_of(type)) - 1);
}

uint64_t from_integer(Int128 value, Type to, Form form) {
  if (ptx::is_integer(to)) {
    return static_cast<uint64_t>(form.saturate ? clamped(value, to) : integer_value(static_cast<uint64_t>(value), to));
  }
  if (form.saturate) value = std::clamp<Int128>(value, 0, 1);
  return encode_float(Exact{value < 0, static_cast<uint64_t>(value < 0 ? -value : value)}, to, form.rounding);
}

uint64_t float_to_integer(double value, Type to, Type from) {
  if (std::isnan(value)) {
    const bool gives_top_bit = from == Type::kF64 || ptx::bits_of(to) == 64;
    return gives_top_bit ? static_cast<uint64_t>(integer_value(uint64_t{1} << (ptx::bits_of(to) - 1), to)) : 0;
  }
  return static_cast<uint64_t>(clamped(static_cast<Int128>(std::clamp(value, -0x1p65, 0x1p65)), to));
}

// A NaN that comes from an f64 keeps its sign and the top of its payload.
uint64_t narrowed_nan(double value, Type to) {
  if (to == Type::kF64) return std::bit_cast<uint64_t>(quieted(value));
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  if (to == Type::kF16) return (bits >> 16 & 0x8000) | (bits >> 13 & 0x7fff);
  return to == Type::kBf16 ? bits >> 16 : bits;
}

uint64_t convert(uint64_t bits, Form form) {
  const Type to = ptx::element_of(form.type);
  const Type from = ptx::element_of(form.from);
  if (ptx::is_integer(from)) return from_integer(integer_value(bits, from), to, form);
  // The card ignores .ftz on the way to f16.
  if (from == Type::kF32 && form.flush && to != Type::kF16) {
    bits = std::bit_cast<uint32_t>(canonical(flushed(detail::from_bits<float>(bits), form)));
  }
  double value = decode_float(bits, from);
  if ((form.mode & kIntegral) != 0) value = round_to_integral(value, form.rounding);
  if (ptx::is_integer(to)) return float_to_integer(value, to, from);

  if (form.saturate) value = clamped_to_unit(value);
  if (form.relu && value <= 0) value = 0;
  if (std::isnan(value) && from == Type::kF64) return narrowed_nan(value, to);
  if (std::isnan(value) && form.rounding == Rounding::kNearestAway) return bits & 0xffffe000;  // to tf32
  bits = encode_float(value, to, form.rounding, (form.mode & kFinite) != 0);
  return to == Type::kF32 ? std::bit_cast<uint32_t>(flushed(detail::from_bits<float>(bits), form)) : bits;
}

uint32_t convert_pair(uint32_t upper, uint32_t lower, Form form) {
  return static_cast<uint32_t>(convert(upper, form) << ptx::bits_of(form.type) / 2 | convert(lower, form));
}

// Extends the low bits of a word, as the source type and then as the result type.
struct Extension {
  explicit Extension(Type type)
      : mask(ptx::bits_of(type) < 32 ? (1U << ptx::bits_of(type)) - 1 : ~0U),
        sign(ptx::is_signed(type) ? mask / 2 + 1 : 0) {}
  uint32_t operator()(uint32_t word) const { return ((word & mask) ^ sign) - sign; }
  uint32_t mask;
  uint32_t sign;
};

void resize_integer(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Form form = instruction.form;
  const Extension from(form.from);
  const Extension to(form.type);
  const Row* source = warp.read(instruction.operands[1]);
  const Row low = row_of([&](int lane) { return to(from(source[0][lane])); });
  Row* result = warp.write(instruction.operands[0]);
  if (instruction.operands[0].rows > 1) {
    const bool to_wide = ptx::bits_of(form.type) == 64;
    const uint32_t fill = ptx::is_signed(to_wide ? form.from : form.type) ? ~0U : 0;
    const Row high = row_of([&](int lane) { return (0 - (low[lane] >> 31)) & fill; });
    assign(result[1], to_wide && ptx::bits_of(form.from) == 64 ? source[1] : high, lanes);
  }
  assign(result[0], low, lanes);
}

template <class Round>
Operation rounding_f32(Type to) {
  if (to == Type::kF32) return vectorised([](float a, Form f) { return canonical(Round{}(flushed(a, f))); });
  return vectorised([](float a, Form f) {
    const float x = Round{}(flushed(a, f));
    const auto within = static_cast<int32_t>(std::abs(x) < 0x1p31F ? x : 0);
    const int32_t above = x >= 0x1p31F ? INT32_MAX : within;
    return x <= -0x1p31F ? INT32_MIN : above;
  });
}

std::optional<Operation> common_from_f32(Form form) {
  const Type to = form.type;
  const bool nearest = form.rounding == Rounding::kNearest;
  if (form.mode == kIntegral && (to == Type::kS32 || (to == Type::kF32 && !form.saturate))) {
    constexpr auto kNearest = [](float x) { return std::nearbyint(x); };
    constexpr auto kTruncate = [](float x) { return std::trunc(x); };
    if (nearest) return rounding_f32<decltype(kNearest)>(to);
    if (form.rounding == Rounding::kTowardZero) return rounding_f32<decltype(kTruncate)>(to);
  }
  if (form.mode != 0 || !nearest || form.relu) return {};
  if (to == Type::kF32 && form.saturate)
    return vectorised([](float a, Form f) { return clamped_to_unit(flushed(a, f)); });
  if (form.saturate || form.flush) return {};
  switch (to) {
    case Type::kF16:
      return vectorised([](float a) { return F16::narrow(a); });
    case Type::kBf16:
      return vectorised([](float a) { return Bf16::narrow(a); });
    case Type::kF16x2:
      return vectorised([](float a, float b) { return F16::narrow(a) << 16 | F16::narrow(b); });
    case Type::kBf16x2:
      return vectorised([](float a, float b) { return Bf16::narrow(a) << 16 | Bf16::narrow(b); });
    case Type::kF64:
      return vectorised([](float a) { return double{a}; });
    default:
      return {};
  }
}

std::optional<Operation> common_to_f32(Form form) {
  if (form.mode != 0 || form.rounding != Rounding::kNearest || form.saturate || form.relu || form.flush) return {};
  switch (form.from) {
    case Type::kF16:
      return vectorised([](uint32_t a) { return canonical(F16::widen(a)); });
    case Type::kBf16:
      return vectorised([](uint32_t a) { return Bf16::widen(a); });
    case Type::kF64:
      return vectorised([](double a) { return static_cast<float>(a); });
    case Type::kS32:
      return vectorised([](int32_t a) { return static_cast<float>(a); });
    case Type::kU32:
      return vectorised([](uint32_t a) { return static_cast<float>(a); });
    case Type::kS16:
      return vectorised([](int16_t a) { return static_cast<float>(a); });
    case Type::kU16:
      return vectorised([](uint16_t a) { return static_cast<float>(a); });
    default:
      return {};
  }
}

// cvt.pack.sat: two s32 values, saturated, below what is left of a third.
void decode_pack(Decoder& decoder) {
  decoder.require({"sat"});
  const Type type = decoder.form().type =
      decoder.type({Type::kU16, Type::kS16, Type::kU8, Type::kS8, Type::kU4, Type::kS4});
  decoder.type({Type::kS32});
  constexpr auto kPack = [](int32_t a, int32_t b, uint32_t c, Form f) {
    const uint32_t bits = ptx::bits_of(f.type);
    const auto field = [&](int32_t x) { return static_cast<uint32_t>(clamped(x, f.type)) & ((1U << bits) - 1); };
    return (c << bits | field(a)) << bits | field(b);
  };
  if (ptx::bits_of(type) < 16) decoder.type({Type::kB32});
  elementwise(decoder, ptx::bits_of(type) < 16 ? each_lane(kPack) : each_lane([](int32_t a, int32_t b, Form f) {
                return decltype(kPack){}(a, b, 0, f);
              }),
              Pipe::kConvert);
}

Type number_type(Decoder& decoder) {
  const Type type = decoder.type();
  const bool is_sized_integer = type >= Type::kU8 && type <= Type::kS64 && type != Type::kS4;
  if (!is_sized_integer && !ptx::is_float(type)) decoder.unsupported();
  return type;
}

void decode_general(Decoder& decoder) {
  const Form form = decoder.form();
  const bool packs = ptx::element_of(form.type) != form.type;
  const bool unpacks = ptx::element_of(form.from) != form.from;
  if ((unpacks && !packs) || (packs && !unpacks && form.from != Type::kF32)) decoder.unsupported();
  Instruction& instruction = decoder.instruction();
  if (unpacks) {
    each_lane([](uint32_t a, Form f) {
      return convert_pair(a >> ptx::bits_of(f.from) / 2, a, f);
    }).install(instruction);
  } else if (packs) {
    each_lane([](uint32_t a, uint32_t b, Form f) { return convert_pair(a, b, f); }).install(instruction);
  } else {
    each_lane([](uint64_t a, Form f) { return convert(a, f); }).install(instruction);
  }
  instruction.pipe = Pipe::kConvert;
  if (ptx::is_integer(form.type) && ptx::is_integer(form.from) && !form.saturate)
    decoder.use(fastest<resize_integer>(), Pipe::kInteger);
  decoder.write(form.type, true);
  decoder.read(form.from, true);
  if (packs && !unpacks) decoder.read(form.from);
}

void decode_cvt(Decoder& decoder) {
  if (decoder.accept("pack")) return decode_pack(decoder);
  Form& form = decoder.form();
  form.type = number_type(decoder);
  form.from = number_type(decoder);
  if (decoder.rounding(true)) form.mode |= kIntegral;
  if (!decoder.rounding() && decoder.accept("rna")) form.rounding = Rounding::kNearestAway;
  if (decoder.accept("satfinite")) form.mode |= kFinite;
  form.flush = decoder.accept("ftz");
  form.saturate = decoder.accept("sat");
  form.relu = decoder.accept("relu");

  std::optional<Operation> common;
  if (ptx::bits_of(decoder.peek().type) == ptx::bits_of(form.type)) {
    common = form.from == Type::kF32 ? common_from_f32(form) : form.type == Type::kF32 ? common_to_f32(form) : common;
  }
  if (common) return elementwise(decoder, *common, Pipe::kConvert, true);
  decode_general(decoder);
}

constexpr auto kConvertOpcodes = std::to_array<Opcode>({{"cvt", decode_cvt}});

}  // namespace

Opcodes convert_opcodes() { return kConvertOpcodes; }

}  // namespace ridge::vgpu
