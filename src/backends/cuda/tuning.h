#pragma once

#include <string_view>
#include <vector>

#include "backends/common/backend.h"

namespace ridge::backends::cuda {

// The levers, and the numbers that shape launches. None changes what is computed beyond the order of sums.
struct Tuning {
  bool sm90 = true;
  bool sm80 = true;
  bool replay = true;
  bool dependent_launch = true;
  bool pacing = true;
  bool lookahead = true;
  bool integer_decode = true;
  bool integer_mma = true;
  bool int8_prefill = true;
  bool matvec = true;
  bool chained_matvec = true;
  bool shared_expert = true;
  bool split_k = true;
  bool split_kv = true;
  bool decode_attention = true;
  bool staged_attention = true;
  bool streaming = true;
  bool handshake = true;
  bool chunked_delta = true;

  int matvec_tokens = 8;
  int matvec_warps = 8;
  int matvec_min_warps = 6;

  int matvec_ring_kb = 72;  // more in flight only delays the loads that others wait for
  int matvec_slot_bytes = 2000;
  int matvec_splits = 1;     // the fewest to try
  int any_warps = 12;        // takes the place of matvec_warps for one token and formats that are not common
  int codebook_copies = 32;  // that a matvec keeps in shared memory, where they fit in a seventh of it
  int lookahead_kb = 6000;
  int chained_percent = 40;  // of a step's matvecs, that must get a handoff for any to be chained
  int chained_pass_tiles = 8;
  int ordered_warps_per_sm = 6;  // that a matrix's segments should keep busy
  int matmul_tokens = 0;         // these four are chosen by estimated time when 0
  int matmul_warps = 0;
  int matmul_splits = 0;
  int matmul_stages = 0;
  int matmul_slots = 4;
  int int8_below_rate = 1024;  // f16 FLOPs of an SM in a cycle, up to which int8 prefill is the faster
  int int8_min_tokens = 17;
  int expert_matvec_tokens = 8;
  int expert_warps = 12;
  int expert_ring_kb = 112;
  int expert_early_slots = 2;
  int expert_yield = 0;    // percent of the time that the up phase needs to read its weights
  int grouped_tokens = 0;  // these two follow an expert's mean share of the tokens when 0
  int grouped_warps = 0;
  int grouped_stages = 4;
  int grouped_slots = 6;
  int decode_warps = 8;
  int decode_chunks_per_split = 8;
  int ordered_chunks_per_split = 24;  // more, since every row of a batch has all its splits
  int decode_blocks_per_sm = 2;
  int decode_rows = 64;        // the most of a span that attend_decode serves
  int decode_min_queries = 1;  // of a block, where SMs are to spare
  int decode_blend_kb = 256;   // of partial sums, past which a kernel of its own blends them
  int decode_early_kb = 4096;  // of a layer's keys, up to which L2 is asked for a second chunk before q exists
  int store_run = 8;           // the most heads that a warp of rotate_store takes
  int prefill_warps = 12;
  int prefill_stages = 3;
  int stream_rows = 0;            // the fewest for which host weights stream; 0 asks the cost model
  int delta_recurrent_rows = 24;  // of a span, up to which chunks do not pay

  bool operator==(const Tuning&) const = default;
};

std::vector<Lever> all_levers();

// Turns off the levers in `disabled`, and ignores names that are not this backend's.
Tuning disable_levers(const LeverSet& disabled, Tuning tuning = {});

// Applies "name=number,name=number". Throws UsageError for an unknown name or a number out of its range.
Tuning apply_settings(std::string_view settings, Tuning tuning);

}  // namespace ridge::backends::cuda
