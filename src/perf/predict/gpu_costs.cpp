#include "perf/predict/gpu_costs.h"

#include <algorithm>
#include <array>
#include <map>
#include <queue>
#include <utility>

#include "backends/cuda/describe.h"
#include "backends/cuda/kernels/attention_parameters.h"
#include "backends/cuda/kernels/matrix_parameters.h"
#include "backends/cuda/kernels/parameters.h"
#include "backends/cuda/kernels/row_parameters.h"
#include "backends/cuda/kernels/sample_parameters.h"
#include "base/arithmetic.h"
#include "hardware/occupancy.h"
#include "perf/predict/cost_terms.h"

namespace ridge::perf {
namespace {

using namespace backends::cuda;
using enum Constant;
using hardware::NumberType;

constexpr double kHopperTensorFlops = 4096;  // of an SM in a cycle
constexpr double kMicrosecond = 1e-6;
// Each reads and writes its rows once, and does little else.
constexpr std::array kRowKernels{"embed",      "rms_norm",         "layer_norm", "combine",     "select_rows",
                                 "sum_splits", "summarise_logits", "mix_picks",  "delta_finish"};

int warps_of(const KernelLaunch& launch) { return launch.threads / kWarpLanes; }
// As in "matmul_f16_128".
int last_number(const KernelLaunch& launch) { return std::stoi(launch.name.substr(launch.name.rfind('_') + 1)); }

struct Matrices {
  double bytes = 0;
  double row_tiles = 0;
  double quantized = 0;  // shares of the row tiles
  double high_bits = 0;  // codes of 3, 5 or 6 bits, which lie in two planes
  double levels = 0;     // codes that pick one of 16 levels
  double codebook = 0;   // indices into a table in shared memory
};

Matrices matrices_in(const Projections& projections) {
  Matrices all;
  for (const Part& part : std::span(projections.parts, projections.count)) {
    const MatrixView& matrix = part.matrix;
    const TileLayout layout = layout_of(matrix.format);
    const int bits = layout.bits;
    all.bytes += 1.0 * matrix.row_tiles * matrix.column_tiles * matrix.tile_bytes;
    all.row_tiles += matrix.row_tiles;
    all.quantized += bits < 16 ? matrix.row_tiles : 0;
    all.high_bits += layout.coding == Coding::kPlain && (bits == 3 || bits == 5 || bits == 6) ? matrix.row_tiles : 0;
    all.levels += layout.coding == Coding::kLevels ? matrix.row_tiles : 0;
    all.codebook += layout.entries > 0 ? matrix.row_tiles : 0;
  }
  for (double* share : {&all.quantized, &all.high_bits, &all.levels, &all.codebook}) *share /= all.row_tiles;
  return all;
}

// The keys that a row at this position attends to, in units that start at multiples of `unit`.
int64_t key_units(int64_t first_position, int64_t last_position, int window, int unit) {
  return last_position / unit + 1 - std::max<int64_t>(first_position - window + 1, 0) / unit;
}

class Coster : CostTerms {
 public:
  explicit Coster(const PlannedStep& planned)
      : CostTerms{planned},
        sms_(step.card.sm_count),
        cycle_(1 / step.card.figures.clock_hz),
        byte_(1 / step.card.figures.read_bytes_per_s),
        unpaced_(step.overlapped && std::ranges::any_of(step.launches, [&](const KernelLaunch& launch) {
                   return launch.name.starts_with("attend_decode") && blocks_of(launch) > sms_;
                 })) {}

  Formula cost(const KernelLaunch& launch, const KernelWork& work) {
    const double bytes = work.bytes;
    const auto is = [&](std::string_view family) { return launch.name.starts_with(family); };
    const double weights_in_flight = std::exchange(last_matvec_bytes_, 0);
    const Term traffic{kRowTraffic, bytes * byte_};
    if (auto formula = delta_formula(*this, launch, work)) return std::move(*formula);
    if (auto formula = expert_formula(*this, launch, work)) return std::move(*formula);
    if (is("matvec")) return matvec(launch);
    if (is("matmul")) return matmul(launch);
    if (is("attend_decode")) return of_attention(attend_decode(launch, weights_in_flight), launch);
    if (is("attend_prefill")) return of_attention(attend_prefill(launch), launch);
    if (is("rotate_store")) return {{cycles(kRotateStart), cycles(kRotateHead, rotated_heads(launch)), traffic}};
    if (is("stage"))
      return {{start(kStageOverlapped, kStageAlone), cycles(kStageByte, bytes / blocks_of(launch)), traffic}};
    if (is("pick_token")) return {{cycles(kPick), cycles(kPickWave, 1.0 * launch.grid.x / sms_)}};
    if (is("fetch_step")) return begin_step();
    if (std::ranges::any_of(kRowKernels, is)) return {{start(kSmallOverlapped, kSmallAlone), traffic}};
    return roofline(work);
  }

