#include "models/net.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace ridge::models {
namespace {

constexpr int64_t kMaxVocabulary = 1 << 24;

// Towers for images and sound, which some files hold beside the text model, and heads that predict further tokens.
constexpr std::array kOtherParts = {"v.", "a.", "mm.", "mtp."};

graph::LayerNorm take_layer_norm(Weights& weights, const Config& config, const std::string& name) {
  return {{weights.take(name + ".weight", {config.width}), config.norm_epsilon},
          weights.take(name + ".bias", {config.width})};
}

Pooling read_pooling(const Keys& keys, const Weights& weights) {
  constexpr std::array kByGgufId = {Pooling::kNone, Pooling::kMean, Pooling::kFirst, Pooling::kLast, Pooling::kRank};
  const Pooling stated = kByGgufId[keys.count("pooling_type", 0, 0, kByGgufId.size() - 1)];
  return stated == Pooling::kNone && weights.has("cls.output.weight") ? Pooling::kRank : stated;
}

}  // namespace

graph::Weight Layer::tensor(const std::string& name, const std::vector<int64_t>& dimensions) const {
  return weights.take(prefix() + name, dimensions);
}

graph::Norm Layer::norm(const std::string& name, int width) const {
  return {tensor(name + ".weight", {width != 0 ? width : config.width}), config.norm_epsilon};
}

graph::LayerNorm Layer::layer_norm(const std::string& name) const {
  return take_layer_norm(weights, config, prefix() + name);
}

graph::Projection Layer::projection(const std::string& name, int inputs, int outputs, int count) const {
  return weights.projection(prefix() + name, inputs, outputs, count);
}

std::vector<graph::Projection> Layer::projections(const std::string& joined, int inputs, std::vector<Part> parts,
                                                  int count) const {
  for (Part& part : parts) part.name = prefix() + part.name;
  return weights.projections(prefix() + joined, inputs, parts, count);
}

Net::Net(Model& model, const Conventions& conventions)
    : model(model), keys(model.file), config(read_config(keys, conventions)), weights(model.file, model.storage) {
  if (!weights.has("position_embd.weight")) rope = read_rope(keys, config, conventions, 0, weights);
  if (conventions.local_rope_base != 0) local_rope_ = read_local_rope(keys, config, conventions);
  const int64_t vocabulary = weights.rows_of("token_embd.weight");
  if (vocabulary > kMaxVocabulary) {
    throw InputError("the model has {} tokens, and at most {} are supported", vocabulary, kMaxVocabulary);
  }
  tokens_ = weights.take("token_embd.weight", {config.width, vocabulary});
  model.vocabulary = static_cast<int>(vocabulary);
  model.trained_context = std::max(config.trained_context, rope.context);
  model.pooling = read_pooling(keys, weights);
  for (const char* prefix : kOtherParts) weights.skip(prefix);
  for (int index = config.layers; index < config.stored_layers; ++index) weights.skip(fmt::format("blk.{}.", index));
}

Value Net::embed_tokens() { return b.embed(tokens_); }

Value Net::embed_positions() {
  return b.embed_position({weights.take("position_embd.weight", {config.width, config.trained_context})});
}

Value Net::layers(Value x, const LayerFunction& layer) {
  for (int index = 0; index < config.layers; ++index) {
    const LayerShape& shape = config.shapes[index];
    const ScaledRope& rotation = shape.window != 0 && local_rope_ ? *local_rope_ : rope;
    const Layer view{index, model.file.source(), keys, config, shape, rotation, weights};
    model.layer_starts.push_back(b.nodes());
    b.set_scope(view.prefix());
    x = layer(b, view, x);
  }
  return x;
}

graph::LayerNorm Net::layer_norm(const std::string& name) { return take_layer_norm(weights, config, name); }

void Net::output(Value x) {
  head(b.rms_norm(b.select_rows(x), {weights.take("output_norm.weight", {config.width}), config.norm_epsilon}));
}

// A classifier of one label gives its logit. One of two, "yes" and "no", gives the probability of the first.
Value Net::relevance(Value hidden) {
  const int64_t labels = weights.rows_of("cls.output.weight");
  if (labels > 2) throw InputError("cls.output.weight has {} labels, and a reranker has one or two", labels);
  const Value logits = b.linear(hidden, weights.projection("cls.output", config.width, labels));
  if (labels == 1) return logits;
  const Value yes = b.columns(logits, 0, 1);
  return b.activate(yes + b.scale(b.columns(logits, 1, 1), {-1}), graph::Activation::kSigmoid);
}

void Net::head(Value hidden) {
  if (model.pooling != Pooling::kNone) {
    weights.skip("output.");
    b.output(model.pooling == Pooling::kRank ? relevance(hidden) : hidden);
    return;
  }
  const graph::Projection projection = weights.has("output.weight")
                                           ? weights.projection("output", config.width, model.vocabulary)
                                           : graph::Projection{tokens_};
  b.output(hidden, projection, {.cap = static_cast<float>(keys.positive_if_set("final_logit_softcapping", 0))});
}

}  // namespace ridge::models
