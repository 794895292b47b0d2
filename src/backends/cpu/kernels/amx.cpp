// Adds AMX to the AVX-512 kernels. A tile of sums is up to 16 tokens by one vector of rows, and a panel's codes or
// pairs already lie as the tiles of weights want them.
//
// Registers 0 and 1 hold sums, 4 activations, and 6 and 7 the two vectors of weights. GCC's intrinsics take these as
// literals, and do not tell the compiler what memory they read, hence each escape().
#include "backends/cpu/kernels/bf16_pairs.h"
#include "backends/cpu/kernels/int8_groups.h"

namespace ridge::backends::cpu::RIDGE_ISA {
namespace {

constexpr int kRowBytes = sizeof(Words);  // of the widest tile
constexpr int kPanelBytes = kRowBytes * kPanelVectors;

// Shapes the registers for `tokens` tokens, each of `depth` bytes.
void configure(int tokens, int depth) {
  struct alignas(kCacheLine) {
    uint8_t palette = 1;
    uint8_t reserved[15] = {};
    uint16_t row_bytes[16] = {};
    uint8_t rows[16] = {};
  } shapes;
  for (int tile = 0; tile < 8; ++tile) {
    shapes.rows[tile] = tile < 6 ? tokens : depth / 4;
    shapes.row_bytes[tile] = tile == 4 || tile == 5 ? depth : kRowBytes;
  }
  escape(&shapes);
  _tile_loadconfig(&shapes);
  escape(&shapes);
}

RIDGE_INLINE void load_operands(const void* x, int x_stride, const void* weights) {
  _tile_loadd(4, x, x_stride);
  _tile_loadd(6, weights, kPanelBytes);
  _tile_loadd(7, static_cast<const std::byte*>(weights) + kRowBytes, kPanelBytes);
}

using Dots = PanelDots[kMatrixUnitTokens];

RIDGE_INLINE void start_dots() {
  _tile_zero(0);
  _tile_zero(1);
  _tile_dpbsud(0, 4, 6);
  _tile_dpbsud(1, 4, 7);
}

RIDGE_INLINE void store_dots(Dots& dots) {
  _tile_stored(0, &dots[0][0], kPanelBytes);
  _tile_stored(1, &dots[0][1], kPanelBytes);
}

// Each group has its own scales, so its dot products go through memory to the vector units. Those scale one group
// while the tiles multiply the next, and they bound the speed.
template <int kGroup>
void multiply_groups(const UnpackedProduct& product) {
  const auto* weights = static_cast<const UnpackedGroup<Dot, kGroup>*>(product.weights);
  configure(kMatrixUnitTokens, kGroup);
  Dots dots[2];
  for (int first = 0; first < product.tokens; first += kMatrixUnitTokens) {
    const Int8Group* x = product.activations + first * kChunkGroups;
    PanelSums* sums = reinterpret_cast<PanelSums*>(product.sums) + first;
    for (int group = 0; group <= product.groups; ++group) {
      if (group < product.groups) {
        load_operands(GroupInput<kGroup>(x, group).codes(), kTokenBytes, weights[group].tile.steps);
        start_dots();
      }
      if (const int done = group - 1; done >= 0) {
        GroupInput<kGroup>(x, done).template add<Dot::kCentre>(dots[done & 1], weights[done].affines, sums);
      }
      if (group < product.groups) store_dots(dots[group & 1]);
    }
  }
  _tile_release();
}

void multiply_unpacked(const UnpackedProduct& product) {
  (product.group_values == 16 ? multiply_groups<16> : multiply_groups<32>)(product);
}

// A tile sums in its own order, so even one token uses the tiles, and gets the bits that it would in a batch.
void multiply_bf16(const PanelProduct& product) {
  constexpr int kPairsAtOnce = kRowBytes / sizeof(uint32_t);
  int configured = 0;
  for_each_bf16_chunk(product, [&](const std::byte* weights, int pairs, const std::byte* x, float* sums) {
    for (int first = 0; first < product.tokens; first += kMatrixUnitTokens) {
      const int tokens = smaller(product.tokens - first, kMatrixUnitTokens);
      if (tokens != configured) configure(tokens, kRowBytes);
      configured = tokens;
      float* own = sums + first * kPanelRows;
      _tile_loadd(0, own, kPanelBytes);
      _tile_loadd(1, own + kLanes, kPanelBytes);
      for (int pair = 0; pair < pairs; pair += kPairsAtOnce) {
        if (first == 0) prefetch<kPairsAtOnce * kPairBytes, 2>(weights + (pairs + pair) * kPairBytes);
        load_operands(x + first * kBf16TokenBytes + pair * sizeof(uint32_t), kBf16TokenBytes,
                      weights + pair * kPairBytes);
        _tile_dpbf16ps(0, 4, 6);
        _tile_dpbf16ps(1, 4, 7);
      }
      _tile_stored(0, own, kPanelBytes);
      _tile_stored(1, own + kLanes, kPanelBytes);
    }
  });
  _tile_release();
}

// With the scaling, since the tiles alone are several times as fast as any block type lets them be.
double spin_int8() {
  constexpr int kRounds = 1 << 8;
  constexpr int kTokens = 4 * kMatrixUnitTokens;
  const UnpackedGroup<Dot, Int8Group::kValues> weights[kChunkGroups] = {};
  const Int8Group x[kTokens * kChunkGroups] = {};
  alignas(kCacheLine) float sums[kTokens * kPanelRows] = {};
  for (int round = 0; round < kRounds; ++round) {
    escape(weights);
    escape(x);
    multiply_unpacked({weights, kChunkGroups, Int8Group::kValues, x, kTokens, sums});
    escape(sums);
  }
  return 2.0 * kRounds * kChunkColumns * kTokens * kPanelRows;
}

}  // namespace

void extend(Kernels& kernels) {
  kernels.name = "AMX";
  kernels.spin_int8 = spin_int8;
  kernels.matrix_unit = multiply_unpacked;
  kernels.round_to_bf16 = round_to_bf16;
  kernels.multiply_bf16 = multiply_bf16;
  kernels.spin_bf16 = spin_bf16<multiply_bf16>;
}

}  // namespace ridge::backends::cpu::RIDGE_ISA
