#include "cli/draft_arguments.h"

#include "base/ascii.h"
#include "base/error.h"
#include "cli/model_argument.h"
#include "cli/quantities.h"
#include "engine/speculation/setup.h"

namespace ridge::cli {
namespace {

bool is_lookup(std::string_view source) {
  return equal_ignoring_case(source, "ngram") || equal_ignoring_case(source, "lookup");
}

}  // namespace

void DraftArguments::declare(Arguments& arguments) {
  arguments.option("--draft,--model-draft", source_,
                   "Speculate with ngram (the text so far; the default), mtp (the model's head), a MODEL, or none");
  arguments.option("--draft-max", most_, "The most drafts in a step (default: 15)");
}

bool DraftArguments::needs_model() const {
  return source_ && !is_lookup(*source_) && !equal_ignoring_case(*source_, "none");
}

void DraftArguments::apply(engine::LoadOptions& options, bool repeatable) const {
  if (repeatable) options.backend.disabled.emplace(engine::kTimedDrafts.name);
  const std::string source = source_.value_or("ngram");
  if (source.empty()) throw UsageError("--draft is empty; it takes ngram, mtp, none or a model");
  options.draft_tokens = in_range("--draft-max", most_.value_or(engine::kMaxDraftTokens), 0, engine::kMaxDraftTokens);
  if (equal_ignoring_case(source, "none")) {
    options.draft_tokens = 0;
  } else if (equal_ignoring_case(source, "mtp")) {
    options.draft_source = engine::DraftSource::kHead;
  } else if (!is_lookup(source)) {
    options.draft_source = engine::DraftSource::kModel;
    options.draft_model = resolve_model(source).string();
  }
}

std::string describe_drafts(const engine::DraftStats& drafts, double decode_seconds) {
  if (drafts.drafted == 0 || decode_seconds <= 0) return "";
  return fmt::format("drafts: {} of {} accepted ({:.0f}%), {:.2f}x the speed of plain steps", drafts.accepted,
                     drafts.drafted, 100.0 * static_cast<double>(drafts.accepted) / static_cast<double>(drafts.drafted),
                     1 + drafts.saved_seconds / decode_seconds);
}

}  // namespace ridge::cli
