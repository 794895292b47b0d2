#include "backends/cpu/attention.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/error.h"

namespace ridge::backends::cpu {
namespace {

using graph::kPageTokens;

constexpr int kSegmentPages = 8;
constexpr int kLeastTileHeads = 4;  // fewer would leave the multipliers waiting for loads
constexpr size_t kTilesPerThread = 4;
constexpr uint64_t kMostSegmentBytes = 8 << 20;
constexpr int64_t kQueryBytes = int64_t{sizeof(float)} * kMaxTileQueries * kMaxHeadDim;

int next_segment(int page) { return (page / kSegmentPages + 1) * kSegmentPages; }

// What turns a query's weighted values into their mean, with one more score that has no value.
float share_with_sink(const Softmax& softmax, float sink) {
  const float largest = std::max(softmax.largest, sink);
  const float factor = std::exp(softmax.largest - largest);
  return factor / (softmax.total * factor + std::exp(sink - largest));
}

}  // namespace

// A thread's scratch holds a tile's queries, their softmaxes so far, and those over one more segment.
ScratchSize AttentionNode::scratch_size(const graph::Cache& shape, int max_context, const Workers& workers) {
  if (shape.kind == graph::CacheKind::kRecurrent || shape.head_dim > kMaxHeadDim) {
    throw InputError("the CPU attends over keys and values with heads of up to {}, and this cache {}", kMaxHeadDim,
                     shape.head_dim > kMaxHeadDim ? fmt::format("has heads of {}", shape.head_dim) : "is recurrent");
  }
  const uint64_t tile_bytes = workers.kernels.softmax_bytes(shape.value_dim()) * kMaxTileQueries;
  const uint64_t segments = ceil_div(int64_t{max_context}, kSegmentPages * kPageTokens);
  return {std::min(kMostSegmentBytes, tile_bytes * segments * kTilesPerThread * workers.pool.size()),
          kQueryBytes + 2 * tile_bytes};
}

AttentionNode::AttentionNode(const graph::Attention& attention, const CachePool& pool, const Rotations* rotations,
                             int max_context, Workers& workers)
    : attention_(attention),
      pool_(pool),
      rotations_(rotations),
      workers_(workers),
      query_norm_(attention.query_norm),
      key_norm_(attention.key_norm),
      value_norm_(attention.value_norm),
      group_(attention.heads / pool.shape().kv_heads),
      head_dim_(pool.shape().head_dim),
      value_dim_(pool.shape().value_dim()),
      query_stride_(attention.gated ? 2 * head_dim_ : head_dim_),
      softmax_bytes_(workers.kernels.softmax_bytes(value_dim_)),
      shared_bytes_(scratch_size(pool.shape(), max_context, workers).shared) {
  if (attention.sinks != nullptr) sinks_ = attention.sinks->to_floats();
  if (value_norm_ && head_dim_ % value_norm_->gain.size() != 0) {
    throw InputError("{} has {} gains for heads of {}", attention.value_norm->gain->name, value_norm_->gain.size(),
                     head_dim_);
  }
}

void AttentionNode::run(const Operands& operands) {
  plan_runs(operands);
  int tile_heads = ceil_div(group_, ceil_div(group_, kMaxTileQueries));
  bool segmented = false;
  // Where many heads share a short cache, only parting the heads keeps the threads busy.
  for (;; tile_heads = ceil_div(tile_heads, 2)) {
    plan_tasks(tile_heads);
    segmented = plan_segments();
    const auto pieces = segmented ? std::ssize(segments_) : std::ssize(tasks_);
    if (pieces >= workers_.pool.size() || tile_heads < 2 * kLeastTileHeads) break;
  }
  // With one task for each KV head of each span, only a task itself reads what it stores.
  const bool store_first = segmented || tasks_.size() > runs_.size() * pool_.shape().kv_heads;
  if (store_first && !attention_.borrows) {
    constexpr int64_t kCostOfStore = 8;  // in plain values
    workers_.for_each_row(std::ssize(tasks_), kCostOfStore * head_dim_ * tasks_[0].run.rows,
                          [&](int64_t index, int /*thread*/) { store_keys_and_values(operands, tasks_[index]); });
  }
  if (segmented) return run_segments(operands);
  // The deepest rows go first, so that the last tasks are short.
  workers_.for_each(std::ssize(tasks_), [&](int64_t index, int thread) {
    const Task& task = tasks_[tasks_.size() - 1 - index];
    if (!store_first && !attention_.borrows) store_keys_and_values(operands, task);
    run_task(operands, task, thread);
  });
}

void AttentionNode::plan_runs(const Operands& operands) {
  runs_.clear();
  for (int row = 0; const Span& span : operands.step.spans) {
    runs_.push_back({&span, row, row, span.position, span.rows});
    row += span.rows;
  }
  if (operands.rows == graph::Rows::kTokens) return;
  const std::vector<Run> spans = std::exchange(runs_, {});
  for (int index = 0; index < std::ssize(operands.step.outputs); ++index) {
    const int row = operands.step.outputs[index].row;
    const Run& whole = std::ranges::upper_bound(spans, row, {}, &Run::step_row)[-1];
    if (index > 0 && runs_.back().span == whole.span && runs_.back().step_row + runs_.back().rows == row) {
      ++runs_.back().rows;
    } else {
      runs_.push_back({whole.span, index, row, whole.position + row - whole.step_row, 1});
    }
  }
}

void AttentionNode::plan_tasks(int tile_heads) {
  const int window = pool_.shape().window;
  const int tile_rows = kMaxTileQueries / tile_heads;
  tasks_.clear();
  for (const Run& run : runs_) {
    for (int head = 0, heads = 0; head < attention_.heads; head += heads) {
      heads = std::min(tile_heads, group_ - head % group_);
      for (int row = 0; row < run.rows; row += tile_rows) {
        const Run part{run.span, run.first_row + row, run.step_row + row, run.position + row,
                       std::min(tile_rows, run.rows - row)};
        const int first_seen = window > 0 ? std::max(0, part.position - window + 1) : 0;
        const int last_seen = std::max(part.position + part.rows - 1, horizon(run));
        tasks_.push_back({part, head, heads, first_seen / kPageTokens, last_seen / kPageTokens + 1});
      }
    }
  }
}

bool AttentionNode::plan_segments() {
  const size_t threads = workers_.pool.size();
  if (threads == 1 || tasks_.size() >= kTilesPerThread * threads) return false;
  segments_.clear();
  uint64_t bytes = 0;
  for (int index = 0; index < std::ssize(tasks_); ++index) {
    const Task& task = tasks_[index];
    for (int page = task.first_page; page < task.end_page; page = next_segment(page)) {
      segments_.push_back({index, page, bytes});
      bytes += softmax_bytes_ * task.queries();
    }
  }
  return segments_.size() > tasks_.size() && bytes <= shared_bytes_;
}

void AttentionNode::run_task(const Operands& operands, const Task& task, int thread) const {
  const Kernels& kernels = workers_.kernels;
  const AttentionTile tile = prepare_tile(operands, task, thread);
  std::byte* totals = workers_.scratch.of_thread(thread) + kQueryBytes;
  std::byte* parts = totals + softmax_bytes_ * task.queries();
  for (int page = task.first_page; page < task.end_page; page = next_segment(page)) {
    const bool first = page == task.first_page;
    kernels.attend(tile, page, std::min(task.end_page, next_segment(page)), first ? totals : parts);
    if (!first) kernels.merge(parts, task.queries(), value_dim_, totals);
  }
  write_outputs(operands, task, totals);
}

void AttentionNode::run_segments(const Operands& operands) const {
  const Kernels& kernels = workers_.kernels;
  std::byte* softmaxes = workers_.scratch.shared();
  workers_.for_each(std::ssize(segments_), [&](int64_t index, int thread) {
    const Segment& segment = segments_[index];
    const Task& task = tasks_[segment.task];
    kernels.attend(prepare_tile(operands, task, thread), segment.first_page,
                   std::min(task.end_page, next_segment(segment.first_page)), softmaxes + segment.offset);
  });
  const auto values_each = static_cast<int64_t>(segments_.back().offset / sizeof(float) / tasks_.size());
  workers_.for_each_row(std::ssize(tasks_), values_each, [&](int64_t index, int /*thread*/) {
    const auto own = std::ranges::equal_range(segments_, static_cast<int>(index), {}, &Segment::task);
    std::byte* totals = softmaxes + own.front().offset;
    for (const Segment& segment : own.next()) {
      kernels.merge(softmaxes + segment.offset, tasks_[index].queries(), value_dim_, totals);
    }
    write_outputs(operands, tasks_[index], totals);
  });
}

void AttentionNode::prepare_head(const float* source, const std::optional<DecodedNorm>& norm, int row,
                                 float* head) const {
  std::copy_n(source, head_dim_, head);
  if (norm) norm->apply(workers_.kernels, head, std::ssize(norm->gain), head);
  if (rotations_ != nullptr) rotations_->rotate(row, head);
}

// Of the tasks that share some rows and a KV head, the one with its first query head stores them.
void AttentionNode::store_keys_and_values(const Operands& operands, const Task& task) const {
  if (task.first_head % group_ != 0) return;
  const int kv_head = task.first_head / group_;
  const std::vector<int32_t>& pages = task.run.span->pages[attention_.cache];
  std::array<float, kMaxHeadDim> key;
  std::array<float, kMaxHeadDim> normed;
  for (int row = 0; row < task.run.rows; ++row) {
    const int position = task.run.position + row;
    const int64_t source = (int64_t{task.run.step_row + row} * pool_.shape().kv_heads + kv_head) * head_dim_;
    prepare_head(operands.keys + source, key_norm_, task.run.step_row + row, key.data());
    if (value_norm_) value_norm_->apply(workers_.kernels, operands.values + source, head_dim_, normed.data());
    pool_.store(pool_.head(pages[position / kPageTokens], attention_.slot, kv_head), position % kPageTokens, key.data(),
                value_norm_ ? normed.data() : operands.values + source);
  }
}

int64_t AttentionNode::head_index(const Task& task, int query) const {
  return int64_t{task.run.first_row + query / task.heads} * attention_.heads + task.first_head + query % task.heads;
}

AttentionTile AttentionNode::prepare_tile(const Operands& operands, const Task& task, int thread) const {
  auto* queries = reinterpret_cast<float*>(workers_.scratch.of_thread(thread));
  for (int query = 0; query < task.queries(); ++query) {
    const int row = query / task.heads;
    const int periods = (task.run.position + row) / attention_.growth_period;
    const float growth = attention_.growth == 0 ? 0 : attention_.growth * std::log1p(static_cast<float>(periods));
    float* head = queries + query * kMaxHeadDim;
    prepare_head(operands.queries + head_index(task, query) * query_stride_, query_norm_, task.run.step_row + row,
                 head);
    workers_.kernels.scale(head, attention_.scale * (1 + growth), head_dim_, head);
  }
  return {.queries = queries,
          .rows = task.run.rows,
          .heads = task.heads,
          .position = task.run.position,
          .horizon = horizon(task.run),
          .window = pool_.shape().window,
          .pages = task.run.span->pages[attention_.cache].data(),
          .layout = &pool_.layout(),
          .head = pool_.head(0, attention_.slot, task.first_head / group_),
          .page_bytes = pool_.page_bytes()};
}

void AttentionNode::write_outputs(const Operands& operands, const Task& task, const std::byte* softmaxes) const {
  for (int query = 0; query < task.queries(); ++query) {
    const auto* softmax = reinterpret_cast<const Softmax*>(softmaxes + query * softmax_bytes_);
    const int64_t head = head_index(task, query);
    const float share =
        sinks_.empty() ? 1 / softmax->total : share_with_sink(*softmax, sinks_[head % attention_.heads]);
    float* out = operands.out + head * value_dim_;
    workers_.kernels.scale(reinterpret_cast<const float*>(softmax + 1), share, value_dim_, out);
    if (!attention_.gated) continue;
    const float* gates = operands.queries + head * query_stride_ + head_dim_;
    workers_.kernels.gate(graph::Activation::kSigmoid, gates, out, value_dim_, out);
  }
}

}  // namespace ridge::backends::cpu
