// Arithmetic on f16 and bf16. Both halves of a word are always computed; a scalar instruction ignores the upper one.
// An f32 sum or product of halves rounds to the same half as the exact one does.
#include "vgpu/execute/instructions/compare.h"
#include "vgpu/execute/instructions/elementwise.h"

namespace ridge::vgpu {
namespace {

// Op takes and returns floats; `Word` is repeated once for each of its operands.
template <class Half, class Op, class... Word>
Operation plain() {
  return vectorised([](Word... words) {
    return Half::narrow(Op{}(Half::widen(words)...)) | Half::narrow(Op{}(Half::widen(words >> 16)...)) << 16;
  });
}

template <class Half, class Op, class... Word>
Operation with_modifiers() {
  return each_lane([](Word... words, Form f) {
    const auto half = [&](int shift) {
      float result = 0;
      if constexpr (std::is_invocable_v<Op, float, float, Form>) {
        result = Op{}(Half::widen(flushed_half<Half>(words >> shift, f.flush))..., f);
      } else {
        result = Op{}(Half::widen(flushed_half<Half>(words >> shift, f.flush))...);
      }
      if (f.saturate) result = clamped_to_unit(result);
      if (f.relu && result <= 0) result = 0;
      // As for f32, whether a result is subnormal is decided before the coarser rounding of subnormals.
      const bool tiny =
          f.flush && (Half::narrow(2 * result) & Half::kExponent) < 2 * (Half::kExponent & -Half::kExponent);
      return Half::narrow(tiny ? std::copysign(0.0F, result) : result) << shift;
    };
    return half(0) | half(16);
  });
}

bool is_bf16(Decoder& decoder) {
  Form& form = decoder.form();
  decoder.accept("rn");
  form.flush = decoder.accept("ftz");
  form.saturate = decoder.accept("sat");
  form.relu = decoder.accept("relu");
  return ptx::element_of(decoder.type()) == Type::kBf16;
}

template <class Half, class Op, class... Word>
Operation common(Form form) {
  return form.flush || form.saturate || form.relu ? with_modifiers<Half, Op, Word...>() : plain<Half, Op, Word...>();
}

template <class Op>
struct Binary {
  float operator()(float a, float b) const { return Op{}(a, b); }
};

template <class Op>
void decode_half_binary(Decoder& decoder) {
  const bool bf16 = is_bf16(decoder);
  elementwise(decoder,
              bf16 ? common<Bf16, Binary<Op>, uint32_t, uint32_t>(decoder.form())
                   : common<F16, Binary<Op>, uint32_t, uint32_t>(decoder.form()),
              Pipe::kF16);
}

// Moves an inexact `rounded` to whichever neighbour of the exact value is odd, so that rounding it again is harmless.
// `error` has the sign of the exact value less `rounded`.
template <class T, class Error>
T to_odd(T rounded, Error error) {
  using Bits = detail::BitsOf<T>;
  const auto bits = std::bit_cast<Bits>(rounded);
  const Bits toward_zero = bits - ((error < 0) != (bits >> (8 * sizeof(T) - 1) != 0) ? 1 : 0);
  return std::bit_cast<T>(std::abs(error) > 0 && std::abs(rounded) < INFINITY ? toward_zero | 1 : bits);
}

// T must hold the product exactly.
template <class T>
struct Fused {
  float operator()(float a, float b, float c) const {
    const T product = T{a} * b;
    const T sum = product + c;
    const T from_c = sum - product;
    const T odd = to_odd(sum, (product - (sum - from_c)) + (c - from_c));
    if constexpr (std::is_same_v<T, float>) {
      return odd;
    } else {
      return to_odd(static_cast<float>(odd), odd - static_cast<float>(odd));
    }
  }
};

void decode_half_fma(Decoder& decoder) {
  const bool bf16 = is_bf16(decoder);
  elementwise(decoder,
              bf16 ? common<Bf16, Fused<double>, uint32_t, uint32_t, uint32_t>(decoder.form())
                   : common<F16, Fused<float>, uint32_t, uint32_t, uint32_t>(decoder.form()),
              Pipe::kF16);
}

template <class Op, class... Word>
void decode_rare(Decoder& decoder, Pipe pipe) {
  elementwise(decoder, is_bf16(decoder) ? with_modifiers<Bf16, Op, Word...>() : with_modifiers<F16, Op, Word...>(),
              pipe);
}

template <bool kMax>
void decode_half_extreme(Decoder& decoder) {
  decoder.form().mode = take_extreme_flags(decoder);
  constexpr auto kPick = [](float a, float b, Form f) { return flagged_extreme(a, b, kMax, f.mode); };
  decode_rare<decltype(kPick), uint32_t, uint32_t>(decoder, Pipe::kF16);
}

void decode_half_neg(Decoder& decoder) { decode_rare<std::negate<float>, uint32_t>(decoder, Pipe::kF16); }

template <float (*kFunction)(float), Pipe kPipe>
void decode_unary(Decoder& decoder) {
  if (kPipe == Pipe::kSpecial) decoder.require({"approx"});
  constexpr auto kApply = [](float a) { return kFunction(a); };
  decode_rare<decltype(kApply), uint32_t>(decoder, kPipe);
}

constexpr auto kHalfOpcodes = std::to_array<Opcode>({{"add", decode_half_binary<std::plus<>>},
                                                     {"sub", decode_half_binary<std::minus<>>},
                                                     {"mul", decode_half_binary<std::multiplies<>>},
                                                     {"fma", decode_half_fma},
                                                     {"min", decode_half_extreme<false>},
                                                     {"max", decode_half_extreme<true>},
                                                     {"neg", decode_half_neg},
                                                     {"abs", decode_unary<fabsf, Pipe::kF16>},
                                                     {"ex2", decode_unary<exp2f, Pipe::kSpecial>},
                                                     {"tanh", decode_unary<tanhf, Pipe::kSpecial>}});

}  // namespace

Opcodes half_opcodes() { return kHalfOpcodes; }

}  // namespace ridge::vgpu
