#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "backends/check/attention_rig.h"
#include "backends/check/cases.h"
#include "base/arithmetic.h"

namespace ridge::backends::check {
namespace {

using graph::kPageTokens;
using graph::RopePairs;

// Prefill in two chunks that cross pages, a short step, then decoding across a page's end.
void check_one_sequence(Trial& trial, const Heads& heads) {
  AttentionRig rig(trial, {heads}, {.max_rows = 70, .max_context = 192}, 4);
  Sequence sequence;
  for (const int rows : {1, 70, 51, 5, 1, 1, 1}) rig.step({{&sequence, rows}});
}

void check_ragged(Trial& trial, const Heads& heads) {
  AttentionRig rig(trial, {heads}, {.max_rows = 128, .max_spans = 4, .max_context = 192}, 10);
  Sequence a, b, c, d;
  rig.step({{&a, 64}, {&b, 3}, {&c, 33}});
  rig.step({{&b, 1}, {&d, 75}, {&a, 1}, {&c, 40}});
  rig.step({{&d, 1}, {&a, 1}, {&c, 1}});
  rig.step({{&c, 2}, {&a, 17}, {&d, 1}, {&b, 9}});
}

void check_many_sequences(Trial& trial, const Heads& heads) {
  constexpr int kSequences = 37;
  AttentionRig rig(trial, {heads}, {.max_rows = 200, .max_spans = kSequences, .max_context = 128}, kSequences + 1);
  std::vector<Sequence> sequences(kSequences);
  for (int step = 0; step < 3; ++step) {
    std::vector<AttentionRig::Piece> pieces;
    for (const int index : trial.random.permutation(kSequences)) {
      pieces.push_back({&sequences[index], step > 0 ? 1 : index == 0 ? 63 : 1 + index % 5});
    }
    rig.step(pieces);
  }
}

void check_stale_pages(Trial& trial, const Heads& heads) {
  AttentionRig rig(trial, {heads}, {.max_rows = kPageTokens, .max_context = 128}, 2);
  Sequence poisoned;
  for (int page = 0; page < 2; ++page) rig.poison_page(poisoned);
  for (const int32_t page : poisoned.pages) rig.pool.give_back(page);
  Sequence sequence;
  for (const int rows : {1, 2, 1, 37, 1, 27, 1}) rig.step({{&sequence, rows}});
}

// Forks share a full page and copy the partial one. Then one rolls back, and a released page is used again.
void check_fork(Trial& trial, const Heads& heads) {
  AttentionRig rig(trial, {heads}, {.max_rows = 90, .max_spans = 2, .max_context = 128}, 3);
  Sequence parent;
  rig.step({{&parent, 90}});
  Sequence child = parent;
  child.pages[1] = rig.pool.take();
  rig.copy_page(parent.pages[1], child.pages[1]);
  rig.step({{&parent, 5}, {&child, 1}});
  parent.length = 70;
  rig.step({{&child, 1}, {&parent, 1}});
  rig.release_page(parent.pages[1]);
  Sequence fresh;
  rig.step({{&fresh, 9}, {&child, 2}});
}

// A page is written again from the bytes that were read of another.
void check_moved_page(Trial& trial, const Heads& heads) {
  AttentionRig rig(trial, {heads}, {.max_rows = 20, .max_context = 64}, 3);
  Sequence sequence;
  rig.step({{&sequence, 20}});
  for (const auto relocate : {&AttentionRig::move_page, &AttentionRig::copy_page}) {
    const int32_t page = rig.pool.take();
    (rig.*relocate)(std::exchange(sequence.pages[0], page), page);
    rig.step({{&sequence, 1}});
  }
}

// Each way to attend in few rows, for heads that are slow to check.
void check_briefly(Trial& trial, const std::vector<Heads>& layers) {
  AttentionRig rig(trial, layers, {.max_rows = 72, .max_spans = 2, .max_context = 128}, 3);
  Sequence a, b;
  rig.step({{&a, 1}});
  rig.step({{&b, 2}, {&a, layers[0].group * layers[0].head_dim > 1024 ? 18 : 66}});
  rig.step({{&a, 1}, {&b, 1}});
  rig.step({{&a, layers[0].group > 16 ? 2 : 13}});
}

void check_brief_sequence(Trial& trial, const Heads& heads) { check_briefly(trial, {heads}); }

// The second step finds the first one's keys in its pages, past its own ends.
void check_encoder(Trial& trial, const Heads& heads) {
  AttentionRig rig(trial, {heads}, {.max_rows = 240, .max_spans = 9, .max_context = 256}, 9);
  for (const std::vector<int>& lengths : {std::vector{200, 1, 33}, {3, 17, 1, 64, 9, 2, 12, 5, 30}, {1}}) {
    std::vector<Sequence> sequences(lengths.size());
    std::vector<AttentionRig::Piece> pieces(lengths.size());
    for (size_t i = 0; i < lengths.size(); ++i) pieces[i] = {&sequences[i], lengths[i]};
    rig.step(pieces);
    for (const Sequence& sequence : sequences) {
      for (const int32_t page : sequence.pages) rig.pool.give_back(page);
    }
  }
}

// Prefilling this deep would take the reference minutes. Instead, `distinct` pages are each filled as a sequence of
// their own, and the deep sequence's table names them over and over.
Sequence make_deep(Trial& trial, AttentionRig& rig, int depth, int distinct) {
  std::vector<Sequence> history(distinct);
  for (Sequence& sequence : history) rig.step({{&sequence, kPageTokens}});
  Sequence deep{depth, {}};
  for (int page = 0; page < depth / kPageTokens; ++page) {
    deep.pages.push_back(history[page < distinct ? page : trial.random.below(distinct)].pages[0]);
  }
  return deep;
}

void check_depth(Trial& trial, const Heads& heads, int depth, int distinct, int prefill) {
  const int own_pages = ceil_div(prefill + 3, kPageTokens) + 1;
  AttentionRig rig(trial, {heads},
                   {.max_rows = std::max(prefill, kPageTokens), .max_spans = 2, .max_context = depth + prefill + 3},
                   distinct + own_pages);
  Sequence deep = make_deep(trial, rig, depth, distinct), shallow;
  rig.step({{&deep, 1}});
  rig.step({{&deep, prefill}});
  rig.step({{&deep, 1}});
  rig.step({{&shallow, 1}, {&deep, 1}});
}

// Generated rows come one at a time, and then again as spans of drafts beside another sequence.
void check_drafts(Trial& trial, const Heads& heads, int depth, const std::vector<int>& spans) {
  AttentionRig rig(trial, {heads},
                   {.max_rows = kPageTokens, .max_spans = 2, .max_context = depth + 64, .batch_invariant = true}, 3);
  Sequence deep = make_deep(trial, rig, depth, 1), other;
  rig.step({{&deep, 11}});
  for (const int rows : spans) {
    Step together = rig.make_step({{&deep, rows}, {&other, 1}});
    together.generated = true;
    deep.length -= rows;
    std::vector<float> alone;
    for (int row = 0; row < rows; ++row) {
      Step step = rig.make_step({{&deep, 1}});
      step.tokens = {together.tokens[row]};
      step.generated = true;
      const std::vector<float> result = rig.run_tested(step);
      alone.insert(alone.end(), result.begin(), result.end());
    }
    std::vector<float> drafts = rig.run(together);
    drafts.resize(alone.size());
    trial.expect_near_rms(fmt::format("{} drafts", rows), heads.value_dim(), drafts, alone, 0);
  }
}

void add_attention(std::vector<Case>& cases, std::string_view scenario, void (*check)(Trial&, const Heads&),
                   const std::vector<Heads>& all_heads) {
  for (const Heads& heads : all_heads) {
    cases.push_back({fmt::format("attention/{}/{}", scenario, name_of(heads)),
                     [check, heads](Trial& trial) { check(trial, heads); }});
  }
}

void add_depth(std::vector<Case>& cases, std::string_view prefix, const Heads& heads, int depth, int distinct,
               int prefill) {
  cases.push_back({fmt::format("{}attention/depth-{}/{}", prefix, depth, name_of(heads)),
                   [=](Trial& trial) { check_depth(trial, heads, depth, distinct, prefill); }});
}

void add_drafts(std::vector<Case>& cases, std::string_view prefix, const Heads& heads, int depth,
                const std::vector<int>& spans) {
  cases.push_back({fmt::format("{}attention/drafts/{}", prefix, name_of(heads)),
                   [=](Trial& trial) { check_drafts(trial, heads, depth, spans); }});
}

Heads latent(int group, bool q8_0 = false) {
  return {.head_dim = 576,
          .group = group,
          .kv_heads = 1,
          .rope = RopePairs::kAdjacent,
          .norms = true,
          .first_column = 512,
          .latent_values = 512,
          .q8_0 = q8_0};
}

// The heads of real models, deep enough to fill a card.
void add_large_variants(std::vector<Case>& cases) {
  for (const bool q8_0 : {false, true}) {
    const std::vector<Heads> models{
        {.head_dim = 64, .group = 8, .kv_heads = 8, .sinks = true, .q8_0 = q8_0},
        {.head_dim = 128, .group = 4, .kv_heads = 8, .growth = true, .q8_0 = q8_0},
        {.head_dim = 256, .group = 8, .partial_rope = true, .norms = true, .gated = true, .q8_0 = q8_0},
        {.head_dim = 256, .group = 4, .window = 512, .q8_0 = q8_0, .borrower = Borrower::kOutputs},
        {.head_dim = 512, .group = 8, .norms = true, .keys_as_values = true, .q8_0 = q8_0},
        latent(20, q8_0)};
    for (const Heads& heads : models) {
      add_depth(cases, "large/", heads, 4096, 4, 70);
      if (heads.borrower == Borrower::kNone) add_drafts(cases, "large/", heads, 3072, {4, 8, 16, 2});
    }
  }
  add_depth(cases, "large/", latent(128), 2048, 2, 18);
}

}  // namespace

void add_attention_cases(std::vector<Case>& cases, Size size) {
  constexpr RopePairs kAdjacent = RopePairs::kAdjacent;
  add_attention(cases, "sequence", check_one_sequence,
                {{64, 1},
                 {64, 3, 3, kAdjacent},
                 {64, 4, 2, kAdjacent},
                 {64, 7},
                 {64, 16, 1, std::nullopt},
                 {128, 1, 3, kAdjacent},
                 {128, 4, 2, kAdjacent},
                 {128, 7, 1},
                 {.head_dim = 128, .group = 8, .kv_heads = 1, .norms = true},
                 {.head_dim = 32, .group = 4, .norms = true},
                 {.head_dim = 80, .group = 1, .partial_rope = true},
                 {.head_dim = 96, .group = 3, .rope = kAdjacent, .partial_rope = true},
                 {.head_dim = 256, .group = 2, .kv_heads = 1, .norms = true},
                 {.head_dim = 64, .group = 4, .window = 40},
                 {.head_dim = 64, .group = 1, .window = 1},
                 {.head_dim = 128, .group = 3, .kv_heads = 1, .window = 64},
                 {.head_dim = 64, .group = 3, .score_deviation = 40}});
  add_attention(cases, "ragged", check_ragged,
                {{64, 3}, {128, 4, 1, kAdjacent}, {.head_dim = 64, .group = 8, .kv_heads = 1, .window = 7}});
  add_attention(cases, "many-sequences", check_many_sequences, {{64, 7, 1}, {128, 4}});
  add_attention(cases, "stale-nan", check_stale_pages, {{64, 3}, {128, 4, 1}, {80, 1}});
  add_attention(cases, "fork", check_fork, {{64, 4}, {128, 1}});
  add_depth(cases, "", {64, 4, 1}, 4096, 3, 19);
  add_depth(cases, "", {128, 3, 1, kAdjacent}, 1088, 3, 35);
  add_depth(cases, "", {.head_dim = 64, .group = 2, .window = 300}, 131072, 3, 19);
  if (size != Size::kLarge) return;
  add_depth(cases, "large/", {128, 4, 8, kAdjacent}, 8192, 128, 512);
  add_depth(cases, "large/", {64, 7, 2}, 8192, 128, 512);
  add_depth(cases, "large/", {.head_dim = 128, .group = 8, .kv_heads = 4, .norms = true}, 32768, 16, 33);
}

void add_attention_variant_cases(std::vector<Case>& cases, Size size) {
  using enum Borrower;
  add_attention(cases, "variant", check_brief_sequence,
                {{.group = 8, .kv_heads = 1, .window = 20, .sinks = true},
                 {.head_dim = 256, .kv_heads = 1, .partial_rope = true, .norms = true, .gated = true},
                 {.head_dim = 80, .group = 3, .first_column = 16, .sinks = true, .gated = true, .growth = true},
                 {.group = 2, .norms = true, .keys_as_values = true},
                 {.head_dim = 512, .group = 2, .kv_heads = 1, .norms = true, .keys_as_values = true},
                 {.group = 20, .kv_heads = 1},
                 {.head_dim = 128, .gated = true, .projected = true},
                 {.head_dim = 512, .kv_heads = 1, .projected = true},
                 latent(18),
                 {.head_dim = 48, .group = 4, .kv_heads = 1, .norms = true, .first_column = 32, .latent_values = 32},
                 {.group = 2, .norms = true, .borrower = kTokens},
                 {.group = 2, .norms = true, .window = 30, .borrower = kOutputs},
                 {.group = 3, .window = 30, .q8_0 = true},
                 {.head_dim = 80, .kv_heads = 1, .q8_0 = true, .borrower = kOutputs},
                 {.head_dim = 256, .kv_heads = 1, .q8_0 = true},
                 {.head_dim = 512, .group = 3, .kv_heads = 1, .q8_0 = true},
                 latent(2, true)});
  cases.push_back({"attention/variant/two-caches", [](Trial& trial) {
                     check_briefly(trial, {{.head_dim = 128, .kv_heads = 2, .window = 24},
                                           {.head_dim = 32, .group = 8, .kv_heads = 1, .partial_rope = true}});
                   }});
  add_attention(cases, "encoder", check_encoder,
                {{.head_dim = 32, .rope = std::nullopt, .causal = false}, {.kv_heads = 1, .causal = false}});
  add_attention(cases, "moved-page", check_moved_page, {{.q8_0 = true}, latent(1)});
  add_attention(cases, "stale-nan", check_stale_pages, {{.kv_heads = 1, .q8_0 = true}});
  add_depth(cases, "", {.group = 4, .kv_heads = 1, .sinks = true, .gated = true, .q8_0 = true}, 832, 1, 6);
  add_depth(cases, "", latent(2), 256, 1, 3);
  add_drafts(cases, "", {.group = 4, .kv_heads = 1}, 384, {7, 4, kMaxGeneratedRows});
  add_drafts(cases, "", {.group = 3, .kv_heads = 1, .window = 70, .sinks = true}, 128, {8, 2});
  if (size == Size::kLarge) add_large_variants(cases);
}

}  // namespace ridge::backends::check
