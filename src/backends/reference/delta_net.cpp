#include "backends/reference/delta_net.h"

#include <algorithm>
#include <cmath>

namespace ridge::backends::reference {
namespace {

// Moves `input` into the history.
std::vector<float> convolve(std::span<const float> input, const std::vector<float>& taps, std::span<float> history) {
  const size_t channels = input.size();
  const size_t count = taps.size() / channels;
  std::vector<float> window(history.begin(), history.end());
  window.insert(window.end(), input.begin(), input.end());
  std::vector<float> mixed(channels);
  for (size_t channel = 0; channel < channels; ++channel) {
    double sum = 0;
    for (size_t tap = 0; tap < count; ++tap)
      sum += double{taps[channel * count + tap]} * window[tap * channels + channel];
    mixed[channel] = static_cast<float>(activate(sum, graph::Activation::kSilu));
  }
  std::ranges::copy(std::span(window).subspan(channels), history.begin());
  return mixed;
}

void scale_to_length(std::span<float> head, double length) {
  const double factor = length / std::sqrt(dot(head, head) + 1e-6);
  for (float& value : head) value = static_cast<float>(value * factor);
}

double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

}  // namespace

Matrix delta_net(const graph::DeltaNet& net, const DeltaInputs& in, std::span<const Span> spans, PagePool& cache,
                 ThreadPool& pool) {
  const std::vector<float> taps = net.convolution->to_floats();
  const std::vector<float> decays = net.decay->to_floats();
  const std::vector<float> alpha_bias = net.alpha_bias->to_floats();
  const int64_t size = net.key_dim;
  Matrix y(in.z.rows, in.z.width);
  for (int64_t row = 0; const Span& span : spans) {
    const std::span<float> slot = cache.layer(span.pages[net.cache][0], net.slot);
    if (span.position == 0) std::ranges::fill(slot, 0.0F);
    for (const int64_t end = row + span.rows; row < end; ++row) {
      std::vector<float> mixed = convolve(in.qkv.row(row), taps, slot.subspan(y.width * size));
      const auto head_of = [&](int64_t index) { return std::span(mixed).subspan(index * size, size); };
      for (int head = 0; head < net.key_heads; ++head) {
        scale_to_length(head_of(head), 1 / std::sqrt(net.key_dim));
        scale_to_length(head_of(net.key_heads + head), 1);
      }
      pool.for_each(net.value_heads, [&](int64_t head, int) {
        const int64_t key_head = net.tiled ? head % net.key_heads : head / (net.value_heads / net.key_heads);
        const std::span<const float> query = head_of(key_head), key = head_of(net.key_heads + key_head);
        const double decay = std::exp(decays[head] * softplus(double{in.alpha.row(row)[head]} + alpha_bias[head]));
        const double beta = activate(in.beta.row(row)[head], graph::Activation::kSigmoid);
        for (int64_t column = head * net.value_dim; column < (head + 1) * net.value_dim; ++column) {
          const std::span<float> state = slot.subspan(column * size, size);
          const double change = beta * (mixed[size * 2 * net.key_heads + column] - decay * dot(state, key));
          for (int64_t i = 0; i < size; ++i) state[i] = static_cast<float>(decay * state[i] + change * key[i]);
          y.row(row)[column] = static_cast<float>(dot(state, query));
        }
      });
    }
  }
  return gate(in.z, rms_norm(std::move(y), net.norm), graph::Activation::kSilu);
}

}  // namespace ridge::backends::reference
