#include "models/convert/layout.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/error.h"
#include "models/config.h"

namespace ridge::models {
namespace {

using format::ModelFile;
using format::Tensor;

// "attn_q" of "blk.3.attn_q.weight".
std::string_view role_of(std::string_view name) {
  if (!name.starts_with("blk.")) return {};
  name.remove_prefix(name.find('.', 4) + 1);
  return name.substr(0, name.find('.'));
}

int64_t row_count(const Tensor& tensor) { return tensor.shape.size() == 1 ? tensor.columns() : tensor.rows(); }

// The rope pairs the two halves of a head in a folder, and neighbours in a GGUF.
Order interleaved_halves(const Keys& keys, const Tensor& tensor) {
  const int head = keys.metadata().has(keys.full("attention.key_length"))
                       ? keys.count("attention.key_length")
                       : keys.count("embedding_length") / keys.count("attention.head_count");
  Order order(row_count(tensor));
  if (head == 0 || head % 2 != 0 || std::ssize(order) % head != 0) {
    throw InputError("tensor {} has {} rows, but config.json gives heads of {}", tensor.name, order.size(), head);
  }
  for (int64_t row = 0; row < std::ssize(order); ++row) {
    const int64_t within = row % head;
    order[row] = row - within + within % 2 * (head / 2) + within / 2;
  }
  return order;
}

// A delta net's value heads, which end each of its tensors, are grouped by key head in a folder and tiled in a GGUF.
Order tiled_value_heads(const Keys& keys, const Tensor& tensor, int64_t count, bool one_for_each_head) {
  const int key_heads = keys.count("ssm.group_count");
  const int value_heads = keys.count("ssm.time_step_rank");
  const int64_t head = one_for_each_head ? 1 : keys.count("ssm.inner_size") / value_heads;
  const int64_t first = count - head * value_heads;
  if (first < 0 || value_heads % key_heads != 0) {
    throw InputError("tensor {} does not hold {} value heads for {} key heads", tensor.name, value_heads, key_heads);
  }
  Order order(count);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t tiled = 0; tiled < value_heads; ++tiled) {
    const int64_t grouped = tiled % key_heads * (value_heads / key_heads) + tiled / key_heads;
    const auto begin = order.begin() + first + tiled * head;
    std::iota(begin, begin + head, first + grouped * head);
  }
  return order;
}

}  // namespace

GgufOrder gguf_order(const ModelFile& model, const Tensor& tensor) {
  const std::string_view architecture = model.architecture();
  const std::string_view role = role_of(tensor.name);
  const Keys keys(model);
  if (architecture == "llama" || architecture == "mistral3") {
    if (role == "attn_q" || role == "attn_k") return {interleaved_halves(keys, tensor)};
  } else if (architecture == "qwen35" || architecture == "qwen35moe") {
    if (model.metadata().find_bool(keys.full("ssm.v_head_reordered")) == false) return {};
    if (role == "ssm_out") return {.columns = tiled_value_heads(keys, tensor, tensor.columns(), false)};
    const bool scalars = role == "ssm_alpha" || role == "ssm_beta" || role == "ssm_a" || role == "ssm_dt";
    if (scalars || role == "attn_qkv" || role == "attn_gate" || role == "ssm_conv1d") {
      return {tiled_value_heads(keys, tensor, row_count(tensor), scalars)};
    }
  }
  return {};
}

Order inverse(const Order& order) {
  Order back(order.size());
  for (int64_t place = 0; place < std::ssize(order); ++place) back[order[place]] = place;
  return back;
}

std::vector<float> reordered(std::span<const float> values, const Order& order, int64_t item_values) {
  std::vector<float> result(values.begin(), values.end());
  const int64_t run = std::ssize(order);
  for (int64_t item = 0; run != 0 && item < std::ssize(values) / item_values; ++item) {
    const int64_t from = item - item % run + order[item % run];
    std::copy_n(&values[from * item_values], item_values, &result[item * item_values]);
  }
  return result;
}

StoredRows stored_rows(const ModelFile& model, const Tensor& matrix) {
  const Tensor* named = model.find(matrix.name);
  if (named != nullptr && named->shape == matrix.shape) return {named};
  const std::byte* start = matrix.row(0);
  const std::less<const std::byte*> before;
  for (const Tensor& tensor : model.tensors()) {
    if (tensor.data == nullptr || tensor.columns() != matrix.columns() || before(start, tensor.data)) continue;
    if (before(start, tensor.data + tensor.bytes())) {
      return {&tensor, (start - tensor.data) / tensor.row_bytes()};
    }
  }
  return {};
}

}  // namespace ridge::models
