// Adds vdpbf16ps to the AVX-512 kernels: BF16 weights times activations rounded to BF16, summed in f32 in column order.
// One token is bound by memory, and many by the multipliers.
#include "backends/cpu/kernels/bf16_pairs.h"

namespace ridge::backends::cpu::RIDGE_ISA {
namespace {

// `later` may be null.
template <int kTokens>
void multiply_tile(const std::byte* weights, int pairs, LaterPairs* later, const std::byte* x, float* sums) {
  Floats tile[kTokens * kPanelVectors];
  RIDGE_UNROLL
  for (int i = 0; i < kTokens * kPanelVectors; ++i) tile[i] = load<Floats>(sums + i * kLanes);
  for (int pair = 0; pair < pairs; ++pair, weights += kPairBytes, x += sizeof(uint32_t)) {
    if (pair > 0 && pair % kGroupPairs == 0) x += kPartBytes;  // the remainders would cost all that this gains
    if (later != nullptr) later->request_one();
    const __m512bh rows[] = {load<__m512bh>(weights), load<__m512bh>(weights + sizeof(Words))};
    RIDGE_UNROLL
    for (int i = 0; i < kTokens * kPanelVectors; ++i) {
      const auto two = as<__m512bh>(broadcast_word(x + i / kPanelVectors * kBf16TokenBytes));
      tile[i] = _mm512_dpbf16_ps(tile[i], rows[i % kPanelVectors], two);
    }
  }
  RIDGE_UNROLL
  for (int i = 0; i < kTokens * kPanelVectors; ++i) store(sums + i * kLanes, tile[i]);
}

void multiply_bf16(const PanelProduct& product) {
  LaterPairs later(product);
  for_each_bf16_chunk(product, [&](const std::byte* weights, int pairs, const std::byte* x, float* sums) {
    for_each_tile<kFloatTileTokens>(product.tokens, [&]<int kTokens>(int first) {
      multiply_tile<kTokens>(weights, pairs, first == 0 ? &later : nullptr, x + first * kBf16TokenBytes,
                             sums + first * kPanelRows);
    });
  });
}

}  // namespace

void extend(Kernels& kernels) {
  kernels.name = "AVX-512 BF16";
  kernels.round_to_bf16 = round_to_bf16;
  kernels.multiply_bf16 = multiply_bf16;
  kernels.spin_bf16 = spin_bf16<multiply_bf16>;
}

}  // namespace ridge::backends::cpu::RIDGE_ISA
