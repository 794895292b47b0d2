#pragma once

#include <span>
#include <vector>

#include "engine/load_options.h"
#include "graph/segments.h"
#include "models/model.h"

namespace ridge::engine {

struct Placement {
  std::vector<graph::Segment> segments;  // ready to load
  backends::ProgramOptions options;
};

// Settles where each layer runs and how long the context is, and loads nothing. backends[0] is the chosen device. With
// options.gpu_layers below the model's count, backends[1] runs the embedding and the first layers.
// With neither that nor cpu_expert_layers, nodes that a card has no room for get Node::on_host, in offload_order().
// A model that still does not fit is a DeviceError that gives the bytes needed and free, and the flags that would fit.
Placement place(const models::Model& model, std::span<backends::Backend* const> backends, const LoadOptions& options);

}  // namespace ridge::engine