 private:
  bool hopper() const { return step.target == 90; }

  // The constants come from f16 heads of up to 256 columns.
  Formula of_attention(Formula formula, const KernelLaunch& launch) const {
    const int cache = std::get<graph::Attention>(step.graph.nodes[launch.node].operation).cache;
    formula.fitted = last_number(launch) <= 256 && step.graph.caches[cache].type == graph::CacheType::kF16;
    return formula;
  }

  // For a kernel that has no formula of its own.
  Formula roofline(const KernelWork& work) const {
    return {
        {start(kSmallOverlapped, kSmallAlone)}, {{reading(kOne, work.bytes)}, tensor_limit(work.flops / sms_)}, false};
  }

  int resident_blocks(const KernelLaunch& launch, int most_warps) const {
    const hardware::BlockResources block{launch.threads, 0, static_cast<uint64_t>(launch.shared_bytes)};
    return std::max(std::min(most_warps / warps_of(launch), hardware::occupancy(step.card.sm, block).blocks_per_sm), 1);
  }

  Formula begin_step() const {
    const auto rows = static_cast<double>(step.shape.rows());
    if (rows == static_cast<double>(step.shape.spans.size())) return {{{kStepQueued, kMicrosecond}}};
    return {{{kStepAwaited, kMicrosecond}, {kStepRow, rows * kMicrosecond}}};
  }

  Formula matvec(const KernelLaunch& launch) {
    constexpr double kLongestIdleCycles = 6000;
    const auto params = parameters_of<MatvecParams>(launch);
    const Matrices matrices = matrices_in(params.projections);
    last_matvec_bytes_ = matrices.bytes;
    const int tokens = params.input.tokens, warps = warps_of(launch);
    const auto per_sm = static_cast<int>(ceil_div(blocks_of(launch), sms_));
    double slices = 0, block_bytes = 0;  // of the busiest SM, and of the busiest block
    for (const Part& part : std::span(params.projections.parts, params.projections.count)) {
      const double row_tiles = ceil_div(part.matrix.row_tiles, std::max(part.blocks, 1));
      slices = std::max(slices, row_tiles * params.slices * per_sm);
      block_bytes =
          std::max(block_bytes, row_tiles * part.matrix.column_tiles * part.matrix.tile_bytes / params.splits);
    }
    const double rings = 1.0 * params.stream.slots * params.stream.slot_bytes * warps * blocks_of(launch);
    const double prefetch = std::min(std::min(rings, matrices.bytes) * byte_, kLongestIdleCycles * cycle_);
    const bool integer = launch.name.find("f16") == std::string::npos;
    Formula formula{
        {start(kMatvecOverlapped, kMatvecAlone), cycles(kMatvecSeveral, tokens > 1),
         cycles(kMatvecStage, params.slices_per_warp * tokens), cycles(kMatvecSplit, params.splits > 1),
         cycles(kMatvecUnpaced, unpaced_)},
        {{{kOne, matrices.bytes * byte_}, {kMatvecPrefetch, step.overlapped ? -prefetch : 0}},
         {cycles(integer ? kMatvecInteger : kMatvecHalf, slices * matrices.quantized * kMatvecMaxWarps / warps),
          cycles(kMatvecHighBits, slices * matrices.high_bits), cycles(kLevelsMatvec, slices * matrices.levels),
          cycles(kCodebookMatvec, slices * matrices.codebook), cycles(kMatvecUnpacedSlice, slices * unpaced_)}}};
    if (hopper()) return formula;
    const int waves = ceil_div(per_sm, resident_blocks(launch, 2 * kMatvecMaxWarps));
    formula.resources.push_back(
        {cycles(step.target == 80 ? kMatvecAmpereByte : kMatvecTuringByte, block_bytes * waves)});
    return formula;
  }

