#include "models/adapter.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "format/diagnosis.h"
#include "format/ollama/model.h"
#include "graph/inspect.h"
#include "models/adapter_file.h"
#include "models/convert/layout.h"

namespace ridge::models {
namespace {

using format::Tensor;

constexpr std::string_view kTable = "token_embd.weight";
constexpr std::string_view kHead = "output.weight";
constexpr std::string_view kMark = ".lora";  // in the name of every weight made here
constexpr int64_t kRankMultiple = 16;        // so that rows are whole vectors and tiles

// One adapter's update of one matrix, scaled and in the model's order.
struct Update {
  int64_t rank = 0;
  std::vector<float> down;  // [rank][inputs], or for the table [tokens][rank]
  std::vector<float> up;    // [outputs][rank]
};

std::string shape_text(const Tensor& tensor) { return fmt::format("{} x {}", tensor.rows(), tensor.columns()); }

// A tensor of the file, or a part of one that the file holds fused.
const Tensor& changed_matrix(const Model& model, const std::string& name) {
  const Tensor* matrix = model.file.find(name == kHead && model.file.find(kHead) == nullptr ? kTable : name);
  if (matrix != nullptr) return *matrix;
  for (const graph::Weight part : graph::weights_of(model.graph)) {
    if (part->name == name) return *part;
  }
  throw InputError("it changes {}, which this model lacks. It is for another model", format::printable(name));
}

Update fitted(const Model& model, const std::string& name, const LowRank& given, format::Source source, float scale) {
  const Tensor& matrix = changed_matrix(model, name);
  if (matrix.shape.size() > 2) throw InputError("it changes {}, and adapters of experts are not supported", name);
  const int64_t rank = given.up.columns();
  const bool is_table = name == kTable;
  const std::vector<int64_t> down = is_table ? std::vector{rank, matrix.rows()} : std::vector{matrix.columns(), rank};
  if (given.down.columns() != down[0] || given.down.rows() != down[1] ||
      given.up.rows() != (is_table ? matrix.columns() : matrix.rows())) {
    throw InputError("its matrices of {} and {} do not fit {}, of {}. It is for another model", shape_text(given.up),
                     shape_text(given.down), name, shape_text(matrix));
  }
  Update update{rank, given.down.to_floats(), given.up.to_floats()};
  for (float& value : update.up) value *= given.scale * scale;
  const auto finite = [](float value) { return std::isfinite(value); };
  if (!std::ranges::all_of(update.down, finite) || !std::ranges::all_of(update.up, finite)) {
    throw InputError("its update of {} holds a value that is not finite", name);
  }
  if (source == model.file.source()) return update;
  const GgufOrder order = gguf_order(model.file, matrix);
  const bool to_gguf = source == format::Source::kHuggingFace;
  update.up = reordered(update.up, to_gguf ? order.rows : inverse(order.rows), rank);
  update.down = reordered(update.down, to_gguf ? order.columns : inverse(order.columns));
  return update;
}

// Rewrites a graph so that W x becomes W x + up (down x). The ranks of several adapters lie side by side in one pair.
class Grafter {
 public:
  explicit Grafter(Model& model) : model_(model) {}

  void take(const Adapter& adapter, float scale) {
    if (adapter.updates.empty() && adapter.replacements.empty()) throw InputError("it changes nothing of a text model");
    for (const auto& [name, given] : adapter.updates) {
      Update update = fitted(model_, name, given, adapter.source, scale);
      if (scale != 0) updates_[name].push_back(std::move(update));
    }
    for (const auto& [name, tensor] : adapter.replacements) {
      const Tensor& matrix = changed_matrix(model_, name);
      if (tensor.shape != matrix.shape) {
        throw InputError("its {} is {}, and the model's is {}. Merge an adapter that adds tokens into its model", name,
                         shape_text(tensor), shape_text(matrix));
      }
      if (scale == 0) continue;
      if (replacements_.contains(name)) throw InputError("it replaces {}, as an earlier adapter does", name);
      replacements_[name] = keep({name + std::string(kMark), tensor.type, tensor.shape, tensor.data, true});
      model_.storage.insert(model_.storage.end(), adapter.storage.begin(), adapter.storage.end());
    }
  }

  void graft() {
    const std::vector<graph::Node> nodes = std::exchange(model_.graph.nodes, {});
    std::vector<int> moved;
    for (const graph::Node& node : nodes) {
      moved.push_back(static_cast<int>(model_.graph.nodes.size()));
      add(node);
    }
    for (int& start : model_.layer_starts) start = moved[start];
    for (const auto& [name, updates] : updates_) {
      if (!used_.contains(name)) throw InputError("an adapter changes {}, which is no plain projection here", name);
    }
  }

 private:
  graph::Weight keep(Tensor tensor) {
    const auto kept = std::make_shared<const Tensor>(std::move(tensor));
    model_.storage.push_back(kept);
    return kept.get();
  }

  graph::Weight keep(std::string name, int64_t columns, std::vector<float> values) {
    const auto kept = std::make_shared<const std::vector<float>>(std::move(values));
    model_.storage.push_back(kept);
    return keep({std::move(name),
                 quant::Type::kF32,
                 {columns, std::ssize(*kept) / columns},
                 reinterpret_cast<const std::byte*>(kept->data())});
  }

