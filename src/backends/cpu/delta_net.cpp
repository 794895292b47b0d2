#include "backends/cpu/delta_net.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/error.h"

namespace ridge::backends::cpu {
namespace {

constexpr int kMaxTaps = 16;

// exp(rate * softplus(x)). Tiny factors become 0, which keeps slow subnormal numbers out of the state.
float decay_factor(float rate, float x) {
  const float exponent = rate * (std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))));
  return exponent < -60 ? 0 : std::exp(exponent);
}

}  // namespace

// The shared scratch holds the convolved rows, head by head. A thread's holds a strip, and each row's decay and beta.
ScratchSize DeltaNetNode::scratch_size(const graph::DeltaNet& net, int rows) {
  const int64_t width =
      int64_t{2} * net.key_heads * net.key_dim + int64_t{net.value_heads} * round_up(net.value_dim, kStateColumns);
  return {sizeof(float) * rows * width, sizeof(float) * (int64_t{net.key_dim} * kStateColumns + int64_t{2} * rows)};
}

DeltaNetNode::DeltaNetNode(const graph::DeltaNet& net, const CachePool& pool, Workers& workers)
    : net_(net),
      pool_(pool),
      workers_(workers),
      padded_dim_(round_up(net.value_dim, kStateColumns)),
      decay_(net.decay->to_floats()),
      alpha_bias_(net.alpha_bias->to_floats()),
      norm_(net.norm) {
  if (net.taps() > kMaxTaps) {
    throw InputError("{} has {} taps, and the CPU takes up to {}", net.convolution->name, net.taps(), kMaxTaps);
  }
  if (net.value_dim % norm_.gain.size() != 0) {
    throw InputError("{} has {} gains for heads of {}", net.norm.gain->name, norm_.gain.size(), net.value_dim);
  }
  const std::vector<float> given = net.convolution->to_floats();
  taps_.resize(given.size());
  for (size_t i = 0; i < given.size(); ++i) taps_[i % net.taps() * net.channels() + i / net.taps()] = given[i];
}

void DeltaNetNode::run(const Operands& operands) {
  sequences_.clear();
  for (int row = 0; const Span& span : operands.step.spans) {
    auto* slot = reinterpret_cast<float*>(pool_.layer(span.pages[net_.cache][0], net_.slot));
    sequences_.push_back({row, span.rows, span.position == 0, slot});
    row += span.rows;
  }
  constexpr int64_t kCostOfChannel = 16;  // in plain values
  const int heads = 2 * net_.key_heads + net_.value_heads;
  const auto spans = std::ssize(sequences_);
  const int64_t mean_rows = std::ssize(operands.step.tokens) / spans;
  workers_.for_each_row(heads * spans, kCostOfChannel * net_.key_dim * mean_rows, [&](int64_t index, int /*thread*/) {
    convolve(operands, sequences_[index / heads], static_cast<int>(index % heads));
  });
  workers_.for_each(net_.value_heads * spans, [&](int64_t index, int thread) {
    recur(operands, sequences_[index / net_.value_heads], static_cast<int>(index % net_.value_heads), thread);
  });
}

float* DeltaNetNode::mixed(const Operands& operands, int head, int first_row) const {
  const int64_t keyed = std::min(head, 2 * net_.key_heads);
  const int64_t before = keyed * net_.key_dim + (head - keyed) * padded_dim_;
  return reinterpret_cast<float*>(workers_.scratch.shared()) + before * std::ssize(operands.step.tokens) +
         int64_t{first_row} * (head < 2 * net_.key_heads ? net_.key_dim : padded_dim_);
}

