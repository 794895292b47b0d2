#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/builder.h"
#include "models/config.h"
#include "models/model.h"
#include "models/rope.h"
#include "models/weights.h"

// A model under construction: what comes before, around and after its layers.
namespace ridge::models {

using Value = graph::Wire;
using graph::Builder;

// One layer's view of the model. Tensor names omit "blk.N." and ".weight".
struct Layer {
  int index = 0;
  format::Source source = format::Source::kGguf;
  const Keys& keys;
  const Config& config;
  const LayerShape& shape;
  const ScaledRope& rope;
  Weights& weights;

  std::string prefix() const { return "blk." + std::to_string(index) + "."; }
  bool has(const std::string& name) const { return weights.has(prefix() + name + ".weight"); }
  // By its whole name within the layer, with any ".weight".
  graph::Weight tensor(const std::string& name, const std::vector<int64_t>& dimensions) const;
  // Over the model's width, unless another is given.
  graph::Norm norm(const std::string& name, int width = 0) const;
  graph::LayerNorm layer_norm(const std::string& name) const;
  // As Weights has them.
  graph::Projection projection(const std::string& name, int inputs, int outputs, int count = 0) const;
  std::vector<graph::Projection> projections(const std::string& joined, int inputs, std::vector<Part> parts,
                                             int count = 0) const;
};

using LayerFunction = std::function<Value(Builder& b, const Layer& layer, Value x)>;

class Net {
 public:
  // Fills in `model`, whose file is set.
  Net(Model& model, const Conventions& conventions);

  // The row of token_embd for each token.
  Value embed_tokens();
  // The row of position_embd for each position.
  Value embed_positions();
  Value layers(Value x, const LayerFunction& layer);
  graph::LayerNorm layer_norm(const std::string& name);

  // Ends with the final RMS norm and the head.
  void output(Value x);
  // Ends with the logits of `hidden`, which is over output rows; for an embedding model, with `hidden` itself.
  void head(Value hidden);
  // The usual whole: an embedding, the layers, a norm and a head.
  void decoder(const LayerFunction& layer) { output(layers(embed_tokens(), layer)); }

  Model& model;
  Builder b;
  const Keys keys;
  const Config config;
  Weights weights;
  ScaledRope rope;

 private:
  Value relevance(Value hidden);

  std::optional<ScaledRope> local_rope_;
  graph::Weight tokens_ = nullptr;
};

}  // namespace ridge::models
