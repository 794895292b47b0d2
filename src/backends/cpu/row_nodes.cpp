#include "backends/cpu/row_nodes.h"

#include <algorithm>

#include "backends/cpu/norm.h"
#include "base/error.h"

namespace ridge::backends::cpu {
namespace {

// A row of a node's output, and the same row of its inputs.
struct Row {
  const float* in(int input) const { return frame.data(node.inputs[input], index); }
  int64_t in_width(int input) const { return frame.width(node.inputs[input]); }
  std::byte* scratch() const { return frame.workers.scratch.of_thread(thread); }

  const Frame& frame;
  const graph::Node& node;
  const Kernels& kernels;
  int64_t index;
  int thread;
  float* out;
  int64_t width;
};

// Each turns an operation into what it does to one Row.
struct RowTasks {
  Runner operator()(const graph::Embed& embed) const {
    return by_row([&weights = weights, table = embed.table](const Row& row) {
      const int32_t token = row.frame.step->tokens[row.index];
      const int32_t id = token >= 0 ? token : row.frame.sampled[-1 - token];
      // A step may already be queued behind one whose logits were broken. Its caller discards the result.
      weights.decode_row(table, id == kNoToken ? 0 : std::min<int64_t>(id, table->rows() - 1), row.scratch(), row.out);
    });
  }

  Runner operator()(const graph::EmbedPosition& embed) const {
    return by_row([&weights = weights, embed](const Row& row) {
      const Span* span = row.frame.step->spans.data();
      int64_t within = row.index;
      for (; within >= span->rows; ++span) within -= span->rows;
      const int64_t position = span->position + within;
      const int64_t segment = position >= span->second_segment ? 1 : 0;
      weights.decode_row(embed.table, embed.by_segment ? segment : position, row.scratch(), row.out);
    });
  }

  Runner operator()(const graph::Receive& /*receive*/) const {
    return by_row(
        [](const Row& row) { std::copy_n(&row.frame.step->carry[row.index * row.width], row.width, row.out); });
  }

  Runner operator()(const graph::SelectRows& /*select*/) const {
    return by_row([](const Row& row) {
      std::copy_n(row.frame.data(row.node.inputs[0], row.frame.step->outputs[row.index].row), row.width, row.out);
    });
  }

  Runner operator()(const graph::Columns& columns) const {
    return by_row([columns](const Row& row) { std::copy_n(row.in(0) + columns.first, row.width, row.out); });
  }

  Runner operator()(const graph::Join& /*join*/) const {
    return by_row([](const Row& row) {
      std::copy_n(row.in(1), row.in_width(1), std::copy_n(row.in(0), row.in_width(0), row.out));
    });
  }

  Runner operator()(const graph::RmsNorm& rms) const {
    return by_row([rms, norm = DecodedNorm(rms.norm)](const Row& row) {
      norm.apply(row.kernels, row.in(0), row.width, row.out);
      if (!rms.residual) return;
      row.kernels.add(row.out, row.in(1), row.width, row.out);
      if (rms.scale != 1) row.kernels.scale(row.out, rms.scale, row.width, row.out);
    });
  }

  Runner operator()(const graph::LayerNorm& layer) const {
    std::vector<float> bias =
        layer.bias != nullptr ? layer.bias->to_floats() : std::vector<float>(layer.norm.gain->columns());
    return by_row([norm = DecodedNorm(layer.norm), bias = std::move(bias)](const Row& row) {
      row.kernels.layer_norm(row.in(0), norm.gain.data(), bias.data(), norm.epsilon, row.width, row.out);
    });
  }

  Runner operator()(const graph::Scale& scale) const {
    return by_row([scale](const Row& row) {
      row.kernels.scale(row.in(0), scale.cap == 0 ? scale.factor : scale.factor / scale.cap, row.width, row.out);
      if (scale.cap == 0) return;
      row.kernels.activate(graph::Activation::kTanh, row.out, row.width, row.out);
      row.kernels.scale(row.out, scale.cap, row.width, row.out);
    });
  }

  Runner operator()(const graph::Activate& activate) const {
    return by_row(
        [activate](const Row& row) { row.kernels.activate(activate.activation, row.in(0), row.width, row.out); });
  }

  Runner operator()(const graph::Add& /*add*/) const {
    return by_row([](const Row& row) { row.kernels.add(row.in(0), row.in(1), row.width, row.out); });
  }

  Runner operator()(const graph::Gate& gate) const {
    return by_row([gate](const Row& row) {
      const bool one_column = row.in_width(0) == 1;
      if (one_column) std::fill_n(row.out, row.width, *row.in(0));
      row.kernels.gate(gate.activation, one_column ? row.out : row.in(0), row.in(1), row.width, row.out);
    });
  }

  template <class Operation>
  Runner operator()(const Operation& /*operation*/) const {
    throw InputError("the CPU backend cannot run {}", node.name);
  }

  Runner by_row(std::function<void(const Row&)> task) const {
    return [&frame = frame, &node = node, task = std::move(task)] {
      const graph::ValueId out = node.outputs[0];
      frame.workers.for_each_row(frame.rows(out), frame.width(out), [&](int64_t row, int thread) {
        task({frame, node, frame.workers.kernels, row, thread, frame.data(out, row), frame.width(out)});
      });
    };
  }

  const graph::Node& node;
  const Frame& frame;
  const WeightStore& weights;
};

}  // namespace

Runner bind_row_node(const graph::Node& node, const Frame& frame, const WeightStore& weights) {
  return std::visit(RowTasks{node, frame, weights}, node.operation);
}

}  // namespace ridge::backends::cpu
