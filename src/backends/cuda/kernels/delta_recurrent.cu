// One block takes one value head of one span through its rows, one after another and all in f32: convolution, norms,
// the state's update and the gated norm. It has the state in its registers before the inputs exist. Latency bounds one
// sequence, and the states' bytes bound many. A row's bits do not depend on where its span starts or ends.

#include "delta.cuh"

namespace ridge::backends::cuda {
namespace {

class RecurrentHead {
 public:
  RIDGE_INLINE RecurrentHead(const DeltaParams& p, int job)
      : p_(p),
        span_(p.spans[job / p.value_heads]),
        head_(job % p.value_heads),
        warp_(warp_index()),
        part_(warp_ % 4),
        memory_(head_memory(p, span_, head_)),
        state_(memory_, warp_, span_) {}

  RIDGE_INLINE void run() {
    if (warp_ < kGatePart) load_convolution();
    if (warp_ == kGatePart) quad_at(shared().gain + 4 * lane_index()) = load_gain(p_);
    if (threadIdx.x == kDeltaThreads - 1) *reinterpret_cast<float2*>(shared().rates) = load_rates(p_, head_);
    const Channels inputs = channels();
    __syncthreads();
    wait_for_inputs();
    mark(p_.times, Moment::kInputReady);
    if (warp_ >= 4 && part_ != kGatePart) inputs.store_history(memory_ + kDeltaStateFloats, part_);
#pragma unroll 1
    for (int first = 0; first < span_.rows; first += kDeltaBatch) {
      const int own = first + warp_ / 4 * kWarpRows;
      if (own < span_.rows) part_ == kGatePart ? prepare_gates(own) : prepare_channels(own, inputs);
      __syncthreads();
      mark(p_.times, Moment::kInputStaged);
      const int rows = min(kDeltaBatch, span_.rows - first);
#pragma unroll 1
      for (int row = 0; row < rows; ++row) advance(row);
      const float4 gate = warp_ < rows ? load_quad(shared().rows[warp_][kGatePart] + 4 * lane_index()) : float4{};
      __syncthreads();
      mark(p_.times, Moment::kSummed);
      if (warp_ < rows) {
        store_head(p_, span_.first_row + first + warp_, opaque(head_),
                   load_quad(shared().results[warp_] + 4 * lane_index()), gate);
      }
    }
    state_.store();
  }

 private:
  static constexpr int kWarpRows = kDeltaBatch / 2;

  RIDGE_INLINE static DeltaShared& shared() { return at<DeltaShared>(shared_memory, 0); }
  RIDGE_INLINE Channels channels() const { return {p_, span_, head_, part_, shared().history[0]}; }

  RIDGE_INLINE void load_convolution() const {
    const int place = Channels::place(part_);
    const auto* history = reinterpret_cast<const float4*>(memory_ + kDeltaStateFloats + place);
#pragma unroll
    for (int i = 0; i < kDeltaTaps; ++i) quad_at(shared().taps[i] + place) = channels().tap(i);
#pragma unroll
    for (int i = 0; i < kHistoryRows; ++i) {
      quad_at(shared().history[i] + place) =
          span_.position > 0 ? __ldcg(history + i * kDeltaInputFloats / 4) : float4{};
    }
  }

  // Within each 16 columns of q and k, the four that one lane of the state needs lie together.
  RIDGE_INLINE void prepare_channels(int first, const Channels& inputs) const {
    const int lane = lane_index();
    const int low = part_ == kValuePart ? 4 * lane : lane / 4 * 16 + lane % 2 * 8 + lane / 2 % 2 * 2;
    const int high = low + (part_ == kValuePart ? 2 : 4);
    inputs.convolve<kWarpRows>(
        first, [&](int tap) { return load_quad(shared().taps[tap] + Channels::place(part_)); },
        [&](int row, float4 x) {
          float* to = shared().rows[row % kDeltaBatch][part_];
          *reinterpret_cast<float2*>(to + low) = {x.x, x.y};
          *reinterpret_cast<float2*>(to + high) = {x.z, x.w};
        });
  }