  static int64_t total_rank(const std::vector<Update>& updates) {
    int64_t rank = 0;
    for (const Update& update : updates) rank += update.rank;
    return round_up(rank, kRankMultiple);
  }

  // Rows [first, first + rows) of matrices that have a column for each rank.
  static std::vector<float> side_by_side(const std::vector<Update>& updates, std::vector<float> Update::* matrix,
                                         int64_t first, int64_t rows) {
    const int64_t rank = total_rank(updates);
    std::vector<float> values(rows * rank);
    for (int64_t row = 0; row < rows; ++row) {
      float* to = &values[row * rank];
      for (const Update& update : updates) {
        to = std::copy_n(&(update.*matrix)[(first + row) * update.rank], update.rank, to);
      }
    }
    return values;
  }

  static std::vector<float> stacked(const std::vector<Update>& updates, int64_t inputs) {
    std::vector<float> values;
    for (const Update& update : updates) values.insert(values.end(), update.down.begin(), update.down.end());
    values.resize(total_rank(updates) * inputs);
    return values;
  }

  graph::ValueId append(std::string name, graph::Operation operation, std::vector<graph::ValueId> inputs,
                        graph::Value value) {
    const auto output = static_cast<graph::ValueId>(model_.graph.values.size());
    model_.graph.values.push_back(value);
    model_.graph.nodes.push_back({std::move(name), std::move(operation), std::move(inputs), {output}});
    return output;
  }

  StoredRows changed_rows(const Tensor& matrix) const {
    const bool is_changed_part = updates_.contains(matrix.name) && model_.file.find(matrix.name) == nullptr;
    return is_changed_part ? StoredRows{&matrix} : stored_rows(model_.file, matrix);
  }

  void add(graph::Node node) {
    auto* embed = std::get_if<graph::Embed>(&node.operation);
    auto* linear = std::get_if<graph::Linear>(&node.operation);
    graph::Weight* matrix = embed != nullptr ? &embed->table : linear != nullptr ? &linear->parts[0].matrix : nullptr;
    const StoredRows stored = matrix != nullptr ? changed_rows(**matrix) : StoredRows();
    std::string name = stored.tensor != nullptr ? stored.tensor->name : "";
    if (linear != nullptr && name == kTable) name = kHead;
    if (matrix != nullptr && replacements_.contains(name)) *matrix = replacements_[name];
    if (matrix == nullptr || !updates_.contains(name) || (embed != nullptr && name != kTable)) {
      model_.graph.nodes.push_back(std::move(node));
      return;
    }

    used_.insert(name);
    const std::vector<Update>& updates = updates_[name];
    const graph::Value result = model_.graph.values[node.outputs[0]];
    const int64_t rank = total_rank(updates);
    const std::string down = fmt::format("{}{}_a", node.name, kMark);
    const std::string up = fmt::format("{}{}_b", node.name, kMark);
    const int64_t inputs = (*matrix)->columns();
    const graph::Operation narrow = embed != nullptr
                                        ? graph::Operation(graph::Embed{keep(
                                              down, rank, side_by_side(updates, &Update::down, 0, (*matrix)->rows()))})
                                        : graph::Linear{{{keep(down, inputs, stacked(updates, inputs))}}};
    const graph::Linear widen{{{keep(up, rank, side_by_side(updates, &Update::up, stored.first, result.width))}}};
    const graph::ValueId plain = append(node.name + ".base", node.operation, node.inputs, result);
    const graph::ValueId low = append(down, narrow, node.inputs, {static_cast<int>(rank), result.rows});
    const graph::ValueId change = append(up, widen, {low}, result);
    model_.graph.nodes.push_back({node.name, graph::Add{}, {plain, change}, node.outputs});
  }

  Model& model_;
  std::map<std::string, std::vector<Update>> updates_;
  std::map<std::string, graph::Weight> replacements_;
  std::set<std::string> used_;
};

}  // namespace

Model with_adapters(Model model, std::span<const AdapterChoice> adapters) {
  if (adapters.empty()) return model;
  Grafter grafter(model);
  for (const AdapterChoice& choice : adapters) {
    const Adapter adapter = read_adapter(choice.path, model.file);
    format::naming_file(choice.path.string(), [&] { grafter.take(adapter, choice.scale); });
  }
  grafter.graft();
  return model;
}

Model load_model(const format::ModelFile& file, std::span<const AdapterChoice> adapters) {
  if (file.metadata().find_string("general.type") == "adapter") {
    throw InputError("{} is a LoRA adapter. Give its model as MODEL, and this with --lora", file.path().string());
  }
  std::vector<AdapterChoice> all;
  for (const std::filesystem::path& path : format::ollama::adapters_of(file.path())) all.push_back({path});
  all.insert(all.end(), adapters.begin(), adapters.end());
  return with_adapters(build_model(file), all);
}

std::vector<graph::Weight> adapter_weights(const Model& model) {
  std::vector<graph::Weight> weights = graph::weights_of(model.graph);
  std::erase_if(weights, [](graph::Weight weight) { return weight->name.find(kMark) == std::string::npos; });
  return weights;
}

}  // namespace ridge::models
