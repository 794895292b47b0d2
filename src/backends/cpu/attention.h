#pragma once

#include <optional>
#include <vector>

#include "backends/common/step.h"
#include "backends/cpu/cache_pool.h"
#include "backends/cpu/norm.h"
#include "backends/cpu/rotations.h"

namespace ridge::backends::cpu {

// A graph::Attention. A task takes a few rows of one sequence and query heads of one KV head, so that they share
// each read of the cache. Positions are cut into segments at fixed multiples, whose softmaxes merge in order. With
// too few tasks for the threads, segments become tasks of their own, and the bits stay the same.
class AttentionNode {
 public:
  struct Operands {
    const Step& step;
    graph::Rows rows;  // of the queries
    const float* queries;
    const float* keys;  // both unread where the node has none
    const float* values;
    float* out;
  };

  static ScratchSize scratch_size(const graph::Cache& shape, int max_context, const Workers& workers);

  // `rotations` is null for no rope.
  AttentionNode(const graph::Attention& attention, const CachePool& pool, const Rotations* rotations, int max_context,
                Workers& workers);

  void run(const Operands& operands);

 private:
  // Consecutive rows of one span.
  struct Run {
    const Span* span;
    int first_row;  // of the queries
    int step_row;   // the same row among the step's tokens
    int position;
    int rows;
  };

  struct Task {
    Run run;
    int first_head;  // of the queries
    int heads;
    int first_page;
    int end_page;

    int queries() const { return run.rows * heads; }
  };

  struct Segment {
    int task;
    int first_page;
    uint64_t offset;  // of its softmaxes in the shared scratch
  };

  void plan_runs(const Operands& operands);
  void plan_tasks(int tile_heads);
  bool plan_segments();
  int horizon(const Run& run) const { return attention_.causal ? 0 : run.span->rows - 1; }
  void run_task(const Operands& operands, const Task& task, int thread) const;
  void run_segments(const Operands& operands) const;
  void store_keys_and_values(const Operands& operands, const Task& task) const;
  void prepare_head(const float* source, const std::optional<DecodedNorm>& norm, int row, float* head) const;
  AttentionTile prepare_tile(const Operands& operands, const Task& task, int thread) const;
  // Counts the heads of all the rows.
  int64_t head_index(const Task& task, int query) const;
  void write_outputs(const Operands& operands, const Task& task, const std::byte* softmaxes) const;

  graph::Attention attention_;
  const CachePool& pool_;
  const Rotations* rotations_;
  Workers& workers_;
  std::optional<DecodedNorm> query_norm_;
  std::optional<DecodedNorm> key_norm_;
  std::optional<DecodedNorm> value_norm_;
  std::vector<float> sinks_;  // empty for none
  int group_;
  int head_dim_;
  int value_dim_;
  int query_stride_;  // from one head to the next
  int64_t softmax_bytes_;
  uint64_t shared_bytes_;
  std::vector<Run> runs_;
  std::vector<Task> tasks_;
  std::vector<Segment> segments_;
};

}  // namespace ridge::backends::cpu