  Formula matmul(const KernelLaunch& launch) const {
    constexpr double kHotTokens = 1024;  // a step this long holds the card at its power limit
    const auto params = parameters_of<MatmulParams>(launch);
    const Matrices matrices = matrices_in(params.projections);
    const bool int8 = launch.name.find("int8") != std::string::npos, whole = launch.grid.z == 1;
    const int tokens = last_number(launch), warps = warps_of(launch);
    const int token_bytes = int8 ? kInt8TokenBytes : kHalfTokenBytes;
    const int resident = resident_blocks(launch, matmul_max_warps(token_bytes, tokens, step.target));
    const double mean_blocks = 1.0 * blocks_of(launch) / sms_, slices = params.slices_per_split;
    // From here on, of the busiest SM.
    const int64_t blocks = ceil_div(blocks_of(launch), sms_);
    const double waves = ceil_div(blocks, resident), stores = 1.0 * blocks * warps * tokens;
    const double warp_slices = blocks * warps * slices, slice_flops = 2.0 * kTileRows * kSliceColumns * tokens;
    const double tensor = slice_flops / kHopperTensorFlops;
    const double slice_bytes = matrices.bytes / matrices.row_tiles / params.staged.slices;
    const double from_l2 = warp_slices * slice_bytes + blocks * slices * tokens * token_bytes;
    const double heat = std::min(params.tokens / kHotTokens, 1.0);
    const double crowding = step.overlapped && blocks % resident != 0 ? std::min(mean_blocks, 1.0) : 0;
    const Constant latency = hopper()            ? kMatmulHopperSlice
                             : step.target == 80 ? kMatmulAmpereSlice
                                                 : kMatmulTuringSlice;
    return {
        {cycles(kMatmulStart), cycles(kMatmulWave, 1.0 * blocks / resident), cycles(kMatmulWaveToken, waves * tokens),
         cycles(kMatmulGate, stores * (params.projections.gate != GateKind::kNone)),
         cycles(kMatmulResidual, stores * (params.projections.residual != 0 && whole))},
        {{{kOne, matrices.bytes * byte_}},
         tensor_limit(warp_slices * slice_flops, int8 ? NumberType::kInt8 : NumberType::kF16),
         {cycles(int8       ? kMatmulInt8
                 : hopper() ? kMatmulWgmma
                            : kMatmulMma,
                 warp_slices * tensor),
          cycles(kMatmulInt8Unpack, warp_slices * int8), cycles(kMatmulHighBits, warp_slices * matrices.high_bits),
          cycles(kLevelsMatmul, warp_slices * matrices.levels),
          cycles(kCodebookMatmul, warp_slices * matrices.codebook), cycles(latency, waves * slices),
          cycles(kMatmulCopyByte, from_l2 * !hopper()), cycles(kMatmulCrowded, crowding * warps * slices),
          cycles(kMatmulHotByte, heat * from_l2)}}};
  }

  Formula attend_decode(const KernelLaunch& launch, double weights_in_flight) const {
    constexpr double kMostInFlightPerSm = 90e3;
    const auto params = parameters_of<AttentionParams>(launch);
    const int head = last_number(launch), warps = warps_of(launch) / decode_team_warps(head);
    const int group = params.block_queries;
    const double chunk_bytes = kChunkKeys / 8.0 * params.key_group_bytes;
    const bool serves_all = std::ranges::none_of(step.launches, [&](const KernelLaunch& other) {
      return other.node == launch.node && other.name.starts_with("attend_prefill");
    });
    int64_t chunks = 1;  // of the deepest row
    double bytes = 0;
    for (const auto& [position, rows] : step.shape.spans) {
      if (rows > kFusedSpanRows && !serves_all) continue;
      const int64_t own = key_units(position, position + rows - 1, params.window, kChunkKeys);
      chunks = std::max(chunks, own);
      bytes += own * chunk_bytes * params.kv_heads;
    }
    const int64_t share = std::min(chunks, std::max<int64_t>(ceil_div(chunks, params.splits), params.chunks_per_split));
    const int64_t splits = ceil_div(chunks, share), blocks = ceil_div(params.jobs * splits, sms_);
    const double waves = ceil_div(blocks, resident_blocks(launch, 2 * kDecodeWarps));
    const double queued = step.overlapped ? std::min(weights_in_flight, kMostInFlightPerSm * sms_) : 0;
    const int early_chunks = step.overlapped ? warps : 0;  // fetched before the row exists
    const double blends = splits > 1 ? splits * ceil_div(group * head / 4, launch.threads) : 0;
    return {{start(kDecodeOverlapped, kDecodeAlone),
             {kDecodeBehindWeights, queued * byte_},
             cycles(kDecodeRotate, ceil_div(group + 2, warps_of(launch)) * head / 64.0),
             cycles(kDecodeWave, waves - 1),
             cycles(kDecodeSplit, splits > 1),
             cycles(kDecodeBlend, blends)},
            {{{kOne, bytes * byte_}},
             {cycles(kDecodeChunk, waves * (ceil_div(share, warps) - 1)), cycles(kDecodeWaveLatency, waves - 1)},
             {cycles(kDecodeByte, std::max<int64_t>(blocks * share - early_chunks, 0) * chunk_bytes)}}};
  }

