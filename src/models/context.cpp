#include "models/context.h"

#include <memory>
#include <variant>

#include "models/rope.h"

namespace ridge::models {

Model for_context(Model model, int context) {
  if (model.file.find("rope_factors_short.weight") == nullptr) return model;
  const Keys keys(model.file);
  Weights weights(model.file, model.storage);
  const ScaledRope fitting = read_rope(keys, read_config(keys, {}), {}, context, weights);
  std::shared_ptr<graph::Rope> rope;
  for (graph::Node& node : model.graph.nodes) {
    auto* attention = std::get_if<graph::Attention>(&node.operation);
    if (attention == nullptr || !attention->rope || attention->rope->frequencies.size() != fitting.frequencies.size())
      continue;
    if (!rope) {
      rope = std::make_shared<graph::Rope>(*attention->rope);
      rope->frequencies = fitting.frequencies;
    }
    attention->rope = rope;
  }
  return model;
}

}  // namespace ridge::models
