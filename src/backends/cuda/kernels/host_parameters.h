#pragma once

#include "parameters.h"

// What the host passes to the kernels that work with nodes in host memory.
namespace ridge::backends::cuda {

inline constexpr int kExchangeThreads = 1024;
inline constexpr int kMaxExchangedValues = 4;

// In pinned memory. Both count a step's trips to the host, and each has one writer.
struct Handshake {
  alignas(64) int32_t sent;      // the card has written this many trips' inputs
  alignas(64) int32_t answered;  // and the host this many trips' outputs
};

// A value between the card and pinned memory, where it lies alike. Widths count fours of floats.
struct ValueCopy {
  Ptr<const float> from;
  Ptr<float> to;
  int32_t rows, width, stride;
};

struct ExchangeParams {
  Ptr<Handshake> handshake;
  ValueCopy copies[kMaxExchangedValues];
  int32_t trip;
};

inline constexpr int kMaxBlockBytes = 256;

// Restores rows as a file holds them from the CPU's panels. Byte b of a block of the row at `lane` of its panel lies at
// places[b] + lane * lane_bytes[b] in that block of the panel.
struct UnpanelParams {
  Ptr<const uint8_t> panels;  // from the panel of the first row
  Ptr<uint8_t> rows;          // at a multiple of 4, with room for a last whole word
  uint32_t bytes;             // to restore
  uint32_t first_row;         // within its slice
  uint32_t slice_rows;        // each slice of a stack starts a new panel
  uint32_t panel_rows, row_bytes, block_bytes;
  uint16_t places[kMaxBlockBytes];
  uint8_t lane_bytes[kMaxBlockBytes];
};

}  // namespace ridge::backends::cuda
