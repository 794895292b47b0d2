// Integer arithmetic.
#include <algorithm>
#include <limits>

#include "vgpu/execute/instructions/elementwise.h"

namespace ridge::vgpu {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

// Holds the product of two T, with T's signedness.
template <class T>
using Wide = std::conditional_t<
    std::is_signed_v<T>,
    std::conditional_t<sizeof(T) == 8, Int128, std::conditional_t<sizeof(T) == 4, int64_t, int32_t>>,
    std::conditional_t<sizeof(T) == 8, Uint128, std::conditional_t<sizeof(T) == 4, uint64_t, uint32_t>>>;

// Unsigned, so that sums wrap.
template <class T>
using Word = detail::BitsOf<T>;

template <class T>
Word<T> high_product(T a, T b) {
  return static_cast<Word<T>>(Wide<T>{a} * Wide<T>{b} >> 8 * sizeof(T));
}

int32_t saturated(int64_t value) { return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX)); }

enum Part : uint8_t { kLow, kHigh, kWide };

Type integer_type(Decoder& decoder) {
  return decoder.form().type = decoder.type({Type::kU16, Type::kU32, Type::kU64, Type::kS16, Type::kS32, Type::kS64});
}

// The flags of an instruction of extended precision, in Form::mode.
enum Carry : uint8_t { kCarryIn = 1, kCarryOut = 2, kSubtract = 4, kHighPart = 8 };

void add_with_carry(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Form form = instruction.form;
  const uint32_t bits = ptx::bits_of(form.type);
  const uint64_t all = ~uint64_t{0} >> (64 - bits);
  const auto extended = [&](int index, int lane) -> Uint128 {
    const uint64_t value = warp.value(instruction.operands[index], lane) & all;
    return ptx::is_signed(form.type) && value >> (bits - 1) != 0 ? value | ~Uint128{all} : value;
  };
  Row& carries = *warp.write({.row = kCarryRow});
  for (const int lane : EachLane(lanes)) {
    Uint128 a = extended(1, lane);
    if (instruction.operand_count == 4) a = a * extended(2, lane) >> ((form.mode & kHighPart) != 0 ? bits : 0);
    const Uint128 b = extended(instruction.operand_count - 1, lane);
    // A subtraction adds the complement, so it carries when it does not borrow. nvcc's 128-bit division relies on that.
    const bool subtracts = (form.mode & kSubtract) != 0;
    const uint32_t carry = (form.mode & kCarryIn) != 0 ? carries[lane] & 1 : static_cast<uint32_t>(subtracts);
    const Uint128 sum = (a & all) + ((subtracts ? ~b : b) & all) + carry;
    if ((form.mode & kCarryOut) != 0) carries[lane] = static_cast<uint32_t>(sum >> bits) & 1;
    warp.set_value(instruction.operands[0], lane, static_cast<uint64_t>(sum));
  }
}

// add.cc, addc, sub.cc, subc, mad.cc and madc. False for an instruction without a carry.
bool decode_with_carry(Decoder& decoder) {
  const bool carry_in = decoder.name().ends_with('c');
  const bool carry_out = decoder.accept("cc");
  if (!carry_in && !carry_out) return false;
  const bool multiplies = decoder.name().starts_with("mad");
  const bool high = multiplies && decoder.require({"lo", "hi"}) == kHigh;
  decoder.form().mode = (carry_in ? kCarryIn : 0) | (carry_out ? kCarryOut : 0) |
                        (decoder.name().starts_with("sub") ? kSubtract : 0) | (high ? kHighPart : 0);
  const Type type = decoder.form().type = decoder.type({Type::kU32, Type::kS32, Type::kU64, Type::kS64});
  decoder.use(add_with_carry, Pipe::kInteger);
  decoder.instruction().flow = Flow::kCompute;
  decoder.write(type);
  for (int i = 0; i < (multiplies ? 3 : 2); ++i) decoder.read(type);
  return true;
}

bool accept_saturation(Decoder& decoder) { return decoder.form().type == Type::kS32 && decoder.accept("sat"); }

