#include "backends/cuda/delta_layout.h"

#include <algorithm>

#include "backends/cuda/kernels/delta_parameters.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace ridge::backends::cuda {
namespace {

// A span's last chunk may be nearly empty. A step with many such spans fills the card without chunks.
int most_chunks(int rows, int spans) {
  constexpr int kSpareChunks = 8;
  return ceil_div(rows, kDeltaChunk) + std::min(spans - 1, kSpareChunks);
}

}  // namespace

void lower_states(graph::Graph& graph) {
  for (const graph::Node& node : graph.nodes) {
    const auto* net = std::get_if<graph::DeltaNet>(&node.operation);
    if (net == nullptr) continue;
    if (std::max(net->key_dim, net->value_dim) > kDeltaDim || net->key_dim % 4 != 0 || net->value_dim % 4 != 0) {
      throw InputError("{} has heads of {} and {} columns, and the CUDA backend needs multiples of 4 up to {}",
                       node.name, net->key_dim, net->value_dim, kDeltaDim);
    }
    if (net->taps() > kDeltaTaps) {
      throw InputError("{} convolves {} tokens, and the CUDA backend takes {}", node.name, net->taps(), kDeltaTaps);
    }
    int64_t& values = graph.caches[net->cache].state_values;
    values = round_up(std::max(values, int64_t{net->value_heads} * kDeltaHeadFloats), 4);
  }
}

std::vector<float> delta_taps(const graph::DeltaNet& net) {
  const std::vector<float> by_channel = net.convolution->to_floats();
  const int64_t channels = net.channels(), taps = net.taps();
  std::vector<float> by_tap(kDeltaTaps * channels);
  for (int64_t i = 0; i < std::ssize(by_channel); ++i) {
    by_tap[(kDeltaTaps - taps + i % taps) * channels + i / taps] = by_channel[i];
  }
  return by_tap;
}

uint64_t delta_record_bytes(const graph::Graph& graph, const ProgramOptions& options) {
  if (options.batch_invariant) return 0;
  int heads = 0;
  for (const graph::Node& node : graph.nodes) {
    if (const auto* net = std::get_if<graph::DeltaNet>(&node.operation)) heads = std::max(heads, net->value_heads);
  }
  return sizeof(DeltaRecord) * heads * most_chunks(options.max_rows, options.max_spans);
}

ChunkedSpans choose_chunked(std::vector<QueryTile>& spans, int recurrent_rows) {
  if (spans.empty()) return {};
  const int room = most_chunks(spans.back().first_row + spans.back().rows, static_cast<int>(spans.size()));
  std::ranges::stable_sort(spans, std::greater(), &QueryTile::rows);
  ChunkedSpans chunked;
  for (const QueryTile& span : spans) {
    const int chunks = chunked.chunks + ceil_div(span.rows, kDeltaChunk);
    if (span.rows <= recurrent_rows || chunks > room) break;
    chunked = {chunked.spans + 1, chunks};
  }
  return chunked;
}

}  // namespace ridge::backends::cuda