  double rotated_heads(const KernelLaunch& launch) const {
    const auto params = parameters_of<AttentionParams>(launch);
    const double heads = params.store_run;
    return heads * ceil_div(blocks_of(launch) * warps_of(launch), sms_ * step.card.sm.max_warps);
  }

  struct PageLoad {
    double busiest = 0;  // pages that one SM attends to
    double mean = 0;
    double fullness = 0;  // of the fullest tile
  };

  // The longest blocks start first, each on the SM that is free first.
  PageLoad schedule_pages(int tile_rows, int kv_heads, int window) const {
    constexpr int64_t kBlockPages = 2;  // about what starting and ending a block takes
    PageLoad load;
    std::vector<int64_t> tiles;
    for (const auto& [position, rows] : step.shape.spans) {
      load.fullness = std::max(load.fullness, std::min(1.0 * rows / tile_rows, 1.0));
      for (int64_t row = 0; row < rows; row += tile_rows) {
        tiles.push_back(key_units(position + row, position + std::min(row + tile_rows, rows) - 1, window, kPageKeys));
      }
    }
    std::ranges::sort(tiles, std::greater());
    std::priority_queue<int64_t, std::vector<int64_t>, std::greater<>> ends({}, std::vector<int64_t>(sms_));
    int64_t last_end = 0;
    for (const int64_t pages : tiles) {
      load.mean += 1.0 * pages * kv_heads / sms_;
      for (int head = 0; head < kv_heads; ++head) {
        const int64_t end = ends.top() + pages + kBlockPages;
        ends.pop();
        ends.push(end);
        last_end = std::max(last_end, end);
      }
    }
    load.busiest = std::max<double>(last_end - kBlockPages * ceil_div(std::ssize(tiles) * kv_heads, sms_), load.mean);
    return load;
  }

  Formula attend_prefill(const KernelLaunch& launch) {
    const auto params = parameters_of<AttentionParams>(launch);
    const int head = last_number(launch), warps = warps_of(launch), queries = params.block_queries;
    const int tile_rows = std::max(queries / params.group, 1);
    const auto [known, is_new] = page_loads_.try_emplace({tile_rows, params.kv_heads, params.window});
    if (is_new) known->second = schedule_pages(tile_rows, params.kv_heads, params.window);
    const PageLoad& load = known->second;
    const double page_flops = 4.0 * queries * kPageKeys * head, tensor = page_flops / kHopperTensorFlops;
    const double waves = ceil_div(blocks_of(launch), sms_);
    double bytes = 0;
    for (const auto& [position, rows] : step.shape.spans) {
      bytes += 1.0 * key_units(position, position + rows - 1, params.window, 1) * params.kv_heads *
               params.key_group_bytes / 8;
    }
    return {{cycles(kPrefillStart), cycles(kPrefillColumns, head / 64.0),
             cycles(kPrefillWave, waves * load.fullness * head / 64)},
            {{{kOne, bytes * byte_}},
             tensor_limit(load.busiest * page_flops, NumberType::kF16),
             {cycles(hopper() ? kPrefillWgmma : kPrefillMma, load.busiest * tensor),
              cycles(kPrefillSoftmax, load.busiest * warps), cycles(kPrefillWidePage, load.busiest * (head > 128)),
              cycles(kPrefillHot, load.mean * tensor)}}};
  }

  int sms_;
  double cycle_, byte_;  // in seconds
  bool unpaced_;
  double last_matvec_bytes_ = 0;  // of the launch before, if it was one
  std::map<std::array<int, 3>, PageLoad> page_loads_;
};

}  // namespace

std::vector<Formula> gpu_formulas(const PlannedStep& step, std::span<const KernelWork> works) {
  Coster coster(step);
  std::vector<Formula> formulas;
  formulas.reserve(step.launches.size());
  for (size_t i = 0; i < step.launches.size(); ++i) formulas.push_back(coster.cost(step.launches[i], works[i]));
  return formulas;
}

}  // namespace ridge::perf
