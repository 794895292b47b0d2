// Logic, shifts and bit fields.
#include <algorithm>

#include "vgpu/execute/instructions/elementwise.h"

namespace ridge::vgpu {
namespace {

template <class T>
constexpr uint32_t kBitsIn = 8 * sizeof(T);

// The low `count` bits; all of them for a larger count.
template <class T>
T low_bits(uint32_t count) {
  return count >= kBitsIn<T> ? ~T{0} : (T{1} << (count % kBitsIn<T>)) - 1;
}

Type bit_type(Decoder& decoder) { return decoder.type({Type::kB16, Type::kB32, Type::kB64}); }
Type word_type(Decoder& decoder) { return decoder.type({Type::kB32, Type::kB64}); }

template <class Op>
void combine_predicates(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Operand* operands = instruction.operands;
  warp.set_predicate(operands[0], Op{}(warp.predicate(operands[1]), warp.predicate(operands[2])), lanes);
}

template <class Op, Flow kPredicateFlow>
void decode_logic(Decoder& decoder) {
  if (decoder.accept("pred")) {
    decoder.use(combine_predicates<Op>, Pipe::kInteger);
    decoder.instruction().flow = kPredicateFlow;
    decoder.write(Type::kPred);
    decoder.read(Type::kPred);
    return decoder.read(Type::kPred);
  }
  elementwise(decoder, for_word_type(decoder, bit_type(decoder),
                                     []<class T>(T) { return vectorised([](T a, T b) -> T { return Op{}(a, b); }); }));
}

void decode_not(Decoder& decoder) {
  if (decoder.accept("pred")) return elementwise(decoder, vectorised([](bool a) { return !a; }));
  elementwise(decoder,
              for_word_type(decoder, bit_type(decoder), []<class T>(T) { return vectorised([](T a) { return ~a; }); }));
}

void decode_cnot(Decoder& decoder) {
  elementwise(decoder, for_integer_type(decoder, bit_type(decoder),
                                        []<class T>(T) { return each_lane([](T a) -> T { return a == 0 ? 1 : 0; }); }));
}

void decode_lop3(Decoder& decoder) {
  decoder.type({Type::kB32});
  elementwise(decoder, vectorised([](uint32_t a, uint32_t b, uint32_t c, Form f) {
                const auto pick = [](uint32_t test, uint32_t one, uint32_t zero) {
                  return zero ^ (test & (one ^ zero));
                };
                const auto entry = [&](int index) { return 0U - (f.mode >> index & 1U); };
                const auto half = [&](int i) {
                  return pick(b, pick(c, entry(i + 3), entry(i + 2)), pick(c, entry(i + 1), entry(i)));
                };
                return pick(a, half(4), half(0));
              }));
  decoder.form().mode = decoder.take_integer(0, 255);
}

void decode_shl(Decoder& decoder) {
  elementwise(
      decoder, for_word_type(decoder, bit_type(decoder), []<class T>(T) {
        return vectorised([](T a, uint32_t n) { return a << T{n % kBitsIn<T>} & (n < kBitsIn<T> ? ~T{0} : 0); });
      }));
}

void decode_shr(Decoder& decoder) {
  elementwise(decoder, for_integer_type(decoder, decoder.type(), []<class T>(T) {
                return vectorised([](T a, uint32_t n) {
                  using Word = detail::BitsOf<T>;
                  using Extended = std::conditional_t<std::is_signed_v<T>, std::make_signed_t<Word>, Word>;
                  const auto shifted = static_cast<Word>(Extended{a} >> std::min(n, kBitsIn<Word> - 1));
                  return std::is_signed_v<T> || n < kBitsIn<Word> ? shifted : 0;
                });
              }));
}

void decode_shf(Decoder& decoder) {
  const bool left = decoder.require({"l", "r"}) == 0;
  decoder.form().saturate = decoder.require({"wrap", "clamp"}) == 1;
  decoder.type({Type::kB32});
  constexpr auto kShiftLeft = [](uint32_t low, uint32_t high, uint32_t n, Form f) {
    const uint32_t shifted = high << n % 32 | low >> 1 >> (31 - n % 32);
    return n > (f.saturate ? 31 : UINT32_MAX) ? low : shifted;
  };
  constexpr auto kShiftRight = [](uint32_t low, uint32_t high, uint32_t n, Form f) {
    const uint32_t shifted = low >> n % 32 | high << 1 << (31 - n % 32);
    return n > (f.saturate ? 31 : UINT32_MAX) ? high : shifted;
  };
  elementwise(decoder, left ? vectorised(kShiftLeft) : vectorised(kShiftRight));
}

void decode_popc(Decoder& decoder) {
  elementwise(decoder, for_word_type(decoder, word_type(decoder),
                                     []<class T>(T) { return each_lane([](T a) { return std::popcount(a); }); }));
}

void decode_clz(Decoder& decoder) {
  elementwise(decoder, for_word_type(decoder, word_type(decoder),
                                     []<class T>(T) { return each_lane([](T a) { return std::countl_zero(a); }); }));
}

void decode_brev(Decoder& decoder) {
  elementwise(decoder, for_word_type(decoder, word_type(decoder), []<class T>(T) {
                return each_lane([](T a) {
                  T reversed = 0;
                  for (uint32_t i = 0; i < kBitsIn<T>; ++i) reversed = reversed << 1 | (a >> i & 1);
                  return reversed;
                });
              }));
}

Type field_type(Decoder& decoder) {
  return decoder.form().type = decoder.type({Type::kU32, Type::kS32, Type::kU64, Type::kS64});
}

void decode_bfind(Decoder& decoder) {
  decoder.form().mode = decoder.accept("shiftamt") ? 1 : 0;
  elementwise(decoder, for_word_type(decoder, field_type(decoder), []<class T>(T) {
                return each_lane([](T a, Form f) -> uint32_t {
                  if (ptx::is_signed(f.type) && std::countl_one(a) > 0) a = ~a;
                  if (a == 0) return UINT32_MAX;
                  return f.mode != 0 ? std::countl_zero(a) : kBitsIn<T> - 1 - std::countl_zero(a);
                });
              }));
}

void decode_fns(Decoder& decoder) {
  decoder.type({Type::kB32});
  elementwise(decoder, each_lane([](uint32_t mask, uint32_t base, int32_t offset) {
                if (offset == 0) return base < 32 && (mask >> base & 1) != 0 ? base : UINT32_MAX;
                const int step = offset > 0 ? 1 : -1;
                for (uint32_t position = base; position < 32; position += step) {
                  if ((mask >> position & 1) != 0) offset -= step;
                  if (offset == 0) return position;
                }
                return UINT32_MAX;
              }));
}

template <class T>
T extract_field(T a, uint32_t position, uint32_t length, bool is_signed) {
  position &= 0xff;
  length &= 0xff;
  const uint32_t kept = std::min(length, kBitsIn<T> - std::min(position, kBitsIn<T>));
  const T field = a >> position % kBitsIn<T> & low_bits<T>(kept);
  const T sign = a >> std::min(position + length - 1, kBitsIn<T> - 1) & T{is_signed} & T{length != 0};
  return field | ((0 - sign) & ~low_bits<T>(kept));
}

void decode_bfe(Decoder& decoder) {
  elementwise(decoder, for_word_type(decoder, field_type(decoder), []<class T>(T) {
                return vectorised([](T a, uint32_t position, uint32_t length, Form f) {
                  return extract_field(a, position, length, ptx::is_signed(f.type));
                });
              }));
}

void decode_bfi(Decoder& decoder) {
  elementwise(decoder, for_word_type(decoder, word_type(decoder), []<class T>(T) {
                return vectorised([](T field, T into, uint32_t position, uint32_t length) {
                  const uint32_t shift = position % kBitsIn<T>;
                  const T mask = (position & 0xff) < kBitsIn<T> ? low_bits<T>(length & 0xff) << shift : 0;
                  return (into & ~mask) | (field << shift & mask);
                });
              }));
}

uint32_t bounded(uint32_t count, Form form) { return form.saturate ? std::min(count, 32U) : count % 32; }

void decode_szext(Decoder& decoder) {
  decoder.form().saturate = decoder.require({"wrap", "clamp"}) == 1;
  decoder.form().type = decoder.type({Type::kU32, Type::kS32});
  elementwise(decoder, each_lane([](uint32_t a, uint32_t n, Form f) {
                return extract_field(a, 0, bounded(n, f), ptx::is_signed(f.type));
              }));
}

void decode_bmsk(Decoder& decoder) {
  decoder.form().saturate = decoder.require({"wrap", "clamp"}) == 1;
  decoder.type({Type::kB32});
  elementwise(decoder, each_lane([](uint32_t position, uint32_t length, Form f) {
                return static_cast<uint32_t>(low_bits<uint64_t>(bounded(length, f)) << bounded(position, f));
              }));
}

uint32_t permute(uint32_t a, uint32_t b, uint32_t selectors) {
  const auto byte = [&](uint32_t index) {
    const uint32_t selector = selectors >> 4 * index;
    const uint32_t value = ((selector & 4) != 0 ? b : a) >> (selector & 3) * 8;
    return (((selector & 8) != 0 ? 0 - (value >> 7 & 1) : value) & 0xff) << 8 * index;
  };
  return byte(0) | byte(1) | byte(2) | byte(3);
}

void decode_prmt(Decoder& decoder) {
  decoder.type({Type::kB32});
  const int mode = decoder.choose({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  if (mode < 0)
    return elementwise(decoder, vectorised([](uint32_t a, uint32_t b, uint32_t c) { return permute(a, b, c); }));
  decoder.form().mode = mode;
  elementwise(decoder, each_lane([](uint32_t a, uint32_t b, uint32_t c, Form f) {
                // For each mode, the selectors that the four values of c stand for.
                constexpr std::array<uint64_t, 6> kSelectors = {0x6543'5432'4321'3210, 0x0123'7012'6701'5670,
                                                                0x3333'2222'1111'0000, 0x3333'3222'3211'3210,
                                                                0x3210'2210'1110'0000, 0x3232'1010'3232'1010};
                return permute(a, b, static_cast<uint32_t>(kSelectors[f.mode] >> c % 4 * 16));
              }));
}

constexpr auto kBitOpcodes = std::to_array<Opcode>({{"and", decode_logic<std::bit_and<>, Flow::kAnd>},
                                                    {"or", decode_logic<std::bit_or<>, Flow::kOr>},
                                                    {"xor", decode_logic<std::bit_xor<>, Flow::kCompute>},
                                                    {"not", decode_not},
                                                    {"cnot", decode_cnot},
                                                    {"lop3", decode_lop3},
                                                    {"shl", decode_shl},
                                                    {"shr", decode_shr},
                                                    {"shf", decode_shf},
                                                    {"popc", decode_popc},
                                                    {"clz", decode_clz},
                                                    {"brev", decode_brev},
                                                    {"bfind", decode_bfind},
                                                    {"fns", decode_fns},
                                                    {"bfe", decode_bfe},
                                                    {"bfi", decode_bfi},
                                                    {"szext", decode_szext},
                                                    {"bmsk", decode_bmsk},
                                                    {"prmt", decode_prmt}});

}  // namespace

Opcodes bit_opcodes() { return kBitOpcodes; }

}  // namespace ridge::vgpu
