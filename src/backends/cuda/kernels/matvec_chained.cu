// matvec_f16_chained: one block multiplies a few row tiles by 2 to 8 tokens, which come as a handoff and may leave as
// one. Every SM reads all of the input, so its bytes cost as the weights' do. A warp takes its own spans of columns
// straight from L2 into registers, and fetches the next while it multiplies one by the row tiles of a pass. Then a warp
// finishes each tile. Memory bandwidth bounds it.
// stage_handoff: makes a handoff from f32, where a chain starts.

#include "handoff.cuh"
#include "matvec.cuh"
#include "share_ring.cuh"

namespace ridge::backends::cuda {

#if RIDGE_AMPERE
namespace {

using ChainedFormats = FormatList<Format::kQ4_K, Format::kQ6_K, Format::kQ8_0, Format::kQ4_0, Format::kQ5_K,
                                  Format::kQ5_0, Format::kQ4_1, Format::kQ5_1>;

// A pass's pieces, each one span of one row tile, lie as [span][row tile], and the warps divide them evenly. The last
// pass is divided as the others are, and lacks some pieces.
struct Share {
  int pass_tiles;
  int span, tile;  // of the first piece
  int pieces;

  RIDGE_INLINE Share(const ChainedParams& p, const BlockWork& work, int warp)
      : pass_tiles(min(p.pass_tiles, work.row_tiles)) {
    const uint32_t all = p.spans * pass_tiles, first = warp * all / kMatvecMaxWarps;
    span = __shfl_sync(kAllLanes, first / pass_tiles, 0);  // see warp_index()
    tile = first - span * pass_tiles;
    pieces = (warp + 1) * all / kMatvecMaxWarps - first;
  }
};

// A warp's weights, which pass through a ring of its own a piece at a time.
class PieceStream {
 public:
  // Starts to fill the ring.
  RIDGE_INLINE PieceStream(const ChainedParams& p, const BlockWork& work, const Share& share, int warp)
      : shape_(p.streams[&work.part - p.projections.parts]),
        ring_(opaque_shared_memory() + shape_.ring_offset + warp * shape_.slots * shape_.slot_bytes),
        barriers_(opaque_shared_memory() + shape_.barrier_offset + warp * shape_.slots * kBarrierBytes),
        bytes_(piece_bytes(work.part.matrix, p.spans)),
        row_bytes_(p.spans * bytes_),
        pass_(work.part.matrix.tiles + int64_t{work.first_row_tile} * row_bytes_),
        tiles_left_(share.pieces > 0 ? work.row_tiles : 0),
        share_(share),
        rest_(share) {
    if (lane_index() < shape_.slots) barrier(lane_index()).init(kWarpLanes);
    __syncwarp();
#pragma unroll 1
    for (int slot = 0; slot < shape_.slots; ++slot) refill(slot);
  }

  RIDGE_INLINE const char* acquire() const {
    barrier(cursor_.index).wait(cursor_.phase);
    return ring_ + cursor_.index * shape_.slot_bytes;
  }

  // The warp must have stored a result of every load from the slot, so that no copy can overtake one. The fence of
  // finish_reading() would also wait for the next span's input.
  RIDGE_INLINE void release() {
    __syncwarp();
    refill(cursor_.index);
    cursor_.advance(shape_.slots);
  }

 private:
  RIDGE_INLINE CopyBarrier barrier(int slot) const { return CopyBarrier(barriers_ + slot * kBarrierBytes); }

  RIDGE_INLINE void refill(int slot) {
    if (tiles_left_ <= 0) return;
    barrier(slot).copy(ring_ + slot * shape_.slot_bytes, pass_ + (rest_.tile * row_bytes_ + rest_.span * bytes_),
                       bytes_, Reuse::kOnce, lane_index(), kWarpLanes);
#pragma unroll 1
    do advance();
    while (tiles_left_ > 0 && rest_.tile >= tiles_left_);
  }

  RIDGE_INLINE void advance() {
    if (++rest_.tile == share_.pass_tiles) rest_.tile = 0, ++rest_.span;
    if (--rest_.pieces > 0) return;
    rest_ = share_;
    pass_ += share_.pass_tiles * row_bytes_;
    tiles_left_ -= share_.pass_tiles;
  }

