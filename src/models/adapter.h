#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "models/model.h"

namespace ridge::models {

// A LoRA adapter: a GGUF, or a PEFT folder.
struct AdapterChoice {
  std::filesystem::path path;
  float scale = 1;
};

// Adds the adapters' low-rank projections to the model's graph, beside the matrices that they change, which stay as
// they are. Throws InputError if one does not fit the model, or changes something that the graph cannot add to.
Model with_adapters(Model model, std::span<const AdapterChoice> adapters);

// build_model(), with the adapters that an Ollama model brings, and then these.
Model load_model(const format::ModelFile& file, std::span<const AdapterChoice> adapters = {});

// The weights of the graph that came from adapters.
std::vector<graph::Weight> adapter_weights(const Model& model);

}  // namespace ridge::models
