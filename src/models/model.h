#pragma once

#include <memory>
#include <vector>

#include "format/model_file.h"
#include "graph/graph.h"

namespace ridge::models {

// How the hidden states of a text become its embedding.
enum class Pooling {
  kNone,  // the file does not say
  kMean,
  kFirst,
  kLast,
  kRank,  // the graph's hidden value is a reranker's score
};

struct Model {
  format::ModelFile file;         // owns the graph's weights
  graph::Graph graph;             // unfused, and all on device 0
  std::vector<int> layer_starts;  // the index of each layer's first node
  int trained_context = 0;
  int vocabulary = 0;
  std::vector<std::shared_ptr<const void>> storage;  // weights that are made from the file's, or added to them
  Pooling pooling = Pooling::kNone;

  int layers() const { return static_cast<int>(layer_starts.size()); }
};

// Reads no weights but the rope's. Throws InputError, naming it, for an unknown architecture, a key out of range, or a
// tensor that is missing, has the wrong shape, or would go unused.
Model build_model(const format::ModelFile& file);

}  // namespace ridge::models
