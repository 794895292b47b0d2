// pack: one block repacks 16 rows from a file's layout into a row of tiles. It runs once, at load, behind the upload.
// embed: one block unpacks one token's row of a tiled table.

#include "low_bit_file_blocks.cuh"

namespace ridge::backends::cuda {
namespace {

constexpr int kPackWarps = kRowThreads / kWarpLanes;

// The lane's even and odd row. Null stands for a row of zeros.
using LaneRows = const uint8_t* [2];

template <Format kFormat>
RIDGE_INLINE float row_unit(int odd) {
  return odd ? layout_of(kFormat).odd_row_unit() : 1;
}

// The largest number that the row's power of two must keep within f16, over one run of 32 columns.
template <Format kFormat>
RIDGE_INLINE float run_peak(const PackParams& p, const uint8_t* row, int run, int odd) {
  if constexpr (kFormat == Format::kHalf) {
    float peak = 0;
    for (int i = 8 * run; i < 8 * run + 8; ++i) {
      peak = fmaxf(peak, peak_of(file_floats(row, i, p.columns, p.source)));
    }
    return peak;
  } else {
    constexpr Scales kScales = layout_of(kFormat).scales;
    const RunScales scales = FileRun<kFormat>(row, run).scales();
    const float largest_small = kScales == Scales::kSuperAffine        ? 63
                                : kScales == Scales::kSuperSymmetric   ? 128
                                : layout_of(kFormat).header_bytes != 0 ? 31
                                                                       : 1;
    const float m_weight = row_unit<kFormat>(odd) * (kScales == Scales::kAffine ? kCodeUnit / kOffsetUnit : 1.F);
    return fmaxf(fabsf(scales.d) * largest_small, fabsf(scales.m) * m_weight);
  }
}

RIDGE_INLINE void pack_floats(const PackParams& p, const LaneRows& rows, const float (&gain)[2], int run, char* slice) {
  for (int step = 0; step < kSliceSteps; ++step) {
    const int index = 8 * run + step;
    const auto load = [&](int odd) {
      return rows[odd] != nullptr ? file_floats(rows[odd], index, p.columns, p.source) * gain[odd] : float4{};
    };
    const float4 even = load(0), odd = load(1);
    at<uint4>(slice, step * kPlaneBytes + 16 * lane_index()) = {pack_halves(even.x, even.y), pack_halves(odd.x, odd.y),
                                                                pack_halves(even.z, even.w), pack_halves(odd.z, odd.w)};
  }
}

// The inverse of Codes::get.
template <int kBits>
RIDGE_INLINE void put_pair(Codes<kBits>& codes, int pair, int odd, uint32_t both) {
  if constexpr (kBits == 8) {
    codes.words[pair] |= both << 8 * odd;
  } else {
    codes.words[pair / 2] |= (both & 0x000f000fU) << (pair % 2 * 8 + 4 * odd);
    if constexpr (kBits > 4) {
      using High = HighBits<kBits>;
      const uint32_t high = (both & High::kEvenMask) << 4 * odd;
      codes.words[High::word(pair)] |= __funnelshift_l(high, high, High::rotation(pair));
    }
  }
}

template <int kBits>
RIDGE_INLINE void store_codes(const Codes<kBits>& codes, char* slice) {
  constexpr int kWords = Codes<kBits>::kWords;
  const uint32_t* w = codes.words;
#pragma unroll
  for (int i = 0; i + 4 <= kWords; i += 4) {
    at<uint4>(slice, i / 4 * kPlaneBytes + 16 * lane_index()) = {w[i], w[i + 1], w[i + 2], w[i + 3]};
  }
  if (kWords % 4 != 0) at<uint2>(slice, kWords / 4 * kPlaneBytes + 8 * lane_index()) = {w[kWords - 2], w[kWords - 1]};
}

// The inverse of LaneScales.
template <Format kFormat>
RIDGE_INLINE void store_scales(const RunScales (&rows)[2], const float (&gain)[2], char* tile, char* slice) {
  constexpr TileLayout kLayout = layout_of(kFormat);
  const int lane = lane_index();
  const RunScales &even = rows[0], &odd = rows[1];
  const uint32_t d = pack_halves(even.d * gain[0], odd.d * gain[1]);
  const auto m_times = [&](float factor) {
    return pack_halves(even.m * gain[0] * factor, odd.m * gain[1] * kLayout.odd_row_unit() * factor);
  };
  char* scales = slice + kLayout.code_bytes();
  char* header = tile + kLayout.header_offset();
  const bool writes_header = slice == tile && lane % 4 == 0;
  if constexpr (kLayout.scales == Scales::kSymmetric) {
    at<uint32_t>(scales, 4 * lane) = d;
  } else if constexpr (kLayout.scales == Scales::kAffine) {
    at<uint2>(scales, 8 * lane) = {d, m_times(kCodeUnit / kOffsetUnit)};
  } else if constexpr (kLayout.scales == Scales::kSuperAffine) {
    const auto byte = [](const RunScales& row) { return row.small[0] | row.small[1] >> 4 << 6; };
    at<uint16_t>(scales, 2 * lane) = byte(even) | byte(odd) << 8;
    at<uint8_t>(scales, 2 * kWarpLanes + lane) = (even.small[1] & 15) | (odd.small[1] & 15) << 4;
    if (writes_header) at<uint2>(header, 8 * (lane / 4)) = {d, m_times(-1.F)};
  } else if constexpr (kLayout.scales == Scales::kPowerOfTwo) {
    at<uint16_t>(scales, 2 * lane) = __byte_perm(d, 0, 0x31);
  } else if constexpr (kLayout.scales == Scales::kSuperNibbles) {
    at<uint32_t>(scales, 4 * lane) = even.small[0] | even.small[1] << 8 | odd.small[0] << 16 | odd.small[1] << 24;
    if (writes_header) at<uint2>(header, 8 * (lane / 4)) = {d, m_times(-1.F)};
  } else {
    if constexpr (kLayout.scales == Scales::kSuperOdd && kLayout.runs == 1) {
      at<uint8_t>(scales, lane) = even.small[0] | odd.small[0] << 4;
    } else if constexpr (kLayout.scales == Scales::kSuperOdd) {
      at<uint16_t>(scales, 2 * lane) = even.small[0] | even.small[1] << 4 | odd.small[0] << 8 | odd.small[1] << 12;
    } else {
      const auto bytes = [](const RunScales& row) -> uint32_t {
        return (row.small[0] + 128) | (row.small[1] + 128) << 16;
      };
      using Bytes = std::conditional_t<kLayout.runs == 1, uint16_t, uint32_t>;
      at<Bytes>(scales, sizeof(Bytes) * lane) = bytes(even) | bytes(odd) << 8;
    }
    if (writes_header) at<uint32_t>(header, 4 * (lane / 4)) = d;
  }
}

template <Format kFormat>
RIDGE_INLINE void pack_blocks(const PackParams& p, const LaneRows& rows, const float (&gain)[2], int run, char* tile,
                              char* slice) {
  constexpr TileLayout kLayout = layout_of(kFormat);
  LaneCodes<kFormat> codes{};
  RunScales scales[2];
#pragma unroll
  for (int odd = 0; odd < 2; ++odd) {
    if (rows[odd] == nullptr || 32 * run >= p.columns) continue;
    const FileRun<kFormat> source(rows[odd], run);
    scales[odd] = source.scales();
    if constexpr (is_common(kFormat)) {
#pragma unroll
      for (int pair = 0; pair < 16; ++pair) {
        put_pair(codes, pair, odd, source.code(2 * pair) | source.code(2 * pair + 1) << 16);
      }
    } else {
      source.put(codes, odd);
    }
  }
  store_codes(codes, slice);
  if constexpr (kLayout.tail_bytes != 0) {
    at<typename LaneCodes<kFormat>::Tail>(slice, kLayout.tail_offset() + kLayout.tail_bytes * lane_index()) =
        codes.tail;
  }
  store_scales<kFormat>(scales, gain, tile, slice);
}

template <Format kFormat>
RIDGE_INLINE void pack_row_tile(const PackParams& p, float (&peaks)[kPackWarps][kTileRows]) {
  constexpr TileLayout kLayout = layout_of(kFormat);
  const int lane = lane_index(), warp = warp_index();
  const int pair = blockIdx.x * (kTileRows / 2) + lane / 4;
  const LaneRows rows = {pair < p.even_rows ? p.even + pair * p.pair_bytes : nullptr,
                         pair < p.odd_rows ? p.odd + pair * p.pair_bytes : nullptr};
#pragma unroll
  for (int odd = 0; odd < 2; ++odd) {
    float peak = 0;
#pragma unroll 1
    for (int run = 4 * warp + lane % 4; rows[odd] != nullptr && 32 * run < p.columns; run += 4 * kPackWarps) {
      peak = fmaxf(peak, run_peak<kFormat>(p, rows[odd], run, odd));
    }
    peak = warp_max<4>(peak);
    if (lane % 4 == 0) peaks[warp][lane / 4 * 2 + odd] = peak;
  }
  __syncthreads();

  float gain[2];
  RowPair row_pair;
#pragma unroll
  for (int odd = 0; odd < 2; ++odd) {
    float peak = 0;
    for (int other = 0; other < kPackWarps; ++other) peak = fmaxf(peak, peaks[other][lane / 4 * 2 + odd]);
    const HalfRange range(peak);
    const float* bias = odd ? p.odd_bias : p.even_bias;
    gain[odd] = range.scale;
    row_pair.factor[odd] = range.unscale / (kFormat == Format::kHalf ? 1.F : kCodeUnit * row_unit<kFormat>(odd));
    row_pair.bias[odd] = bias != nullptr && rows[odd] != nullptr ? bias[pair * p.pair_biases] : 0.F;
  }
  if (warp == 0 && lane % 4 == 0) p.matrix.row_pairs[pair] = row_pair;

  char* tiles = const_cast<char*>(p.matrix.tiles) + int64_t{blockIdx.x} * p.matrix.column_tiles * kLayout.tile_bytes();
#pragma unroll 1
  for (int index = warp; index < p.matrix.column_tiles * kLayout.slices; index += kPackWarps) {
    char* tile = tiles + index / kLayout.slices * kLayout.tile_bytes();
    char* slice = tile + index % kLayout.slices * kLayout.slice_bytes();
    if constexpr (kFormat == Format::kHalf) {
      pack_floats(p, rows, gain, 4 * index + lane % 4, slice);
    } else {
      pack_blocks<kFormat>(p, rows, gain, 4 * index + lane % 4, tile, slice);
    }
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kRowThreads) pack(const __grid_constant__ PackParams p) {
  __shared__ float peaks[kPackWarps][kTileRows];
  with_format<AllFormats>(p.matrix.format, [&](auto tag) { pack_row_tile<tag.kFormat>(p, peaks); });
}

extern "C" __global__ void __launch_bounds__(kRowThreads) embed(const __grid_constant__ EmbedParams p) {
  start_next_kernel();
  wait_for_inputs();
  int token = p.rows[blockIdx.x].token;
  // A step that could not sample has failed, and its successor's result is dropped: any row will do.
  if (token < 0) token = max(p.sampled[-1 - token], 0);
  const int index = blockIdx.y * kPackWarps + warp_index();
  const int column = index * kSliceColumns + lane_index() % 4 * 32;
  if (lane_index() / 4 != token % kTileRows / 2 || column >= p.width) return;

  const int slices = layout_of(p.table.format).slices;
  const int64_t tile = int64_t{token / kTileRows} * p.table.column_tiles + index / slices;
  const float factor = p.table.row_pairs[token / 2].factor[token % 2];
  Fragment steps[kSliceSteps];
  with_format<AllFormats>(p.table.format, [&](auto tag) {
    unpack<tag.kFormat>(p.table.tiles + tile * p.table.tile_bytes, index % slices, steps);
  });
  auto* output = reinterpret_cast<float4*>(p.output + int64_t{blockIdx.x} * p.stride + column);
#pragma unroll
  for (int step = 0; step < kSliceSteps; ++step) {
    const float2 low = __half22float2(halves_of(token % 2 ? steps[step][1] : steps[step][0]));
    const float2 high = __half22float2(halves_of(token % 2 ? steps[step][3] : steps[step][2]));
    if (column + 4 * step < p.width) output[step] = float4{low.x, low.y, high.x, high.y} * factor;
  }
}

}  // namespace ridge::backends::cuda
