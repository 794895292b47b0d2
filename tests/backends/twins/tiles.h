#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// AMX's tile registers in software, after the operations in Intel's Software Developer's Manual. Where the processor
// would fault, as on tiles whose shapes do not agree, this aborts.
namespace ridge::test::tiles {

inline constexpr int kCount = 8;
inline constexpr int kMostRows = 16;
inline constexpr int kMostRowBytes = 64;

struct Tile {
  int rows = 0;  // 0 if it is not configured
  int row_bytes = 0;
  uint8_t bytes[kMostRows][kMostRowBytes] = {};

  template <class T>
  T get(int row, int index) const {
    T value;
    std::memcpy(&value, &bytes[row][index * sizeof(T)], sizeof(T));
    return value;
  }
};

inline thread_local Tile registers[kCount];

inline void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "AMX would fault: %s\n", rule);
  std::abort();
}

inline Tile& configured(int number) {
  require(registers[number].rows != 0, "a tile must be configured before its use");
  return registers[number];
}

// Sets each sum to add(it, its row, its column, A, B).
template <class Sum, class Add>
void multiply(int sums, int first, int second, const Add& add) {
  Tile& c = configured(sums);
  const Tile& a = configured(first);
  const Tile& b = configured(second);
  require(sums != first && sums != second && first != second, "a product takes three different tiles");
  require(c.rows == a.rows && c.row_bytes == b.row_bytes && a.row_bytes == 4 * b.rows && c.row_bytes % 4 == 0,
          "the shapes of a product must agree");
  for (int m = 0; m < c.rows; ++m) {
    for (int n = 0; n < c.row_bytes / 4; ++n) {
      const Sum sum = add(c.get<Sum>(m, n), m, n, a, b);
      std::memcpy(&c.bytes[m][4 * n], &sum, sizeof sum);
    }
  }
}

inline float flushed(float x) { return x > -0x1p-126F && x < 0x1p-126F ? 0 : x; }
inline float widened(uint16_t bf16) { return flushed(__builtin_bit_cast(float, uint32_t{bf16} << 16)); }

}  // namespace ridge::test::tiles

inline void _tile_release() {
  for (auto& tile : ridge::test::tiles::registers) tile = {};
}

inline void _tile_loadconfig(const void* config) {
  using namespace ridge::test::tiles;
  uint8_t bytes[64];
  std::memcpy(bytes, config, sizeof bytes);
  require(bytes[0] == 1, "the palette must be 1");
  for (int at = 1; at < 64; ++at) {
    const bool shape = (at >= 16 && at < 16 + 2 * kCount) || (at >= 48 && at < 48 + kCount);
    require(shape || bytes[at] == 0, "reserved bytes must be 0");
  }
  for (int number = 0; number < kCount; ++number) {
    const Tile& tile = registers[number] = {bytes[48 + number], bytes[16 + 2 * number] | bytes[17 + 2 * number] << 8};
    require(tile.rows <= kMostRows && tile.row_bytes <= kMostRowBytes && (tile.rows == 0) == (tile.row_bytes == 0),
            "a tile has up to 16 rows of up to 64 bytes");
  }
}

inline void _tile_zero(int number) {
  auto& tile = ridge::test::tiles::configured(number);
  std::memset(tile.bytes, 0, sizeof tile.bytes);
}

inline void _tile_loadd(int number, const void* base, int64_t stride) {
  _tile_zero(number);
  auto& tile = ridge::test::tiles::configured(number);
  for (int row = 0; row < tile.rows; ++row) {
    std::memcpy(tile.bytes[row], static_cast<const char*>(base) + row * stride, tile.row_bytes);
  }
}

inline void _tile_stored(int number, void* base, int64_t stride) {
  const auto& tile = ridge::test::tiles::configured(number);
  for (int row = 0; row < tile.rows; ++row) {
    std::memcpy(static_cast<char*>(base) + row * stride, tile.bytes[row], tile.row_bytes);
  }
}

// Signed bytes times unsigned ones.
inline void _tile_dpbsud(int sums, int first, int second) {
  using namespace ridge::test::tiles;
  multiply<int32_t>(sums, first, second, [](int32_t sum, int m, int n, const Tile& a, const Tile& b) {
    for (int k = 0; k < a.row_bytes; ++k) sum += a.get<int8_t>(m, k) * b.get<uint8_t>(k / 4, 4 * n + k % 4);
    return sum;
  });
}

// Even and odd columns are summed apart. A product of two BF16 is exact, so fusing would change nothing.
inline void _tile_dpbf16ps(int sums, int first, int second) {
  using namespace ridge::test::tiles;
  multiply<float>(sums, first, second, [](float sum, int m, int n, const Tile& a, const Tile& b) {
    float halves[2] = {};
    for (int k = 0; k < a.row_bytes / 2; ++k) {
      const float product = widened(a.get<uint16_t>(m, k)) * widened(b.get<uint16_t>(k / 2, 2 * n + k % 2));
      halves[k % 2] = flushed(halves[k % 2] + product);
    }
    return flushed(flushed(sum) + flushed(halves[0] + halves[1]));
  });
}
