#include "graph/builder.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"

namespace ridge::graph {
namespace {

std::string stem(Weight weight) {
  constexpr std::string_view kSuffix = ".weight";
  return weight->name.substr(0, weight->name.size() - (weight->name.ends_with(kSuffix) ? kSuffix.size() : 0));
}

bool same_layout(const Cache& a, const Cache& b) {
  return a.kind == b.kind && a.kv_heads == b.kv_heads && a.head_dim == b.head_dim && a.window == b.window &&
         a.state_values == b.state_values && a.latent_values == b.latent_values && a.type == b.type;
}

void check_values(Weight weight, int64_t expected) {
  if (weight != nullptr && weight->rows() * weight->columns() != expected) {
    throw InputError("{} has {} values, where {} are needed", weight->name, weight->rows() * weight->columns(),
                     expected);
  }
}

void check_stack(Weight matrices, int64_t inputs, int64_t outputs, int64_t count) {
  if (matrices->shape != std::vector{inputs, outputs, count}) {
    throw InputError("{} is not a stack of {} matrices of {} rows of {}", matrices->name, count, outputs, inputs);
  }
}

// Returns the result's width.
int check_attention(const Attention& attention, const Cache& shape, int q_width, int kv_width) {
  if (shape.kv_heads <= 0 || attention.heads % shape.kv_heads != 0) {
    throw InputError("attention: {} heads are no multiple of {} KV heads", attention.heads, shape.kv_heads);
  }
  if (q_width != int64_t{attention.heads} * shape.head_dim * (attention.gated ? 2 : 1) ||
      kv_width != int64_t{shape.kv_heads} * shape.head_dim) {
    throw InputError("attention: widths {} and {} are not {} and {} heads of {}", q_width, kv_width, attention.heads,
                     shape.kv_heads, shape.head_dim);
  }
  if (attention.rope && attention.rope->first_column + 2 * std::ssize(attention.rope->frequencies) > shape.head_dim) {
    throw InputError("attention: rope turns {} pairs in a head of {}", attention.rope->frequencies.size(),
                     shape.head_dim);
  }
  if (shape.latent_values > shape.head_dim || (shape.latent_values != 0 && (attention.gated || attention.value_norm))) {
    throw InputError("attention: {} latent values do not suit this head of {}", shape.latent_values, shape.head_dim);
  }
  const auto check_norm = [](const std::optional<Norm>& norm, int columns) {
    if (norm && norm->gain->columns() != columns) {
      throw InputError("{} has {} values for a head of {}", norm->gain->name, norm->gain->columns(), columns);
    }
  };
  check_norm(attention.query_norm, shape.head_dim);
  check_norm(attention.key_norm, shape.value_dim());
  check_norm(attention.value_norm, shape.head_dim);
  check_values(attention.sinks, attention.heads);
  return attention.heads * shape.value_dim();
}

void check_routing(const Routing& routing, int experts) {
  if (routing.groups < 1 || experts % routing.groups != 0 || routing.groups_used < 1 ||
      routing.groups_used > routing.groups || routing.group_terms < 1 ||
      routing.group_terms > experts / routing.groups) {
    throw InputError("routing cannot use {} of {} groups of {} experts", routing.groups_used, routing.groups, experts);
  }
  const int eligible = experts / routing.groups * routing.groups_used;
  if (routing.used < 1 || routing.used > eligible) {
    throw InputError("routing cannot pick {} of {} experts", routing.used, eligible);
  }
  check_values(routing.expert_scales, experts);
  check_values(routing.choice_bias, experts);
}

}  // namespace

Wire Builder::append(std::string name, Operation operation, std::vector<ValueId> inputs, Value result) {
  const auto id = static_cast<ValueId>(graph_.values.size());
  graph_.values.push_back(result);
  graph_.nodes.push_back({std::move(name), std::move(operation), std::move(inputs), {id}, device_});
  return {this, id};
}

Value Builder::same_shape(std::string_view operation, Wire a, Wire b) const {
  if (width(a) != width(b)) throw InputError("{}{}: widths {} and {} differ", scope_, operation, width(a), width(b));
  if (value(a).rows != value(b).rows) throw InputError("{}{}: mixes token rows and output rows", scope_, operation);
  return value(a);
}

Wire Builder::embed(Weight table) {
  return append(stem(table), Embed{table}, {}, {static_cast<int>(table->columns()), Rows::kTokens});
}

Wire Builder::receive(int width) { return append(scope_ + "receive", Receive{}, {}, {width, Rows::kTokens}); }

Wire Builder::rms_norm(Wire x, const Norm& norm) {
  if (width(x) % norm.gain->columns() != 0) {
    throw InputError("{} has {} values, which do not divide a width of {}", norm.gain->name, norm.gain->columns(),
                     width(x));
  }
  return append(stem(norm.gain), RmsNorm{norm}, {x.id}, value(x));
}

Wire Builder::embed_position(const EmbedPosition& embed) {
  return append(stem(embed.table), embed, {}, {static_cast<int>(embed.table->columns()), Rows::kTokens});
}

Wire Builder::layer_norm(Wire x, const LayerNorm& norm) {
  check_values(norm.norm.gain, width(x));
  check_values(norm.bias, width(x));
  return append(stem(norm.norm.gain), norm, {x.id}, value(x));
}

Wire Builder::scale(Wire x, const Scale& scale) {
  return append(graph_.nodes.back().name + ".scale", scale, {x.id}, value(x));
}

Wire Builder::activate(Wire x, Activation activation) {
  if (activation == Activation::kClampedSwish) throw InputError("{}activation: a clamped swish needs a gate", scope_);
  return append(graph_.nodes.back().name + ".activation", Activate{activation}, {x.id}, value(x));
}

Wire Builder::columns(Wire x, int first, int count) {
  if (first < 0 || count < 1 || count > width(x) - first) {
    throw InputError("{}columns: {} from {} on are outside a width of {}", scope_, count, first, width(x));
  }
  return append(scope_ + "columns", Columns{first}, {x.id}, {count, value(x).rows});
}

Wire Builder::join(Wire a, Wire b) {
  if (value(a).rows != value(b).rows) throw InputError("{}join: mixes token rows and output rows", scope_);
  return append(scope_ + "join", Join{}, {a.id, b.id}, {width(a) + width(b), value(a).rows});
}

Wire Builder::add(Wire a, Wire b) {
  return append(graph_.nodes.back().name + ".add", Add{}, {a.id, b.id}, same_shape("add", a, b));
}

Wire Builder::gate(Wire gate, Wire up, Activation activation) {
  const bool one_column = width(gate) == 1 && value(gate).rows == value(up).rows;
  const Value result = one_column ? value(up) : same_shape("activation", gate, up);
  return append(scope_ + "activation", Gate{activation}, {gate.id, up.id}, result);
}

Wire Builder::linear(Wire x, const Projection& projection) {
  const Weight matrix = projection.matrix;
  if (matrix->columns() != width(x)) {
    throw InputError("{} has rows of {} values for an input of {}", matrix->name, matrix->columns(), width(x));
  }
  if (projection.bias != nullptr && projection.bias->columns() != matrix->rows()) {
    throw InputError("{} has {} values for {} rows", projection.bias->name, projection.bias->columns(), matrix->rows());
  }
  return append(stem(matrix), Linear{.parts = {projection}}, {x.id}, {static_cast<int>(matrix->rows()), value(x).rows});
}

std::pair<int, int> Builder::take_slot(const Cache& shape) {
  auto cache = std::ranges::find_if(graph_.caches, [&](const Cache& other) { return same_layout(other, shape); });
  if (cache == graph_.caches.end()) {
    cache = graph_.caches.insert(cache, shape);
    cache->layers = 0;
  }
  return {static_cast<int>(cache - graph_.caches.begin()), cache->layers++};
}

Wire Builder::attention(Wire q, Wire k, Wire v, Attention attention, const Cache& shape) {
  if (shape.latent_values != 0) throw InputError("{}attention: a latent cache takes no values", scope_);
  const int result = check_attention(attention, shape, width(q), same_shape("attention", k, v).width);
  std::tie(attention.cache, attention.slot) = take_slot(shape);
  return append(scope_ + "attention", std::move(attention), {q.id, k.id, v.id}, {result, value(q).rows});
}

Wire Builder::attention(Wire q, Wire k, Attention attention, const Cache& shape) {
  if (shape.latent_values == 0) throw InputError("{}attention: has no values", scope_);
  const int result = check_attention(attention, shape, width(q), width(k));
  std::tie(attention.cache, attention.slot) = take_slot(shape);
  return append(scope_ + "attention", std::move(attention), {q.id, k.id}, {result, value(q).rows});
}

Wire Builder::borrowed_attention(Wire q, Wire lender, Attention attention) {
  const auto node = std::ranges::find(graph_.nodes, std::vector{lender.id}, &Node::outputs);
  const auto* source = std::get_if<Attention>(&node->operation);
  if (source == nullptr) throw InputError("{}attention: {} has no keys to lend", scope_, node->name);
  const Cache& shape = graph_.caches[source->cache];
  const int result = check_attention(attention, shape, width(q), shape.kv_heads * shape.head_dim);
  attention.borrows = true;
  attention.cache = source->cache;
  attention.slot = source->slot;
  return append(scope_ + "attention", std::move(attention), {q.id}, {result, value(q).rows});
}

Wire Builder::head_linear(Wire x, const HeadLinear& heads) {
  const std::vector<int64_t>& shape = heads.matrices->shape;
  if (shape.size() != 3 || (shape[0] + heads.passed) * shape[2] != width(x)) {
    throw InputError("{} has no matrix for each head of an input of {}", heads.matrices->name, width(x));
  }
  return append(stem(heads.matrices), heads, {x.id},
                {static_cast<int>((shape[1] + heads.passed) * shape[2]), value(x).rows});
}

Wire Builder::experts(Wire x, Wire router_logits, const Experts& experts) {
  const int count = width(router_logits);
  const int64_t inner = experts.down.matrix->columns();
  check_routing(experts.routing, count);
  for (const Projection& part : {experts.gate, experts.up}) {
    check_stack(part.matrix, width(x), inner, count);
    check_values(part.bias, inner * count);
  }
  check_stack(experts.down.matrix, inner, width(x), count);
  check_values(experts.down.bias, int64_t{width(x)} * count);
  return append(scope_ + "experts", experts, {x.id, router_logits.id}, value(x));
}

Wire Builder::delta_net(Wire qkv, Wire z, Wire beta, Wire alpha, DeltaNet net) {
  if (net.key_heads < 1 || net.value_heads % net.key_heads != 0 || width(qkv) != net.channels() ||
      width(z) != net.value_heads * net.value_dim || same_shape("delta_net", beta, alpha).width != net.value_heads) {
    throw InputError("{}delta_net: widths {}, {} and {} are not {} key heads of {} and {} value heads of {}", scope_,
                     width(qkv), width(z), width(beta), net.key_heads, net.key_dim, net.value_heads, net.value_dim);
  }
  check_values(net.convolution, int64_t{net.taps()} * net.channels());
  check_values(net.decay, net.value_heads);
  check_values(net.alpha_bias, net.value_heads);
  check_values(net.norm.gain, net.value_dim);
  std::tie(net.cache, net.slot) = take_slot({.kind = CacheKind::kRecurrent, .state_values = net.state_values()});
  return append(scope_ + "delta_net", net, {qkv.id, z.id, beta.id, alpha.id}, value(z));
}

std::shared_ptr<const Rope> Builder::shared_rope(Rope rope) {
  for (const auto& known : ropes_) {
    if (known->pairs == rope.pairs && known->frequencies == rope.frequencies && known->magnitude == rope.magnitude &&
        known->first_column == rope.first_column) {
      return known;
    }
  }
  return ropes_.emplace_back(std::make_shared<const Rope>(std::move(rope)));
}

Wire Builder::select_rows(Wire x) {
  return append(graph_.nodes.back().name + ".select", SelectRows{}, {x.id}, {width(x), Rows::kOutputs});
}

void Builder::output(Wire hidden, const Projection& head, const Scale& logit_scale) {
  graph_.hidden = hidden.id;
  const Wire logits = linear(hidden, head);
  graph_.nodes.back().name = "output";  // a tied head would share the embedding's name
  graph_.logits = logit_scale.factor == 1 && logit_scale.cap == 0 ? logits.id : scale(logits, logit_scale).id;
  graph_.nodes.push_back({"sample", Sample{}, {*graph_.logits}, {}, device_});
}

}  // namespace ridge::graph
