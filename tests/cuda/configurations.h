#pragma once

#include <ostream>
#include <string>
#include <vector>

// What the virtual GPU runs. A new kernel needs a row here whose settings and cases reach it.
namespace ridge::test {

struct Target {
  int number;
  std::string card;
};

inline std::ostream& operator<<(std::ostream& stream, const Target& target) { return stream << target.card; }

inline std::vector<Target> targets() { return {{90, "h100-sxm"}, {80, "rtx-3060"}, {75, "t4"}}; }

struct Configuration {
  std::string settings;            // as in RIDGE_CUDA_TUNING
  std::vector<std::string> cases;  // parts of the names that `ridge check --list` prints; "" is in them all
  // If not 0, the card has only this many SMs. The blocks of a small case then get as many tiles as those of a real
  // model do on the whole card, and go round their rings.
  int sm_count = 0;
};

// Every target runs every row. A row count such as "/33x" picks one case of each block type.
inline std::vector<Configuration> configurations() {
  const std::string f16 = "int8-prefill=0,", int8 = "int8_below_rate=1000000,int8_min_tokens=2,";
  return {
      {"", {""}},
      {"", {"/1x", "/2x", "/5x", "/8x", "x2051", "attention/many-sequences/", "attention/depth-"}, 3},

      {"", {"sample/shaped/"}, 3},

      {"stream_rows=2", {"offload/steps/"}},
      {"streaming=0", {"offload/invariance/"}},

      {"integer-mma=0", {"/1x"}, 3},
      {"integer-decode=0", {"/1x"}, 3},
      {"matvec_warps=3,matvec_ring_kb=1,matvec_slot_bytes=1", {"/residual/1x", "/gate/1x", "/5x"}, 2},
      {"codebook_copies=4,any_warps=3,matvec_ring_kb=1", {"/gate/outliers/1x"}, 2},
      {"matvec_splits=2", {"/plain/outliers/7x", "overlap/F16/"}, 4},
      {"matvec_splits=3", {"/plain/sparse/7x"}},
      {"", {"chain/"}, 3},
      {"chained_percent=0,matvec_ring_kb=1,chained_pass_tiles=3", {"chain/Q4_0", "/outliers/3x", "/tiny/4x"}, 5},
      {"chained-matvec=0", {"chain/Q4_0"}},
      {"matvec=0", {"/parts/1x", "/5x"}},
      {"ordered_warps_per_sm=0", {"generated/Q4_K", "generated/Q5_0"}, 2},
      {"ordered_warps_per_sm=16,matvec_splits=2", {"generated/Q4_K", "generated/Q5_0"}, 4},

      {f16 + "matmul_tokens=16,matmul_warps=16,matmul_splits=1", {"/33x", "x4352x"}},
      {f16 + "matmul_tokens=32,matmul_warps=12,matmul_splits=2", {"/33x", "/17x"}},
      {f16 + "matmul_tokens=48", {"/sparse/66x"}},
      {f16 + "matmul_tokens=64,matmul_warps=4,matmul_splits=3", {"/70x", "x4352x"}},
      {f16 + "matmul_tokens=64", {"IQ3_S/plain/full-range/18x"}},
      {f16 + "matmul_tokens=80", {"/70x"}},
      {f16 + "matmul_tokens=96", {"/sparse/66x"}},
      {f16 + "matmul_tokens=128,matmul_warps=8,matmul_splits=1", {"/150x", "/18x"}},
      {f16 + "matmul_tokens=128,matmul_warps=4,matmul_splits=2", {"/sparse/66x"}},
      {f16 + "matmul_tokens=144,matmul_warps=4", {"Q4_K/plain/sparse/66x", "/150x"}},
      {f16 + "matmul_tokens=160", {"Q6_K/plain/sparse/66x", "F16/plain/sparse/66x"}},
      {f16 + "matmul_tokens=192,matmul_splits=2", {"Q4_K/plain/sparse/66x", "Q8_0/plain/sparse/66x"}},
      {int8 + "matmul_tokens=32,matmul_warps=8,matmul_splits=2", {"/33x", "/17x", "x4352x"}},
      {int8 + "matmul_tokens=64,matmul_warps=4,matmul_splits=1", {"/70x", "/66x", "/18x"}},

      {"", {"delta/many-sequences/", "small/residual_norm/runs", "small/gate/silu"}, 3},
      {"delta_recurrent_rows=1", {"delta/ragged/2-of-64/"}},

      {"", {"experts/Q4_K", "experts/Q8_0", "experts/heads/", "/invariant/"}, 2},
      {"expert_warps=3,expert_ring_kb=1,matvec_slot_bytes=1", {"+Q6_K/", "/shared/rows-1/", "/4800x"}, 3},
      {"grouped_tokens=128,grouped_stages=2,grouped_slots=2", {"/alike/"}, 2},

      {"decode_chunks_per_split=1,decode_blocks_per_sm=4", {"attention/ragged/", "/head-256/", "attention/depth-"}},
      {"decode_chunks_per_split=1,ordered_chunks_per_split=1,decode_blend_kb=0",
       {"depth-256/", "depth-832/", "drafts/head-64/group-3/"}},
      {"decode_min_queries=16", {"attention/ragged/head-128", "-latent", "drafts/head-64/group-3/"}},
      {"split-kv=0,decode_warps=3", {"attention/depth-"}},
      {"decode-attention=0,prefill_warps=4,prefill_stages=2", {"attention/ragged/", "stale-nan/", "depth-1088/"}},
  };
}

}  // namespace ridge::test