  const StreamShape& shape_;
  char* ring_;
  char* barriers_;
  RingCursor cursor_;
  int bytes_, row_bytes_;  // of a piece, and of a row tile
  const char* pass_;
  int tiles_left_;  // from this pass on
  const Share& share_;
  Share rest_;  // what is yet to be asked for in this pass
};

RIDGE_INLINE bool has_tokens(const ChainedParams& p) { return lane_index() % 4 * 2 < p.input.tokens; }

// Shared memory, beside the rings:
//   squares  [token][warp]
//   partials [row tile of the pass][warp][pair of rows][pair of tokens]
// A lane that has no tokens is given the last pair's place, and stores nothing there.
RIDGE_INLINE char* partial_of(const ChainedParams& p, int tile, int warp) {
  const int lane = lane_index(), pairs = (p.input.tokens + 1) / 2;
  return opaque_shared_memory() + p.partials_offset + (tile * kMatvecMaxWarps + warp) * p.partial_bytes +
         (lane / 4 * pairs + min(lane % 4, pairs - 1)) * 16;
}

template <Format kFormat>
RIDGE_INLINE float4 multiply_piece(const char* weights, const SpanInput& input) {
  constexpr TileLayout kLayout = layout_of(kFormat);
  Sums even = {}, odd = {};  // two chains, since each product waits for the one before
#pragma unroll
  for (int slice = 0; slice < kSpanSlices; ++slice) {
    Fragment steps[kSliceSteps];
    unpack<kFormat>(weights + slice / kLayout.slices * kLayout.tile_bytes(), slice % kLayout.slices, steps);
#pragma unroll
    for (int i = 0; i < kSliceSteps / 2; ++i) {
      const uint4& x = input.halves[4 * slice + i];
      mma(even, steps[2 * i], x.x, x.y);
      mma(odd, steps[2 * i + 1], x.z, x.w);
    }
  }
  const float2 unscale = input.unscale;
  return float4{even[0] + odd[0], even[1] + odd[1], even[2] + odd[2], even[3] + odd[3]} *
         float4{unscale.x, unscale.y, unscale.x, unscale.y};
}

template <Format kFormat>
RIDGE_INLINE void multiply_tiles(const ChainedParams& p, PieceStream& stream, const SpanInput& input, char* partial,
                                 int tiles) {
#pragma unroll 1
  for (; tiles > 0; --tiles, partial += kMatvecMaxWarps * p.partial_bytes) {
    const float4 before = has_tokens(p) ? read<float4>(partial, 0) : float4{};
    const float4 sums = multiply_piece<kFormat>(stream.acquire(), input);
    if (has_tokens(p)) at<float4>(partial, 0) = before + sums;
    stream.release();
  }
}

// Lane 4g + t finishes rows 2g and 2g + 1 of a row tile, for tokens 2t and 2t + 1.
class TileOutput {
 public:
  // Needs nothing that the step computes.
  RIDGE_INLINE TileOutput(const ChainedParams& p, const Part& part, int row_tile)
      : pair_(row_tile * (kTileRows / 2) + lane_index() / 4), row_pair_(load_row_pair(part, pair_)) {
    if (p.next.gain != nullptr) gain_ = __ldg(reinterpret_cast<const float2*>(p.next.gain) + pair_);
  }

  RIDGE_INLINE void load_residuals(const ChainedParams& p, const Part& part) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      residuals_[i] = load_residual(p.projections, part, min(token(i), p.input.tokens - 1), pair_);
    }
  }

  RIDGE_INLINE void finish(const ChainedParams& p, const Part& part, int tile) const {
    const char* partials = partial_of(p, tile, 0);
    float4 sums = read<float4>(partials, 0);
#pragma unroll
    for (int warp = 1; warp < kMatvecMaxWarps; ++warp) sums = sums + read<float4>(partials, warp * p.partial_bytes);
    float2 rows[2] = {{sums.x, sums.z}, {sums.y, sums.w}};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float factor = norm_factor(squares_of_token(p, token(i)), p.inverse_columns, p.input.epsilon);
      const float norm = p.input.gain != nullptr ? factor : 1.F;
      rows[i] = {fmaf(rows[i].x * norm, row_pair_.factor[0], row_pair_.bias[0]) + residuals_[i].x,
                 fmaf(rows[i].y * norm, row_pair_.factor[1], row_pair_.bias[1]) + residuals_[i].y};
    }
    p.projections.gate != GateKind::kNone ? store<1>(p, part, rows) : store<2>(p, part, rows);
  }

 private:
  RIDGE_INLINE static int token(int i) { return lane_index() % 4 * 2 + i; }

  // A gate makes one column of two rows.
  template <int kColumns>
  RIDGE_INLINE void store(const ChainedParams& p, const Part& part, float2 (&rows)[2]) const {
#pragma unroll
    for (int i = 0; i < 2 && kColumns == 1; ++i) rows[i] = {gate_product(p.projections.gate, rows[i].x, rows[i].y), 0};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if (token(i) >= p.input.tokens) continue;
      float* to = output_row(part, token(i)) + kColumns * pair_;
      kColumns == 1 ? __stcg(to, rows[i].x) : __stcg(reinterpret_cast<float2*>(to), rows[i]);
    }
    if (p.next.records != nullptr) hand_on<kColumns>(p.next, p.input.tokens, kColumns * pair_, rows, gain_);
  }

  int pair_;
  RowPair row_pair_;
  float2 gain_ = {1, 1};
  float2 residuals_[2] = {};
};

