// Arithmetic on the bytes or half-words of a register: dot products, and the SIMD video instructions.
#include <algorithm>

#include "vgpu/execute/instructions/compare.h"
#include "vgpu/execute/instructions/elementwise.h"

namespace ridge::vgpu {
namespace {

int32_t element(uint32_t word, uint32_t index, uint32_t bits, bool is_signed) {
  const uint32_t top = word << (32 - bits * (index + 1));
  return is_signed ? static_cast<int32_t>(top) >> (32 - bits) : static_cast<int32_t>(top >> (32 - bits));
}

Type sign_type(Decoder& decoder) { return decoder.type({Type::kU32, Type::kS32}); }

template <bool kSignedA, bool kSignedB>
Operation dot4() {
  return vectorised([](uint32_t a, uint32_t b, uint32_t c) {
    const auto term = [&](uint32_t i) { return element(a, i, 8, kSignedA) * element(b, i, 8, kSignedB); };
    return c + static_cast<uint32_t>(term(0) + term(1) + term(2) + term(3));
  });
}

void decode_dp4a(Decoder& decoder) {
  const bool signed_a = sign_type(decoder) == Type::kS32;
  const bool signed_b = sign_type(decoder) == Type::kS32;
  elementwise(decoder, signed_a ? (signed_b ? dot4<true, true>() : dot4<true, false>())
                                : (signed_b ? dot4<false, true>() : dot4<false, false>()));
}

void decode_dp2a(Decoder& decoder) {
  decoder.form().mode = 2 * decoder.require({"lo", "hi"});
  decoder.form().type = sign_type(decoder);
  decoder.form().from = sign_type(decoder);
  elementwise(decoder, each_lane([](uint32_t a, uint32_t b, uint32_t c, Form f) {
                for (uint32_t i = 0; i < 2; ++i) {
                  c += element(a, i, 16, f.type == Type::kS32) * element(b, f.mode + i, 8, f.from == Type::kS32);
                }
                return c;
              }));
}

// Form::mode holds one of these, or kCompare plus the outcomes for which a comparison holds, and the flags.
enum Video : uint8_t { kAdd, kSubtract, kAverage, kDistance, kMin, kMax, kCompare = 16 };
enum VideoFlag : uint8_t { kSignedB = 64, kAccumulate = 128 };

int32_t video_element(int32_t a, int32_t b, uint32_t operation) {
  switch (operation) {
    case kAdd:
      return a + b;
    case kSubtract:
      return a - b;
    case kAverage:
      return (a + b + (a + b >= 0 ? 1 : 0)) >> 1;
    case kDistance:
      return std::abs(a - b);
    case kMin:
      return std::min(a, b);
    case kMax:
      return std::max(a, b);
    default:
      return holds(a, b, operation - kCompare) ? 1 : 0;
  }
}

uint32_t video(uint32_t a, uint32_t b, uint32_t c, Form form) {
  const uint32_t bits = 32 / form.count;
  const int32_t least = form.type == Type::kS32 ? -(1 << (bits - 1)) : 0;
  uint32_t packed = 0;
  for (uint32_t i = 0; i < form.count; ++i) {
    int32_t value = video_element(element(a, i, bits, form.from == Type::kS32),
                                  element(b, i, bits, (form.mode & kSignedB) != 0), form.mode % kSignedB);
    if (form.saturate) value = std::clamp(value, least, least + (1 << bits) - 1);
    c += value;
    packed |= (value & ((1U << bits) - 1)) << i * bits;
  }
  return (form.mode & kAccumulate) != 0 ? c : packed;
}

template <Video kOperation>
void decode_video(Decoder& decoder) {
  Form& form = decoder.form();
  form.count = decoder.name().ends_with('4') ? 4 : 2;
  form.mode = kOperation;
  if (kOperation == kCompare) {
    form.mode += take_comparison(decoder, false);
  } else {
    form.type = sign_type(decoder);
  }
  form.from = sign_type(decoder);
  if (sign_type(decoder) == Type::kS32) form.mode |= kSignedB;
  if (decoder.accept("add")) form.mode |= kAccumulate;
  form.saturate = decoder.accept("sat");
  elementwise(decoder, each_lane([](uint32_t a, uint32_t b, uint32_t c, Form f) { return video(a, b, c, f); }));
}

constexpr auto kPackedOpcodes = std::to_array<Opcode>({{"dp4a", decode_dp4a},
                                                       {"dp2a", decode_dp2a},
                                                       {"vadd2", decode_video<kAdd>},
                                                       {"vadd4", decode_video<kAdd>},
                                                       {"vsub2", decode_video<kSubtract>},
                                                       {"vsub4", decode_video<kSubtract>},
                                                       {"vavrg2", decode_video<kAverage>},
                                                       {"vavrg4", decode_video<kAverage>},
                                                       {"vabsdiff2", decode_video<kDistance>},
                                                       {"vabsdiff4", decode_video<kDistance>},
                                                       {"vmin2", decode_video<kMin>},
                                                       {"vmin4", decode_video<kMin>},
                                                       {"vmax2", decode_video<kMax>},
                                                       {"vmax4", decode_video<kMax>},
                                                       {"vset2", decode_video<kCompare>},
                                                       {"vset4", decode_video<kCompare>}});

}  // namespace

Opcodes packed_opcodes() { return kPackedOpcodes; }

}  // namespace ridge::vgpu