// Every address is computed with this, so it is worth keeping the halves apart.
void add_64(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Row* a = warp.read(instruction.operands[1]);
  const Row* b = warp.read(instruction.operands[2]);
  const Row low = row_of([&](int lane) { return a[0][lane] + b[0][lane]; });
  const Row high = row_of([&](int lane) { return a[1][lane] + b[1][lane] + (low[lane] < a[0][lane] ? 1 : 0); });
  Row* sum = warp.write(instruction.operands[0]);
  assign(sum[0], low, lanes);
  assign(sum[1], high, lanes);
}

void decode_add(Decoder& decoder) {
  if (decode_with_carry(decoder)) return;
  if (decoder.choose({"u16x2", "s16x2"}) >= 0) {
    return elementwise(
        decoder, each_lane([](uint32_t a, uint32_t b) { return ((a + b) & 0xffff) | ((a >> 16) + (b >> 16)) << 16; }));
  }
  const Type type = integer_type(decoder);
  if (accept_saturation(decoder)) {
    return elementwise(decoder, each_lane([](int32_t a, int32_t b) { return saturated(int64_t{a} + b); }));
  }
  Operation wide = each_lane([](uint64_t a, uint64_t b) { return a + b; });
  wide.vector = fastest<add_64>();
  elementwise(decoder, ptx::bits_of(type) == 64 ? wide : vectorised([](uint32_t a, uint32_t b) { return a + b; }));
}

void decode_sub(Decoder& decoder) {
  if (decode_with_carry(decoder)) return;
  const Type type = integer_type(decoder);
  if (accept_saturation(decoder)) {
    return elementwise(decoder, each_lane([](int32_t a, int32_t b) { return saturated(int64_t{a} - b); }));
  }
  elementwise(decoder,
              for_word_type(decoder, type, []<class T>(T) { return vectorised([](T a, T b) { return a - b; }); }));
}

template <class T>
Operation wide_product(bool adds) {
  using Sum = Word<Wide<T>>;
  if (adds) return vectorised([](T a, T b, Sum c) { return static_cast<Sum>(Wide<T>{a} * Wide<T>{b}) + c; });
  return vectorised([](T a, T b) { return Wide<T>{a} * Wide<T>{b}; });
}

Operation product(Decoder& decoder, bool adds) {
  const int part = decoder.require({"lo", "hi", "wide"});
  const Type type = integer_type(decoder);
  if (part == kLow) {
    return for_word_type(decoder, type, [&]<class T>(T) {
      return adds ? vectorised([](T a, T b, T c) { return a * b + c; }) : vectorised([](T a, T b) { return a * b; });
    });
  }
  if (part == kHigh && adds && accept_saturation(decoder)) {
    return each_lane([](int32_t a, int32_t b, int32_t c) { return saturated((int64_t{a} * b >> 32) + c); });
  }
  return for_integer_type(decoder, type, [&]<class T>(T) {
    if (part == kHigh && adds) return each_lane([](T a, T b, Word<T> c) { return high_product(a, b) + c; });
    if constexpr (sizeof(T) == 8) {
      if (part == kWide) decoder.unsupported();
      return each_lane([](T a, T b) { return high_product(a, b); });
    } else {
      return part == kWide ? wide_product<T>(adds) : vectorised([](T a, T b) { return high_product(a, b); });
    }
  });
}

void decode_mul(Decoder& decoder) { elementwise(decoder, product(decoder, false)); }

void decode_mad(Decoder& decoder) {
  if (!decode_with_carry(decoder)) elementwise(decoder, product(decoder, true));
}

int64_t product24(uint32_t a, uint32_t b, Form form) {
  const auto low24 = [&](uint32_t x) -> int64_t {
    return form.type == Type::kS32 ? int64_t{static_cast<int32_t>(x << 8) >> 8} : int64_t{x & 0xffffff};
  };
  return static_cast<int32_t>(low24(a) * low24(b) >> (form.mode == kHigh ? 16 : 0));
}

void decode_24(Decoder& decoder) {
  decoder.form().mode = decoder.require({"lo", "hi"});
  decoder.form().type = decoder.type({Type::kU32, Type::kS32});
  if (decoder.name() == "mul24") {
    return elementwise(
        decoder, each_lane([](uint32_t a, uint32_t b, Form f) { return static_cast<uint32_t>(product24(a, b, f)); }));
  }
  decoder.form().saturate = accept_saturation(decoder);
  elementwise(decoder, each_lane([](uint32_t a, uint32_t b, int32_t c, Form f) {
                const int64_t sum = product24(a, b, f) + c;
                return f.saturate ? saturated(sum) : static_cast<int32_t>(sum);
              }));
}