void DeltaNetNode::convolve(const Operands& operands, const Sequence& sequence, int head) const {
  const Kernels& kernels = workers_.kernels;
  const int64_t keyed = std::min(head, 2 * net_.key_heads);
  const bool is_value = head >= 2 * net_.key_heads;
  const int dim = is_value ? net_.value_dim : net_.key_dim;
  const int64_t channel = keyed * net_.key_dim + (head - keyed) * net_.value_dim;
  const int64_t channels = net_.channels();
  const int kept = net_.taps() - 1;
  float* history = sequence.slot + int64_t{net_.value_heads} * net_.key_dim * net_.value_dim + channel;
  for (int tap = 0; sequence.fresh && tap < kept; ++tap) std::fill_n(history + tap * channels, dim, 0.0F);
  // Counts from the oldest input in the history.
  const auto input = [&](int index) -> const float* {
    return index < kept ? history + index * channels
                        : operands.qkv + (sequence.first_row + index - kept) * channels + channel;
  };
  const float length = head < net_.key_heads ? 1 / std::sqrt(static_cast<float>(dim)) : 1;
  float* out = mixed(operands, head, sequence.first_row);
  std::array<const float*, kMaxTaps> inputs{};
  for (int row = 0; row < sequence.rows; ++row, out += is_value ? padded_dim_ : dim) {
    for (int tap = 0; tap <= kept; ++tap) inputs[tap] = input(row + tap);
    kernels.convolve(inputs.data(), &taps_[channel], channels, kept + 1, dim, out);
    if (is_value) {
      std::fill(out + dim, out + padded_dim_, 0.0F);
    } else {
      kernels.to_length(out, length, dim, out);
    }
  }
  for (int tap = 0; tap < kept; ++tap) std::copy_n(input(sequence.rows + tap), dim, history + tap * channels);
}

void DeltaNetNode::recur(const Operands& operands, const Sequence& sequence, int head, int thread) const {
  const Kernels& kernels = workers_.kernels;
  auto* spare = reinterpret_cast<float*>(workers_.scratch.of_thread(thread));
  float* decays = spare + int64_t{net_.key_dim} * kStateColumns;
  float* betas = decays + sequence.rows;
  const auto index_of = [&](int row) { return int64_t{sequence.first_row + row} * net_.value_heads + head; };
  for (int row = 0; row < sequence.rows; ++row) {
    decays[row] = decay_factor(decay_[head], operands.alpha[index_of(row)] + alpha_bias_[head]);
    betas[row] = 1 / (1 + std::exp(-operands.beta[index_of(row)]));
  }
  const int64_t state_values = int64_t{net_.key_dim} * net_.value_dim;
  float* state = sequence.slot + head * state_values;
  if (sequence.fresh) std::fill_n(state, state_values, 0.0F);
  const int key_head = net_.tiled ? head % net_.key_heads : head / (net_.value_heads / net_.key_heads);
  float* values = mixed(operands, 2 * net_.key_heads + head, sequence.first_row);
  run_strips({.state = state,
              .key_dim = net_.key_dim,
              .rows = sequence.rows,
              .queries = mixed(operands, key_head, sequence.first_row),
              .keys = mixed(operands, net_.key_heads + key_head, sequence.first_row),
              .decays = decays,
              .betas = betas,
              .values = values,
              .value_stride = padded_dim_},
             spare);
  for (int row = 0; row < sequence.rows; ++row, values += padded_dim_) {
    const int64_t at = index_of(row) * net_.value_dim;
    norm_.apply(kernels, values, net_.value_dim, values);
    kernels.gate(graph::Activation::kSilu, operands.z + at, values, net_.value_dim, operands.out + at);
  }
}

// Starts with a head's first strip. A narrower last one is padded in `spare`.
void DeltaNetNode::run_strips(DeltaStrip strip, float* spare) const {
  const int64_t strip_values = int64_t{net_.key_dim} * kStateColumns;
  for (int whole = net_.value_dim / kStateColumns; whole > 0; --whole) {
    workers_.kernels.delta_rule(strip);
    strip.state += strip_values;
    strip.values += kStateColumns;
  }
  const int64_t left = net_.value_dim % kStateColumns;
  if (left == 0) return;
  float* narrow = std::exchange(strip.state, spare);
  std::fill_n(spare, strip_values, 0.0F);
  for (int64_t i = 0; i < net_.key_dim; ++i) std::copy_n(narrow + i * left, left, spare + i * kStateColumns);
  workers_.kernels.delta_rule(strip);
  for (int64_t i = 0; i < net_.key_dim; ++i) std::copy_n(spare + i * kStateColumns, left, narrow + i * left);
}

}  // namespace ridge::backends::cpu