RIDGE_INLINE void clear_partials(const ChainedParams& p, int tiles, int warp) {
  char* partial = partial_of(p, 0, warp);
#pragma unroll 1
  for (; tiles > 0; --tiles, partial += kMatvecMaxWarps * p.partial_bytes) {
    if (has_tokens(p)) at<float4>(partial, 0) = {};
  }
}

// `record` holds the share's first span, and does again afterwards if a pass is to follow.
RIDGE_INLINE void multiply_pass(const ChainedParams& p, Format format, const Share& share, PieceStream& stream,
                                SpanRecord& record, int tiles, int warp, bool last) {
  float squares = 0;
#pragma unroll 1
  for (Share rest = share; rest.pieces > 0; ++rest.span, rest.tile = 0) {
    const SpanInput input(record, p.scaled);
    if (rest.tile == 0) squares += (record.squares.x + record.squares.y) + (record.squares.z + record.squares.w);
    const int run = min(rest.pieces, share.pass_tiles - rest.tile);
    rest.pieces -= run;
    if (rest.pieces > 0 || !last) record.load(p, rest.pieces > 0 ? rest.span + 1 : share.span);
    char* partial = partial_of(p, rest.tile, warp);
    with_format<ChainedFormats>(
        format, [&](auto tag) { multiply_tiles<tag.kFormat>(p, stream, input, partial, min(run, tiles - rest.tile)); });
  }
  squares = warp_sum<4>(squares);
  if (lane_index() % 4 == 0) squares_of_token(p, lane_index() / 4)[warp] = squares;
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kMatvecMaxWarps* kWarpLanes, RIDGE_HOPPER ? 2 : 1)
    matvec_f16_chained(const __grid_constant__ ChainedParams p) {
  start_next_kernel();
  mark(p.times, Moment::kStarted);
  const BlockWork work(p, 1);
  if (work.row_tiles == 0) return wait_for_inputs();  // it only holds this SM's place in the chain
  const int warp = warp_index();
  const auto output_of = [&](int first) {
    return TileOutput(p, work.part, work.first_row_tile + min(first + warp, work.row_tiles - 1));
  };
  // These small loads go first, so that they do not queue behind the weights.
  TileOutput output = output_of(0);
  const Share share(p, work, warp);
  PieceStream stream(p, work, share, warp);
  clear_partials(p, share.pass_tiles, warp);

  wait_for_inputs();
  mark(p.times, Moment::kInputReady);
  SpanRecord record;
  record.load(p, share.span);
  mark(p.times, Moment::kInputStaged);  // it is only asked for, since no warp waits for another's
#pragma unroll 1
  for (int first = 0;;) {
    const int tiles = min(share.pass_tiles, work.row_tiles - first);
    const bool last = first + tiles == work.row_tiles;
    if (warp < tiles) output.load_residuals(p, work.part);
    multiply_pass(p, work.part.matrix.format, share, stream, record, tiles, warp, last);
    if (last) {
      prefetch_to_l2(p.lookahead.base + int64_t{p.lookahead.stride} * (blockIdx.x * kMatvecMaxWarps + warp),
                     p.lookahead.bytes);
    }
    __syncthreads();
    mark(p.times, Moment::kSummed);
    if (warp < tiles) output.finish(p, work.part, warp);
    if (last) break;
    output = output_of(first += tiles);
    __syncthreads();
    clear_partials(p, share.pass_tiles, warp);
  }
  mark(p.times, Moment::kEnded);
}

// Warps take turns over runs of 16 columns. `staged.data` is the handoff.
extern "C" __global__ void __launch_bounds__(kRowThreads) stage_handoff(const __grid_constant__ StageParams p) {
  start_next_kernel();
  wait_for_inputs();
  const Activations& input = p.input;
  const int lane = lane_index();
#pragma unroll 1
  for (int run = warp_index() * gridDim.x + blockIdx.x; run < input.columns / kTileRows;
       run += warp_count() * gridDim.x) {
    const int column = run * kTileRows + lane / 4 * 2, token = lane % 4 * 2;
    const float2 gain =
        input.gain != nullptr ? __ldg(reinterpret_cast<const float2*>(input.gain + column)) : float2{1, 1};
    float2 values[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float* row = input.values + min(token + i, input.tokens - 1) * input.stride;
      values[i] = __ldcg(reinterpret_cast<const float2*>(row + column));
    }
    hand_on<2>({p.staged.data, input.gain}, input.tokens, column, values, gain);
  }
}
#endif

}  // namespace ridge::backends::cuda
