// A gated delta net over long spans, 64 rows at a time on the tensor cores. With S the state before a chunk, d(i, j)
// the decay after token j through token i, and d(i) that from the chunk's start, token i adds k_i u_i^T to the state,
// where
//   u_i = beta_i (v_i - d(i) S^T k_i - sum over j < i of d(i, j) (k_i . k_j) u_j).
// delta_prepare solves that triangular system for any S, for every chunk at once. delta_scan then carries S through the
// chunks, and delta_finish applies the gated norm. No decay is ever divided by, so none can overflow.
// The output's memory holds v after the first, and S^T q after the second. Memory bounds the first and the last, and
// the latency of four products in a chain bounds the scan.

#include <cstddef>

#include "async_copy.cuh"
#include "delta.cuh"

namespace ridge::backends::cuda {
namespace {

constexpr int kHeadGroupBytes = 8 * kDeltaDim * 2;      // of 8 rows of keys or queries
constexpr int kSquareGroupBytes = 8 * kDeltaChunk * 2;  // and of the solution or the scores
constexpr int kTokenGroups = kDeltaChunk / 8;

RIDGE_INLINE int chunks_of(const QueryTile& span) { return (span.rows + kDeltaChunk - 1) / kDeltaChunk; }

RIDGE_INLINE DeltaRecord* record_of(const DeltaParams& p, int chunk, int head) {
  return reinterpret_cast<DeltaRecord*>(p.records) + int64_t{chunk} * p.value_heads + head;
}

// Chunks are counted through the spans, of which there are few.
struct Chunk {
  QueryTile span;
  int first;  // row, within the span

  RIDGE_INLINE Chunk(const DeltaParams& p, int index) : span(p.spans[0]) {
    for (int next = 1; index >= chunks_of(span); span = p.spans[next++]) index -= chunks_of(span);
    first = index * kDeltaChunk;
  }
};

RIDGE_INLINE int half_offset(int row, int column, int group_bytes) {
  return swizzled(row, column / 8, group_bytes) + column % 8 * 2;
}

// Rows past the span's end have no key, query or beta, and do not decay.
class ChunkPreparer {
 public:
  RIDGE_INLINE explicit ChunkPreparer(const DeltaParams& p)
      : p_(p),
        head_(blockIdx.x),
        warp_(warp_index()),
        chunk_(p, blockIdx.y),
        record_(*record_of(p, blockIdx.y, head_)) {
    const bool continues = chunk_.first == 0 && chunk_.span.position > 0;
    history_ = continues ? head_memory(p, chunk_.span, head_) + kDeltaStateFloats : nullptr;
  }

  RIDGE_INLINE void run() const {
    const float2 rates = load_rates(p_, head_);
    wait_for_inputs();
    if (warp_ == 0) sum_decays(rates);
    const int part = warp_ / 4, first = warp_ % 4 * kWarpRows;
    prepare_heads(part, first);
    __syncthreads();
    multiply_heads(part, first);
    __syncthreads();
    if (warp_ < kDeltaChunk / kWarpLanes) return solve();
    if (part == kKeyPart) prepare_values(first);
  }

 private:
  static constexpr int kWarpRows = 16;

  RIDGE_INLINE static DeltaPrepareShared& shared() { return at<DeltaPrepareShared>(shared_memory, 0); }

  template <class Store>
  RIDGE_INLINE void convolve(int part, int first, Store store) const {
    constexpr int kAtOnce = 8;
    const Channels inputs(p_, chunk_.span, head_, part, history_);
    const float4 taps[kDeltaTaps] = {inputs.tap(0), inputs.tap(1), inputs.tap(2), inputs.tap(3)};
#pragma unroll 1
    for (int row = first; row < first + kWarpRows; row += kAtOnce) {
      inputs.convolve<kAtOnce>(chunk_.first + row, [&](int tap) { return taps[tap]; }, store);
    }
  }

