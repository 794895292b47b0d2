// Adds AMX to the AVX-512 kernels. A tile of sums is up to 16 tokens by one vector of rows, and a panel's codes or
// pairs already lie as the tiles of weights want them.
//
// Registers 0 to 3 hold sums, 4 and 5 activations, and 6 and 7 the two vectors of weights. GCC's intrinsics take these
// as literals, and do not tell the compiler what memory they read, hence each escape().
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

RIDGE_INLINE void load_weights(const void* weights) {
  _tile_loadd(6, weights, kPanelBytes);
  _tile_loadd(7, static_cast<const std::byte*>(weights) + kRowBytes, kPanelBytes);
}

using Weights = UnpackedGroup<Dot, Int8Group::kValues>;
using Dots = PanelDots[kInt8TileTokens];
constexpr int kRegisterTiles = kMatrixUnitTokens / kInt8TileTokens;

// Even and odd groups have their own registers, and a group is stored while the next is multiplied.
RIDGE_INLINE void dot_groups(const Weights* weights, int groups, const Int8Group* x, Dots (*dots)[kRegisterTiles]) {
  for (int even = 0; even <= groups; even += 2) {
    if (even < groups) {
      _tile_loadd(4, x[even].codes, kTokenBytes);
      load_weights(weights[even].tile.steps);
      _tile_zero(0);
      _tile_zero(1);
      _tile_dpbsud(0, 4, 6);
      _tile_dpbsud(1, 4, 7);
    }
    if (even > 0) {
      _tile_stored(2, &dots[even - 1][0][0][0], kPanelBytes);
      _tile_stored(3, &dots[even - 1][0][0][1], kPanelBytes);
    }
    if (even + 1 < groups) {
      _tile_loadd(5, x[even + 1].codes, kTokenBytes);
      load_weights(weights[even + 1].tile.steps);
      _tile_zero(2);
      _tile_zero(3);
      _tile_dpbsud(2, 5, 6);
      _tile_dpbsud(3, 5, 7);
    }
    if (even < groups) {
      _tile_stored(0, &dots[even][0][0][0], kPanelBytes);
      _tile_stored(1, &dots[even][0][0][1], kPanelBytes);
    }
  }
}

RIDGE_INLINE void scale_groups(const Weights* weights, int groups, const Int8Group* x, const Dots* dots,
                               PanelSums* totals) {
  constexpr int kShare = kInt8TileTokens * sizeof(Int8Group);
  const auto* later_tile = reinterpret_cast<const std::byte*>(x + kMatrixUnitTokens * kChunkGroups);
  PanelSums sums[kInt8TileTokens];
  RIDGE_UNROLL
  for (int i = 0; i < kInt8TileTokens * kPanelVectors; ++i) sums[i / 2][i % 2] = totals[i / 2][i % 2];
  for (int group = 0; group < groups; ++group) {
    prefetch<kShare>(later_tile + group * kShare);
    GroupInput<Int8Group::kValues>(x, group).add<Dot::kCentre>(dots[group * kRegisterTiles], weights[group].affines,
                                                               sums);
  }
  RIDGE_UNROLL
  for (int i = 0; i < kInt8TileTokens * kPanelVectors; ++i) totals[i / 2][i % 2] = sums[i / 2][i % 2];
}

// Each group has its own scales, so its dot products go through memory to the vector units, which bound the speed.
// They run at half their rate while a tile is at work, so the two take turns, a chunk at a time.
void multiply_unpacked(const UnpackedProduct& product) {
  const auto* weights = static_cast<const Weights*>(product.weights);
  configure(kMatrixUnitTokens, Int8Group::kValues);
  Dots dots[kChunkGroups][kRegisterTiles];
  for (int first = 0; first < product.tokens; first += kMatrixUnitTokens) {
    const Int8Group* x = product.activations + first * kChunkGroups;
    PanelSums* sums = reinterpret_cast<PanelSums*>(product.sums) + first;
    dot_groups(weights, product.groups, x, dots);
    for (int tile = 0; tile < kRegisterTiles; ++tile, x += kInt8TileTokens * kChunkGroups, sums += kInt8TileTokens) {
      scale_groups(weights, product.groups, x, &dots[0][tile], sums);
    }
  }
  _tile_release();
}

// Both parts of each activation are multiplied, which keeps 16 of its bits where BF16 alone has 8.
// A tile sums in its own order, so even one token uses the tiles, and gets the bits that it would in a batch.
void multiply_bf16(const PanelProduct& product) {
  int configured = 0;
  LaterPairs later(product);
  for_each_bf16_chunk(product, [&](const std::byte* weights, int pairs, const std::byte* x, float* sums) {
    for (int first = 0; first < product.tokens; first += kMatrixUnitTokens) {
      const int tokens = smaller(product.tokens - first, kMatrixUnitTokens);
      if (tokens != configured) configure(tokens, kRowBytes);
      configured = tokens;
      float* own = sums + first * kPanelRows;
      _tile_loadd(0, own, kPanelBytes);
      _tile_loadd(1, own + kLanes, kPanelBytes);
      const std::byte* parts = x + first * kBf16TokenBytes;
      for (int pair = 0; pair < pairs; pair += kGroupPairs, parts += 2 * kPartBytes) {
        for (int i = 0; first == 0 && i < kGroupPairs; ++i) later.request_one();
        _tile_loadd(4, parts, kBf16TokenBytes);
        load_weights(weights + pair * kPairBytes);
        _tile_dpbf16ps(0, 4, 6);
        _tile_dpbf16ps(1, 4, 7);
        _tile_loadd(5, parts + kPartBytes, kBf16TokenBytes);
        _tile_dpbf16ps(0, 5, 6);
        _tile_dpbf16ps(1, 5, 7);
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
  const Weights weights[kChunkGroups] = {};
  const Int8Group x[kTokens * kChunkGroups] = {};
  alignas(kCacheLine) float sums[kTokens * kPanelRows] = {};
  for (int round = 0; round < kRounds; ++round) {
    escape(weights);
    escape(x);
    multiply_unpacked({weights, kChunkGroups, x, kTokens, sums});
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
