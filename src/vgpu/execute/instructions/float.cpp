// Arithmetic on f32 and f64. Approximate instructions give the host's nearly exact result, which is within the
// manual's bounds but not always the card's bits.
#include <cfenv>

#include "vgpu/execute/instructions/compare.h"
#include "vgpu/execute/instructions/elementwise.h"
#include "vgpu/execute/instructions/numbers.h"

namespace ridge::vgpu {
namespace {

void run_with_rounding(Warp& warp, const Instruction& instruction, Mask lanes) {
  constexpr std::array kModes = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kModes[static_cast<size_t>(instruction.form.rounding)]);
  instruction.inner(warp, instruction, lanes);
  std::fesetround(FE_TONEAREST);
}

bool is_double(Decoder& decoder) {
  decoder.form().flush = decoder.accept("ftz");
  return decoder.type({Type::kF32, Type::kF64}) == Type::kF64;
}

float finished(float x, Form form) {
  const float result = canonical(flushed(x, form));
  return form.saturate ? clamped_to_unit(result) : result;
}

// .ftz also flushes a result that only the coarser rounding of subnormals would lift to the least normal number.
float flushed_if_tiny(float result, double exact, Form form) {
  const bool tiny = form.flush & (std::abs(static_cast<float>(2 * exact)) < 0x1p-125F);
  return std::bit_cast<float>(std::bit_cast<uint32_t>(result) & (tiny ? kSignBit : ~0U));
}

// The hardware looks for a NaN in the second operand first, and in the first one last. Division is software.
template <class Op, class... Rest>
double double_precision(double first, Rest... rest) {
  const double result = Op{}(first, rest...);
  return std::is_same_v<Op, std::divides<>> ? or_first_nan(result, first, rest...)
                                            : or_first_nan(result, rest..., first);
}

// Op takes floats or doubles. `Operand` is repeated once for each of its operands.
template <class Op, class... Operand>
Operation single_precision(Form form) {
  if (!form.flush && !form.saturate) return vectorised([](Operand... x) { return canonical(Op{}(x...)); });
  return vectorised([](Operand... x, Form f) {
    return finished(flushed_if_tiny(Op{}(flushed(x, f)...), Op{}(double{flushed(x, f)}...), f), f);
  });
}

// An operation that IEEE 754 defines, in any rounding mode.
template <class Op, class... Operand>
void decode_exact(Decoder& decoder, Pipe pipe = Pipe::kF32) {
  decoder.rounding();
  if (is_double(decoder)) {
    elementwise(decoder,
                vectorised([](std::common_type_t<Operand, double>... x) { return double_precision<Op>(x...); }),
                Pipe::kF64);
  } else {
    decoder.form().saturate = decoder.accept("sat");
    elementwise(decoder, single_precision<Op, Operand...>(decoder.form()), pipe);
  }
  Instruction& instruction = decoder.instruction();
  if (instruction.form.rounding != Rounding::kNearest)
    instruction.inner = std::exchange(instruction.run, run_with_rounding);
}

template <class Op>
void decode_binary(Decoder& decoder) {
  decode_exact<Op, float, float>(decoder);
}

void decode_fma(Decoder& decoder) {
  constexpr auto kFma = [](auto a, auto b, auto c) { return std::fma(a, b, c); };
  decode_exact<decltype(kFma), float, float, float>(decoder);
}

void decode_float_div(Decoder& decoder) {
  if (decoder.accept("approx")) {
    if (is_double(decoder)) decoder.unsupported();
    // The card multiplies by the reciprocal, which it flushes for divisors above 2^126.
    return elementwise(decoder, vectorised([](float a, float b, Form f) {
                         const float divisor = std::abs(b) > 0x1p126F ? b * INFINITY : flushed(b, f);
                         return finished(flushed(a, f) / divisor, f);
                       }),
                       Pipe::kSpecial);
  }
  decoder.accept("full");
  decode_exact<std::divides<>, float, float>(decoder, Pipe::kSpecial);
}

// The coarse f64 approximations read and write only the upper 32 bits.
template <class Op>
void decode_coarse(Decoder& decoder) {
  elementwise(decoder, each_lane([](double a) {
                const auto upper = [](double x) {
                  const uint64_t kept = std::abs(x) < 0x1p-1022 ? uint64_t{1} << 63 : ~uint64_t{0} << 32;
                  return std::bit_cast<double>(std::bit_cast<uint64_t>(x) & kept);
                };
                const double result = Op{}(upper(a));
                return std::isnan(result) ? std::bit_cast<double>(uint64_t{0x7fffffff} << 32) : upper(result);
              }),
              Pipe::kSpecial);
}

void decode_rcp(Decoder& decoder) {
  constexpr auto kReciprocal = [](auto a) { return 1 / a; };
  if (decoder.accept("approx") && decoder.last_type() == Type::kF64) {
    is_double(decoder);
    return decode_coarse<decltype(kReciprocal)>(decoder);
  }
  decode_exact<decltype(kReciprocal), float>(decoder, Pipe::kSpecial);
}

void decode_sqrt(Decoder& decoder) {
  constexpr auto kRoot = [](auto a) { return std::sqrt(a); };
  decoder.accept("approx");
  decode_exact<decltype(kRoot), float>(decoder, Pipe::kSpecial);
}

void decode_rsqrt(Decoder& decoder) {
  constexpr auto kInverseRoot = [](double a) { return 1 / std::sqrt(a); };
  decoder.require({"approx"});
  if (!is_double(decoder)) {
    return elementwise(decoder, vectorised([](float a, Form f) {
                         return canonical(static_cast<float>(1 / std::sqrt(double{flushed(a, f)})));
                       }),
                       Pipe::kSpecial);
  }
  if (decoder.form().flush) return decode_coarse<decltype(kInverseRoot)>(decoder);
  elementwise(decoder, each_lane(kInverseRoot), Pipe::kSpecial);
}

template <float (*kFunction)(float)>
void decode_approximate(Decoder& decoder) {
  decoder.require({"approx"});
  if (is_double(decoder)) decoder.unsupported();
  elementwise(decoder, each_lane([](float a, Form f) { return finished(kFunction(flushed(a, f)), f); }),
              Pipe::kSpecial);
}

template <class Op>
void decode_sign(Decoder& decoder) {
  if (is_double(decoder))
    return elementwise(decoder, vectorised([](double a) { return double_precision<Op>(a); }), Pipe::kF64);
  elementwise(decoder, vectorised([](float a, Form f) { return canonical(Op{}(flushed(a, f))); }), Pipe::kF32);
}

void decode_float_abs(Decoder& decoder) {
  constexpr auto kAbs = [](auto a) { return std::abs(a); };
  decode_sign<decltype(kAbs)>(decoder);
}

void decode_copysign(Decoder& decoder) {
  elementwise(decoder, is_double(decoder) ? each_lane([](double a, double b) { return std::copysign(b, a); })
                                          : vectorised([](float a, float b) { return std::copysign(b, a); }));
}

template <bool kMax>
void decode_extreme(Decoder& decoder) {
  constexpr auto kPick = [](auto a, auto b) { return kMax ? greatest(a, b) : least(a, b); };
  using Pick = decltype(kPick);
  if (is_double(decoder))
    return elementwise(decoder, each_lane([](double a, double b) { return quieted(Pick{}(a, b)); }), Pipe::kF64);
  decoder.form().mode = take_extreme_flags(decoder);
  if (decoder.form().mode == 0)
    return elementwise(decoder, single_precision<Pick, float, float>(decoder.form()), Pipe::kF32);
  elementwise(decoder, each_lane([](float a, float b, Form f) {
                return canonical(flagged_extreme(flushed(a, f), flushed(b, f), kMax, f.mode));
              }),
              Pipe::kF32);
}

template <class T>
bool is_of_class(T a, Form form) {
  // Zero counts as normal.
  const std::array classes = {std::isfinite(a),
                              std::isinf(a),
                              !std::isnan(a),
                              std::isnan(a),
                              std::isnormal(a) || a == 0,
                              std::fpclassify(a) == FP_SUBNORMAL};
  return classes[form.mode];
}

void decode_testp(Decoder& decoder) {
  decoder.form().mode = decoder.require({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  elementwise(decoder, is_double(decoder) ? each_lane([](double a, Form f) { return is_of_class(a, f); })
                                          : each_lane([](float a, Form f) { return is_of_class(a, f); }));
}

constexpr auto kFloatOpcodes = std::to_array<Opcode>({{"add", decode_binary<std::plus<>>},
                                                      {"sub", decode_binary<std::minus<>>},
                                                      {"mul", decode_binary<std::multiplies<>>},
                                                      {"fma", decode_fma},
                                                      {"mad", decode_fma},
                                                      {"div", decode_float_div},
                                                      {"rcp", decode_rcp},
                                                      {"sqrt", decode_sqrt},
                                                      {"rsqrt", decode_rsqrt},
                                                      {"sin", decode_approximate<sinf>},
                                                      {"cos", decode_approximate<cosf>},
                                                      {"lg2", decode_approximate<log2f>},
                                                      {"ex2", decode_approximate<exp2f>},
                                                      {"tanh", decode_approximate<tanhf>},
                                                      {"neg", decode_sign<std::negate<>>},
                                                      {"abs", decode_float_abs},
                                                      {"copysign", decode_copysign},
                                                      {"min", decode_extreme<false>},
                                                      {"max", decode_extreme<true>},
                                                      {"testp", decode_testp}});

}  // namespace

Opcodes float_opcodes() { return kFloatOpcodes; }

}  // namespace ridge::vgpu
