#pragma once

#include <vector>

#include "backends/common/backend.h"
#include "backends/cuda/kernels/parameters.h"

// How a gated delta net's weights, state and work lie on the card.
namespace ridge::backends::cuda {

// Gives each recurrent cache the size that its layers have on the card. Throws InputError for a net that the kernels
// cannot take.
void lower_states(graph::Graph& graph);

// The convolution as DeltaParams::taps.
std::vector<float> delta_taps(const graph::DeltaNet& net);

// Of what the chunked kernels hand each other in the largest step.
uint64_t delta_record_bytes(const graph::Graph& graph, const ProgramOptions& options);

// The spans of a step that go to the chunked kernels.
struct ChunkedSpans {
  int spans = 0;
  int chunks = 0;
};

// Puts the longest spans first. Those of more than `recurrent_rows` are chunked for as long as there are records.
ChunkedSpans choose_chunked(std::vector<QueryTile>& spans, int recurrent_rows);

}  // namespace ridge::backends::cuda
