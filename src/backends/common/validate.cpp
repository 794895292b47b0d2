#include "backends/common/validate.h"

#include <algorithm>
#include <cmath>

#include "backends/common/more_samplers.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace ridge::backends {
namespace {

void check_count(std::string_view what, int64_t count, int64_t least, int64_t most) {
  if (count < least || count > most) {
    throw InputError("a step has {} {}, and this program takes {} to {}", count, what, least, most);
  }
}

void check_more(const MoreSamplers& more) {
  if (!(more.top_n_sigma >= 0 && more.typical_p >= 0 && more.xtc_threshold >= 0)) {
    throw InputError("top-n-sigma, typical-p and the XTC threshold must be 0 or more, not {}, {} and {}",
                     more.top_n_sigma, more.typical_p, more.xtc_threshold);
  }
  if (more.mirostat < 0 || more.mirostat > 2) throw InputError("there is no Mirostat {}", more.mirostat);
}

void check_followers(std::span<const Output> outputs) {
  const MoreSamplers* before = nullptr;
  for (const Output& output : outputs) {
    if (output.more != nullptr && output.more->follows && (before == nullptr || before->mirostat == 0)) {
      throw InputError("an output takes its surprise limit from the one before, which has no Mirostat");
    }
    before = output.more;
  }
}

}  // namespace

void check_sampling(const Sampling& sampling) {
  if (!(sampling.temperature >= 0) || std::isinf(sampling.temperature)) {
    throw InputError("the temperature must be 0 or more, not {}", sampling.temperature);
  }
  if (sampling.top_k < 0) throw InputError("top-k must be 0 or more, not {}", sampling.top_k);
  if (!(sampling.top_p >= 0 && sampling.top_p <= 1)) throw InputError("top-p must be 0 to 1, not {}", sampling.top_p);
  if (!(sampling.min_p >= 0 && sampling.min_p <= 1)) throw InputError("min-p must be 0 to 1, not {}", sampling.min_p);
}

StepValidator::StepValidator(const graph::Graph& graph, const ProgramOptions& options)
    : caches_(graph.caches),
      options_(options),
      has_logits_(graph.logits.has_value()),
      has_hidden_(graph.hidden.has_value()) {
  if (options.max_rows < 1 || options.max_spans < 1 || options.max_outputs < 0 || options.max_context < 1) {
    throw InputError("a program cannot be limited to {} rows, {} spans, {} outputs and {} positions", options.max_rows,
                     options.max_spans, options.max_outputs, options.max_context);
  }
  if (options.pages.size() != caches_.size() || std::ranges::any_of(options.pages, [](int n) { return n < 1; })) {
    throw InputError("the graph's {} caches each need a pool of at least one page, and {} pool sizes were given",
                     caches_.size(), options.pages.size());
  }
  for (const graph::Node& node : graph.nodes) {
    if (const auto* embed = std::get_if<graph::Embed>(&node.operation)) {
      embedded_tokens_ = std::min(embedded_tokens_ == 0 ? INT64_MAX : embedded_tokens_, embed->table->rows());
    }
    if (const auto* embed = std::get_if<graph::EmbedPosition>(&node.operation)) {
      const int rows = embed->by_segment ? 2 : options.max_context;
      if (embed->table->rows() < rows) {
        throw InputError("{} has {} rows, and {} are needed{}", embed->table->name, embed->table->rows(), rows,
                         embed->by_segment ? "" : ": the model cannot take so long a context (-c)");
      }
    }
    if (const auto* attention = std::get_if<graph::Attention>(&node.operation)) whole_sequences_ |= !attention->causal;
    if (std::holds_alternative<graph::Receive>(node.operation)) received_width_ = graph.values[node.outputs[0]].width;
    if (std::holds_alternative<graph::Sample>(node.operation)) vocabulary_ = graph.values[node.inputs[0]].width;
  }
}