  // A lane takes two tokens.
  RIDGE_INLINE void sum_decays(float2 rates) const {
    const int token = 2 * lane_index();
    float log_decay[2] = {};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int row = chunk_.span.first_row + min(chunk_.first + token + i, chunk_.span.rows - 1);
      const float exists = chunk_.first + token + i < chunk_.span.rows ? 1.F : 0.F;
      const Change change(p_, rates, row, head_);
      log_decay[i] = exists * change.log_decay;
      shared().beta[token + i] = exists * change.beta;
    }
    float sum = log_decay[0] + log_decay[1];
#pragma unroll
    for (int distance = 1; distance < kWarpLanes; distance *= 2) {
      const float before = __shfl_up_sync(kAllLanes, sum, distance);
      if (lane_index() >= distance) sum += before;
    }
    quad_at(record_.padding + 4 * lane_index()) = {};
    const float total = __shfl_sync(kAllLanes, sum, kWarpLanes - 1);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float through = i == 0 ? sum - log_decay[1] : sum;
      shared().log_decay[token + i] = through;
      record_.from_start[token + i] = exp2_fast(through);
      record_.to_end[token + i] = exp2_fast(total - through);
    }
  }

  RIDGE_INLINE void prepare_heads(int part, int first) const {
    char* kept = part == kKeyPart ? shared().keys : shared().queries;
    char* recorded = part == kKeyPart ? record_.keys : record_.queries;
    const auto store = [&](int row, float4 x) {
      const int offset = half_offset(row % kDeltaChunk, 4 * lane_index(), kHeadGroupBytes);
      at<uint2>(recorded, offset) = at<uint2>(kept, offset) = {pack_halves(x.x, x.y), pack_halves(x.z, x.w)};
    };
    convolve(part, first, store);
#pragma unroll 1
    for (int row = max(first, chunk_.span.rows - chunk_.first); row < first + kWarpRows; ++row) store(row, {});
  }

  RIDGE_INLINE void prepare_values(int first) const {
    float* to = p_.output + int64_t{chunk_.span.first_row} * p_.stride + head_ * p_.value_dim + 4 * lane_index();
    convolve(kValuePart, first, [&](int row, float4 x) {
      if (4 * lane_index() < p_.value_dim) quad_at(to + int64_t{row} * p_.stride) = x;
    });
  }

  // Calls use(i, j, for j, for j + 1) with d(i, j) * (row i of `heads` . k_j), or 0 past the diagonal.
  template <class Use>
  RIDGE_INLINE void decayed_products(const char* heads, int first, Use use) const {
    const int lane = lane_index();
    Fragment rows[kDeltaDim / 16];
#pragma unroll
    for (int step = 0; step < kDeltaDim / 16; ++step) {
      load_matrices(rows[step],
                    shared_address(heads) + swizzled(first + lane % 16, 2 * step + lane / 16, kHeadGroupBytes));
    }
    Sums sums[kTokenGroups] = {};
    warp_multiply<RowsAre::kColumns, kHeadGroupBytes>(sums, rows, shared().keys);
#pragma unroll
    for (int pair = 0; pair < 2 * kTokenGroups; ++pair) {
      const int i = first + lane / 4 + pair % 2 * 8, j = pair / 2 * 8 + lane % 4 * 2;
      const auto decayed = [&](int next) {
        const float decay = exp2_fast(shared().log_decay[i] - shared().log_decay[j + next]);
        return j + next <= i ? sums[pair / 2][pair % 2 * 2 + next] * decay : 0.F;
      };
      use(i, j, decayed(0), decayed(1));
    }
  }

  RIDGE_INLINE void multiply_heads(int part, int first) const {
    const char* heads = part == kKeyPart ? shared().keys : shared().queries;
    decayed_products(heads, first, [&](int i, int j, float low, float high) {
      if (part == kKeyPart) {
        shared().overlaps[j][i] = low * shared().beta[i];
        shared().overlaps[j + 1][i] = high * shared().beta[i];
      } else {
        at<uint32_t>(record_.scores, half_offset(i, j, kSquareGroupBytes)) = pack_halves(low, high);
      }
    });
  }

  // A thread finds one column by forward substitution, in f32.
  RIDGE_INLINE void solve() const {
    const int column = threadIdx.x;
    const float beta = shared().beta[column];
    float x[kDeltaChunk];
#pragma unroll
    for (int i = 0; i < kDeltaChunk; ++i) x[i] = i == column ? beta : 0.F;
#pragma unroll
    for (int j = 0; j < kDeltaChunk; ++j) {
      at<half>(record_.solution, half_offset(j, column, kSquareGroupBytes)) = __float2half_rn(x[j]);
#pragma unroll
      for (int first = 0; first < kDeltaChunk; first += 4) {
        if (first + 3 <= j) continue;
        const float4 quad = load_quad(shared().overlaps[j] + first);
        const float overlaps[4] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          if (first + i > j) x[first + i] = fmaf(-overlaps[i], x[j], x[first + i]);
        }
      }
    }
  }

  const DeltaParams& p_;
  int head_, warp_;
  Chunk chunk_;
  DeltaRecord& record_;
  const float* history_;
};