// PTX leaves division by zero unspecified; cards give all ones.
void decode_div(Decoder& decoder) {
  elementwise(decoder,
              for_integer_type(decoder, integer_type(decoder),
                               []<class T>(T) {
                                 return each_lane([](T a, T b) -> Word<T> {
                                   if (b == 0) return ~Word<T>{0};
                                   return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 - static_cast<Word<T>>(a)
                                                                                         : a / b;
                                 });
                               }),
              Pipe::kSpecial);
}

void decode_rem(Decoder& decoder) {
  elementwise(decoder,
              for_integer_type(decoder, integer_type(decoder),
                               []<class T>(T) {
                                 return each_lane([](T a, T b) -> Word<T> {
                                   if (b == 0) return ~Word<T>{0};
                                   return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 : a % b;
                                 });
                               }),
              Pipe::kSpecial);
}

template <class T>
Word<T> distance(T a, T b) {
  return static_cast<Word<T>>(std::max(a, b)) - static_cast<Word<T>>(std::min(a, b));
}

void decode_sad(Decoder& decoder) {
  elementwise(decoder, for_integer_type(decoder, integer_type(decoder), []<class T>(T) {
                return each_lane([](T a, T b, Word<T> c) { return distance(a, b) + c; });
              }));
}

void decode_abs(Decoder& decoder) {
  const Type type = decoder.type({Type::kS16, Type::kS32, Type::kS64});
  elementwise(decoder, type == Type::kS32   ? vectorised([](int32_t a) { return distance(a, 0); })
                       : type == Type::kS16 ? each_lane([](int16_t a) { return distance<int16_t>(a, 0); })
                                            : each_lane([](int64_t a) { return distance<int64_t>(a, 0); }));
}

void decode_neg(Decoder& decoder) {
  elementwise(decoder, for_word_type(decoder, decoder.type({Type::kS16, Type::kS32, Type::kS64}),
                                     []<class T>(T) { return vectorised([](T a) { return 0 - a; }); }));
}

// Form::mode is 1 for max.
template <class T>
T extreme(T a, T b, Form form) {
  const T value = (a < b) == (form.mode != 0) ? b : a;
  return form.relu ? std::max<T>(value, 0) : value;
}

template <class T>
Operation packed_extreme() {
  return each_lane([](uint32_t a, uint32_t b, Form f) {
    const auto half = [&](int shift) { return static_cast<uint16_t>(extreme<T>(a >> shift, b >> shift, f)); };
    return uint32_t{half(16)} << 16 | half(0);
  });
}

void decode_min_max(Decoder& decoder) {
  const bool is_max = decoder.name() == "max";
  decoder.form().mode = is_max ? 1 : 0;
  decoder.form().relu = decoder.accept("relu");
  if (decoder.accept("u16x2")) return elementwise(decoder, packed_extreme<uint16_t>());
  if (decoder.accept("s16x2")) return elementwise(decoder, packed_extreme<int16_t>());
  elementwise(decoder, for_integer_type(decoder, integer_type(decoder), [&]<class T>(T) {
                if constexpr (sizeof(T) == 4) {
                  if (!decoder.form().relu) {
                    return is_max ? vectorised([](T a, T b) { return a < b ? b : a; })
                                  : vectorised([](T a, T b) { return a < b ? a : b; });
                  }
                }
                return each_lane([](T a, T b, Form f) { return extreme(a, b, f); });
              }));
}

constexpr auto kIntegerOpcodes = std::to_array<Opcode>({{"add", decode_add},
                                                        {"addc", decode_add},
                                                        {"sub", decode_sub},
                                                        {"subc", decode_sub},
                                                        {"mul", decode_mul},
                                                        {"mad", decode_mad},
                                                        {"madc", decode_mad},
                                                        {"mul24", decode_24},
                                                        {"mad24", decode_24},
                                                        {"div", decode_div},
                                                        {"rem", decode_rem},
                                                        {"sad", decode_sad},
                                                        {"abs", decode_abs},
                                                        {"neg", decode_neg},
                                                        {"min", decode_min_max},
                                                        {"max", decode_min_max}});

}  // namespace

Opcodes integer_opcodes() { return kIntegerOpcodes; }

}  // namespace ridge::vgpu