  // Rows past the span's end repeat its last.
  RIDGE_INLINE void prepare_gates(int first) const {
    const int first_row = opaque(span_.first_row), head = opaque(head_);
    const auto row_of = [&](int i) { return first_row + min(first + i, span_.rows - 1); };
    const int slot = first % kDeltaBatch, own = lane_index() % kWarpRows;
    float4 z[kWarpRows];
#pragma unroll
    for (int i = 0; i < kWarpRows; ++i) z[i] = load_head(p_, p_.z, row_of(i), head);
    const Change change(p_, {shared().rates[0], shared().rates[1]}, row_of(own), head);
    if (lane_index() < kWarpRows) {
      shared().decay[slot + own] = exp2_fast(change.log_decay);
      shared().beta[slot + own] = change.beta;
    }
    const float4 gain = load_quad(shared().gain + 4 * lane_index());
#pragma unroll
    for (int i = 0; i < kWarpRows; ++i) {
      if (first + i < span_.rows) quad_at(shared().rows[slot + i][kGatePart] + 4 * lane_index()) = silu(z[i]) * gain;
    }
  }

  // Calls use(group, two columns) for the lane's columns of a row's q or k.
  template <class Use>
  RIDGE_INLINE static void for_columns(const float* head, Use use) {
#pragma unroll
    for (int group = 0; group < WarpState::kGroups; group += 2) {
      const float4 x = load_quad(head + 8 * group + lane_index() % 4 * 4);
      use(group, float2{x.x, x.y});
      use(group + 1, float2{x.z, x.w});
    }
  }

  // S^T times a row's q or k, for the lane's two value columns.
  RIDGE_INLINE float2 read_state(const float* head) const {
    Sums dots = {};
    for_columns(head, [&](int group, float2 x) {
#pragma unroll
      for (int i = 0; i < 4; ++i) dots[i] = fmaf(state_.sums[group][i], i % 2 == 0 ? x.x : x.y, dots[i]);
    });
    return {warp_sum<4>(dots[0] + dots[1]), warp_sum<4>(dots[2] + dots[3])};
  }

  RIDGE_INLINE void advance(int row) {
    const auto& inputs = shared().rows[row];
    const int column = 16 * warp_ + lane_index() / 4 * 2;
    const float decay = shared().decay[row], beta = shared().beta[row];
    const float2 known = read_state(inputs[kKeyPart]);
    const float change[2] = {beta * fmaf(-decay, known.x, inputs[kValuePart][column]),
                             beta * fmaf(-decay, known.y, inputs[kValuePart][column + 1])};
    for_columns(inputs[kKeyPart], [&](int group, float2 k) {
      Sums& s = state_.sums[group];
#pragma unroll
      for (int i = 0; i < 4; ++i) s[i] = fmaf(change[i / 2], i % 2 == 0 ? k.x : k.y, __fmul_rn(decay, s[i]));
    });
    const float2 result = read_state(inputs[kQueryPart]);
    if (lane_index() % 4 == 0) *reinterpret_cast<float2*>(shared().results[row] + column) = result;
  }

  const DeltaParams& p_;
  QueryTile span_;
  int head_, warp_, part_;
  float* memory_;
  WarpState state_;
};

}  // namespace

// Jobs are [span][value head]. A paced grid has a block for each SM, however many jobs there are.
extern "C" __global__ void __launch_bounds__(kDeltaThreads, 2) delta_recurrent(const __grid_constant__ DeltaParams p) {
  start_next_kernel();
  const int jobs = p.span_count * p.value_heads;
  if (blockIdx.x >= jobs) return wait_for_inputs();
  mark(p.times, Moment::kStarted);
#pragma unroll 1
  for (int job = blockIdx.x + gridDim.x; job < jobs; job += gridDim.x) {
    constexpr int kWarpBytes = kDeltaHeadFloats * sizeof(float) / (kDeltaThreads / kWarpLanes);
    const float* later = head_memory(p, p.spans[job / p.value_heads], job % p.value_heads);
    prefetch_to_l2(reinterpret_cast<const char*>(later) + warp_index() * kWarpBytes, kWarpBytes);
  }
#pragma unroll 1
  for (int job = blockIdx.x; job < jobs; job += gridDim.x) RecurrentHead(p, job).run();
  mark(p.times, Moment::kEnded);
}

}  // namespace ridge::backends::cuda