void StepValidator::check(const Step& step) {
  const auto rows = std::ssize(step.tokens);
  check_count("rows", rows, 1, options_.max_rows);
  check_count("spans", std::ssize(step.spans), 1, options_.max_spans);
  check_count("outputs", std::ssize(step.outputs), 0, options_.max_outputs);
  int64_t span_rows = 0;
  for (const Span& span : step.spans) {
    check_span(span);
    if (step.generated) check_count("generated rows in a span", span.rows, 1, kMaxGeneratedRows);
    if (whole_sequences_ && span.position != 0) {
      throw InputError("an encoder reads a sequence in one step, and a span starts at position {}", span.position);
    }
    span_rows += span.rows;
  }
  if (span_rows != rows) throw InputError("a step's spans cover {} rows, and it has {} tokens", span_rows, rows);

  if (received_width_ != 0 && std::ssize(step.carry) != rows * received_width_) {
    throw InputError("a step carries {} values for {} rows of {}", step.carry.size(), rows, received_width_);
  }
  if (embedded_tokens_ != 0) check_tokens(step);
  check_outputs(step);
  previous_outputs_ = vocabulary_ != 0 ? std::ssize(step.outputs) : 0;
}

void StepValidator::check_page(int cache, int32_t page) const {
  if (cache < 0 || cache >= std::ssize(caches_)) throw InputError("there is no cache {} of {}", cache, caches_.size());
  if (page < 0 || page >= options_.pages[cache]) {
    throw InputError("page {} is outside cache {}'s pool of {}", page, cache, options_.pages[cache]);
  }
}

void StepValidator::check_page(int cache, int32_t page, uint64_t given_bytes, uint64_t page_bytes) const {
  check_page(cache, page);
  if (given_bytes != page_bytes) {
    throw InputError("a page of cache {} has {} bytes, not {}", cache, page_bytes, given_bytes);
  }
}

void StepValidator::check_tokens(const Step& step) const {
  for (const int32_t token : step.tokens) {
    if (token >= embedded_tokens_) throw InputError("token {} is outside a vocabulary of {}", token, embedded_tokens_);
    if (token < 0 && -1 - token >= previous_outputs_) {
      throw InputError("a step names output {} of the step before, which sampled {}", -1 - token, previous_outputs_);
    }
  }
}

void StepValidator::check_span(const Span& span) const {
  const int64_t end = int64_t{span.position} + span.rows;
  if (span.position < 0 || span.rows < 1 || end > options_.max_context) {
    throw InputError("a span of {} rows at position {} is outside a context of {}", span.rows, span.position,
                     options_.max_context);
  }
  if (span.pages.size() != caches_.size()) {
    throw InputError("a span has {} page tables for {} caches", span.pages.size(), caches_.size());
  }
  for (int cache = 0; cache < std::ssize(caches_); ++cache) {
    const graph::Cache& shape = caches_[cache];
    const std::vector<int32_t>& table = span.pages[cache];
    const int64_t needed = shape.kind == graph::CacheKind::kRecurrent ? 1 : ceil_div(end, graph::kPageTokens);
    if (std::ssize(table) < needed) {
      throw InputError("a span that ends at position {} has {} pages and needs {}", end, table.size(), needed);
    }
    const int first_read = shape.window == 0 ? 0 : std::max(0, span.position - shape.window + 1) / graph::kPageTokens;
    for (int index = 0; index < needed; ++index) {
      if (index >= first_read || table[index] != -1) check_page(cache, table[index]);
    }
  }
}

void StepValidator::check_outputs(const Step& step) const {
  if (step.want_logits && !has_logits_) throw InputError("a step wants logits from a graph that has none");
  if (step.want_hidden && !has_hidden_) throw InputError("a step wants hidden states from a graph that has none");
  for (const Output& output : step.outputs) {
    if (output.row < 0 || output.row >= std::ssize(step.tokens)) {
      throw InputError("an output names row {} of {}", output.row, step.tokens.size());
    }
    check_sampling(output.sampling);
    if (!(output.draw >= 0 && output.draw < 1)) throw InputError("a draw of {} is outside [0, 1)", output.draw);
    check_steering(output);
  }
  check_followers(step.outputs);
}

void StepValidator::check_steering(const Output& output) const {
  if (output.more != nullptr) check_more(*output.more);
  if (!output.mask.empty() && std::ssize(output.mask) < ceil_div(vocabulary_, 32)) {
    throw InputError("a mask of {} words does not cover {} tokens", output.mask.size(), vocabulary_);
  }
  check_count("adjustments of one output", std::ssize(output.adjustments), 0,
              std::min<int64_t>(kMaxAdjustments, vocabulary_));
  for (const Adjustment& adjustment : output.adjustments) {
    if (adjustment.token < 0 || adjustment.token >= vocabulary_) {
      throw InputError("an adjustment names token {} of {}", adjustment.token, vocabulary_);
    }
  }
}

}  // namespace ridge::backends