// Sums become the A of the next product.
template <int kSteps>
RIDGE_INLINE void to_fragments(const Sums* sums, Fragment (&fragments)[kSteps]) {
#pragma unroll
  for (int i = 0; i < 4 * kSteps; ++i) {
    fragments[i / 4][i % 4] = pack_saturated(sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]);
  }
}

// Calls use(group, index, factor) for each of a lane's sums over a chunk's tokens, with the factor of its token.
template <class Use>
RIDGE_INLINE void for_tokens(const float* factors, Use use) {
#pragma unroll
  for (int group = 0; group < kTokenGroups; ++group) {
    const float2 pair = *reinterpret_cast<const float2*>(factors + 8 * group + lane_index() % 4 * 2);
#pragma unroll
    for (int i = 0; i < 4; ++i) use(group, i, i % 2 == 0 ? pair.x : pair.y);
  }
}

// Value columns never mix, so a warp carries 16 of them alone. Its matrices have those as rows, and tokens as columns.
class SpanScanner {
 public:
  RIDGE_INLINE explicit SpanScanner(const DeltaParams& p)
      : p_(p),
        span_(p.spans[blockIdx.y]),
        head_(blockIdx.x / 2),
        warp_(blockIdx.x % 2 * 4 + warp_index()),
        memory_(head_memory(p, span_, head_)),
        state_(memory_, warp_, span_) {}

  RIDGE_INLINE void run() {
    int first_chunk = 0;
    for (int span = 0; span < blockIdx.y; ++span) first_chunk += chunks_of(p_.spans[span]);
    const auto record = [&](int chunk) {
      return reinterpret_cast<const char*>(record_of(p_, first_chunk + chunk, head_));
    };
    const int chunks = chunks_of(span_);
    StageRing<sizeof(DeltaRecord)> ring(p_.stages, p_.stages * sizeof(DeltaRecord));
    wait_for_inputs();
    mark(p_.times, Moment::kInputReady);
#pragma unroll 1
    for (int stage = 0; stage < min(p_.stages, chunks); ++stage) ring.fill(stage, record(stage));
    if (warp_ < kGatePart) {
      // A span that is shorter than the history keeps some of the old one.
      float* history = memory_ + kDeltaStateFloats;
      Channels(p_, span_, head_, warp_, span_.position > 0 ? history : nullptr).store_history(history, warp_);
    }
    if (kLoadsAhead) load_values(0);
    mark(p_.times, Moment::kInputStaged);
#pragma unroll 1
    for (int chunk = 0; chunk < chunks; ++chunk) {
      Sums results[kTokenGroups];
      advance(*reinterpret_cast<const DeltaRecord*>(ring.acquire()), chunk * kDeltaChunk, results);
      finish_reading();
      ring.release(chunk + p_.stages < chunks, record(chunk + p_.stages));
      // After the release, which would wait for these stores.
      for_places(chunk * kDeltaChunk, [&](int group, int odd, float2* place) {
        __stcg(place, float2{results[group][odd], results[group][2 + odd]});
      });
    }
    mark(p_.times, Moment::kSummed);
    state_.store();
  }

 private:
  static constexpr bool kLoadsAhead = RIDGE_AMPERE;  // Turing needs those registers for its copies

  // Calls use(group, odd, place) for those of the lane's tokens in a chunk that exist. A place has its two columns.
  template <class Use>
  RIDGE_INLINE void for_places(int first, Use use) const {
    const int column = 16 * warp_ + lane_index() / 4 * 2, token = first + lane_index() % 4 * 2;
    const int left = column < p_.value_dim ? span_.rows - token : 0;
    float* place = p_.output + int64_t{span_.first_row + token} * p_.stride + head_ * p_.value_dim + column;
#pragma unroll
    for (int i = 0; i < 2 * kTokenGroups; ++i) {
      const int offset = i / 2 * 8 + i % 2;
      if (offset < left) use(i / 2, i % 2, reinterpret_cast<float2*>(place + offset * p_.stride));
    }
  }

