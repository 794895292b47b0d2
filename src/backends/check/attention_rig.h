#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/check/sequences.h"
#include "backends/check/trial.h"

namespace ridge::backends::check {

// Over which rows a second node attends to the first one's keys.
enum class Borrower { kNone, kTokens, kOutputs };

// One attention node and its cache.
struct Heads {
  int head_dim = 64;
  int group = 1;
  int kv_heads = 2;
  std::optional<graph::RopePairs> rope = graph::RopePairs::kHalves;
  bool partial_rope = false;  // over half of each head, and with a magnitude
  bool norms = false;
  int window = 0;
  float score_deviation = 2;
  int first_column = 0;  // of a rope over the rest of the head
  int latent_values = 0;
  bool sinks = false;
  bool gated = false;
  bool keys_as_values = false;  // under a norm of their own
  bool growth = false;
  bool causal = true;
  bool q8_0 = false;
  Borrower borrower = Borrower::kNone;
  bool projected = false;  // by the identity, since a backend may hand its result straight to a matrix product

  int value_dim() const { return latent_values != 0 ? latent_values : head_dim; }
};

std::string name_of(const Heads& heads);

// Attention on both backends. A token picks a row's query, key and value from tables. Several layers each have a cache
// of their own, and their results, which must be equally wide, are added.
class AttentionRig {
 public:
  struct Piece {
    Sequence* sequence;
    int rows;
  };

  AttentionRig(Trial& trial, std::vector<Heads> layers, ProgramOptions options, int pages);

  // Lengthens the sequences by random tokens.
  Step make_step(const std::vector<Piece>& pieces);
  // Compares the backends, and returns the tested one's result.
  std::vector<float> run(const Step& step);
  void step(const std::vector<Piece>& pieces) { run(make_step(pieces)); }
  std::vector<float> run_tested(const Step& step) { return result_of(*programs_[0], step); }

  // Lengthens `owner` by a page that holds NaN in every slot.
  void poison_page(Sequence& owner);
  void copy_page(int32_t from, int32_t to);
  // The same through the host's memory, where the backend can.
  void move_page(int32_t from, int32_t to);
  void release_page(int32_t page);

  PagePool pool;

 private:
  graph::ValueId append_input(graph::Graph& graph, int width, float deviation);
  graph::Attention make_attention(const Heads& heads, int cache);
  graph::ValueId append_layer(graph::Graph& graph, const Heads& heads);
  graph::Graph make_graph();
  bool selects() const { return layers_[0].borrower == Borrower::kOutputs; }
  std::vector<float> result_of(Program& program, const Step& step) const;

  Trial& trial_;
  std::vector<Heads> layers_;
  std::unique_ptr<Program> programs_[2];
  int steps_ = 0;
};

}  // namespace ridge::backends::check
