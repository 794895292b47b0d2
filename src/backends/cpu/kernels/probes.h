#pragma once

#include "backends/cpu/kernels/float_matmul.h"

// Loops that find what the memory and the multipliers deliver when nothing else is asked of them.
namespace ridge::backends::cpu::RIDGE_ISA {

inline uint32_t read(const std::byte* data, int64_t bytes, int streams) {
  const int64_t length = bytes / streams / kCacheLine * kCacheLine;
  Words seen{};
  for (int64_t at = 0; at < length; at += kCacheLine) {
    for (int stream = 0; stream < streams; ++stream) {
      const std::byte* line = data + stream * length + at;
      __builtin_prefetch(line + kPrefetchBytes / streams, 0, kWeightLocality);
      RIDGE_UNROLL
      for (size_t part = 0; part < kCacheLine; part += sizeof(Words)) seen |= load<Words>(line + part);
    }
  }
  return sum_of_lanes(seen);
}

// The dot products of the narrowest codes, with no unpacking and no scales.
inline double spin_int8() {
  constexpr int kRounds = 1 << 15;
  constexpr int kSteps = 8;
  Words codes[kSteps][kPanelVectors] = {};
  uint32_t activations[kSteps][kInt8TileTokens] = {};
  DotFor<15> dots[kInt8TileTokens][kPanelVectors];
  for (int round = 0; round < kRounds; ++round) {
    escape(codes);
    escape(activations);
    RIDGE_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      RIDGE_UNROLL
      for (int token = 0; token < kInt8TileTokens; ++token) {
        const Words four = broadcast_word(&activations[step][token]);
        dots[token][0].add(step, codes[step][0], four);
        dots[token][1].add(step, codes[step][1], four);
      }
    }
  }
  RIDGE_UNROLL
  for (int token = 0; token < kInt8TileTokens; ++token) {
    codes[token % kSteps][0] += as<Words>(dots[token][0].total() + dots[token][1].total());
  }
  escape(codes);
  return 2.0 * kRounds * kSteps * 4 * kInt8TileTokens * kPanelRows;
}

inline double spin_float() {
  constexpr int kRounds = 1 << 11;
  const Floats weights[kPanelVectors] = {};
  const float x[kFloatTileTokens][kChunkColumns] = {};
  float sums[kFloatTileTokens][kPanelRows] = {};
  const Strip<F32> strip{reinterpret_cast<const float*>(weights), 0, kChunkColumns, x[0]};
  for (int round = 0; round < kRounds; ++round) {
    multiply_strip<kFloatTileTokens, kChunkColumns>(strip, x[0], sums[0], kPanelRows);
    escape(sums);
  }
  return 2.0 * kRounds * kChunkColumns * kFloatTileTokens * kPanelRows;
}

}  // namespace ridge::backends::cpu::RIDGE_ISA