  RIDGE_INLINE void load_values(int first) {
#pragma unroll
    for (Sums& v : values_) v[0] = v[1] = v[2] = v[3] = 0;
    for_places(first, [&](int group, int odd, const float2* place) {
      const float2 v = __ldcg(place);
      values_[group][odd] = v.x, values_[group][2 + odd] = v.y;
    });
  }

  RIDGE_INLINE void advance(const DeltaRecord& record, int first, Sums (&results)[kTokenGroups]) {
    Fragment state[kDeltaDim / 16], errors[kDeltaChunk / 16], updates[kDeltaChunk / 16];
    to_fragments(state_.sums, state);
    Sums read[2 * kTokenGroups] = {};  // by the keys, then by the queries
    static_assert(offsetof(DeltaRecord, queries) == sizeof record.keys);
    warpgroup_multiply<RowsAre::kColumns, kHeadGroupBytes>(read, state, record.keys);

    if (!kLoadsAhead) load_values(first);
    Sums solved[kTokenGroups] = {};
    for_tokens(record.from_start, [&](int group, int i, float decay) {
      read[group][i] = fmaf(-decay, read[group][i], values_[group][i]);
      results[group][i] = decay * read[kTokenGroups + group][i];
    });
    to_fragments(read, errors);
    if (kLoadsAhead) load_values(first + kDeltaChunk);
    warpgroup_multiply<RowsAre::kColumns, kSquareGroupBytes>(solved, errors, record.solution);

    to_fragments(solved, updates);
    warpgroup_multiply<RowsAre::kColumns, kSquareGroupBytes>(results, updates, record.scores);

    for_tokens(record.to_end, [&](int group, int i, float decay) { solved[group][i] *= decay; });
    to_fragments(solved, updates);
    const float decay = record.from_start[kDeltaChunk - 1];
#pragma unroll
    for (Sums& s : state_.sums) s[0] *= decay, s[1] *= decay, s[2] *= decay, s[3] *= decay;
    warpgroup_multiply<RowsAre::kTerms, kHeadGroupBytes>(state_.sums, updates, record.keys);
  }

  const DeltaParams& p_;
  QueryTile span_;
  int head_, warp_;
  float* memory_;
  WarpState state_;
  Sums values_[kTokenGroups];
};

}  // namespace

// The grid is [value head][chunk].
extern "C" __global__ void __launch_bounds__(kDeltaThreads, RIDGE_HOPPER ? 2 : 1)
    delta_prepare(const __grid_constant__ DeltaParams p) {
  start_next_kernel();
  ChunkPreparer(p).run();
}

// The grid is [half of a value head][span].
extern "C" __global__ void __launch_bounds__(kScanThreads, 1) delta_scan(const __grid_constant__ DeltaParams p) {
  start_next_kernel();
  mark(p.times, Moment::kStarted);
  SpanScanner(p).run();
  mark(p.times, Moment::kEnded);
}

// The grid is [value head][chunk].
extern "C" __global__ void __launch_bounds__(kFinishThreads) delta_finish(const __grid_constant__ DeltaParams p) {
  constexpr int kWarpRows = kDeltaChunk / (kFinishThreads / kWarpLanes);
  start_next_kernel();
  const Chunk chunk(p, blockIdx.y);
  const int head = blockIdx.x, first = chunk.first + warp_index() * kWarpRows;
  const float4 gain = load_gain(p);
  wait_for_inputs();
  float4 results[kWarpRows] = {}, z[kWarpRows] = {};
#pragma unroll
  for (int i = 0; i < kWarpRows; ++i) {
    if (first + i >= chunk.span.rows) continue;
    results[i] = load_head(p, p.output, chunk.span.first_row + first + i, head);
    z[i] = load_head(p, p.z, chunk.span.first_row + first + i, head);
  }
#pragma unroll
  for (int i = 0; i < kWarpRows; ++i) {
    if (first + i < chunk.span.rows)
      store_head(p, chunk.span.first_row + first + i, head, results[i], silu(z[i]) * gain);
  }
}

}  // namespace ridge::backends::cuda
