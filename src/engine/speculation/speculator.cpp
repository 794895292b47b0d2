#include "engine/speculation/speculator.h"

#include <algorithm>
#include <chrono>

namespace ridge::engine {
namespace {

double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// The rows of its next span, were the token that a step in flight samples already known.
int undrafted_rows(const Sequence& sequence) { return std::max(sequence.length() - sequence.cache.length(), 1); }

bool is_decoding(const Sequence& sequence) {
  return sequence.cache.length() >= sequence.prompt_length && undrafted_rows(sequence) <= backends::kMaxGeneratedRows;
}

int room_for_drafts(const Sequence& sequence) {
  const int length = sequence.length() + (sequence.job->unseen_output ? 1 : 0);
  return std::min(sequence.job->end - 1 - length, backends::kMaxGeneratedRows - undrafted_rows(sequence));
}

}  // namespace

Speculator::Speculator(std::unique_ptr<Drafter> drafter, Options options)
    : drafter_(std::move(drafter)), options_(std::move(options)), costs_(options_.costs) {
  if (!options_.seconds) options_.seconds = steady_seconds;
}

// Only those with drafts.
std::vector<Drafter::Wish> Speculator::wishes_for(Sequences& sequences) {
  std::vector<Drafter::Wish> wishes;
  int rows = 0;
  int64_t depth = 0;
  for (const auto& [id, sequence] : sequences) {
    if (!sequence.job || sequence.job->submitted_all) continue;
    if (!is_decoding(sequence)) return {};
    wishes.push_back(
        {.id = id, .sequence = &sequence, .exactly = !options_.adaptive || sequence.job->request.draft_tokens});
    rows += undrafted_rows(sequence);
    depth += sequence.length();
  }
  const auto count = static_cast<int>(wishes.size());
  if (count == 0 || count > options_.max_sequences || rows >= costs_.max_rows()) return {};

  // Costs are measured beside a plain step, so one runs whenever its time is not known.
  const bool can_weigh = costs_.plain_seconds(count, depth).has_value();
  std::vector<Prospect> prospects;
  for (Drafter::Wish& wish : wishes) {
    const int most = std::min(options_.max_drafts, room_for_drafts(*wish.sequence));
    Prospect& prospect = prospects.emplace_back(Prospect{.rows = undrafted_rows(*wish.sequence)});
    if (wish.exactly) {
      wish.count = std::min(wish.sequence->job->request.draft_tokens.value_or(most), most);
    } else if (can_weigh && most > 0) {
      prospect.outlook = drafter_->outlook(wish.id, *wish.sequence, most);
    }
  }
  const double draft = draft_cost_.value().value_or(drafter_->expected_cost());
  const std::vector<int> counts =
      plan_drafts(prospects, costs_, {draft, draft * options_.prompt_row, options_.recurrent});
  for (int index = 0; index < count; ++index) wishes[index].count += counts[index];
  std::erase_if(wishes, [](const Drafter::Wish& wish) { return wish.count <= 0; });
  return wishes;
}

bool Speculator::would_draft(Sequences& sequences) { return !wishes_for(sequences).empty(); }

void Speculator::propose(Sequences& sequences) {
  const double start = options_.seconds();
  std::vector<Drafter::Wish> wishes = wishes_for(sequences);
  if (!wishes.empty()) drafter_->draft(wishes);
  longest_draft_ = 0;
  for (Drafter::Wish& wish : wishes) {
    longest_draft_ = std::max(longest_draft_, static_cast<int>(wish.drafts.size()));
    sequences.at(wish.id).job->drafts = std::move(wish.drafts);
  }
  step_start_ = options_.seconds();
  drafting_seconds_ = step_start_ - start;
}

void Speculator::observe(const Batch& batch, const backends::StepResult& result, Sequences& sequences) {
  const double now = options_.seconds();
  const size_t width = result.carry.size() / batch.step.tokens.size();
  std::vector<Sequence*> decoders;
  std::span<const float> carry = result.carry;
  for (size_t index = 0; index < batch.shares.size(); ++index) {
    const Batch::Share& share = batch.shares[index];
    const backends::Span& span = batch.step.spans[index];
    const std::span<const float> rows = carry.first(span.rows * width);
    carry = carry.subspan(rows.size());
    const auto found = sequences.find(share.sequence);
    if (found == sequences.end() || !found->second.job || found->second.job->ticket != share.ticket) continue;
    if (!rows.empty()) drafter_->computed(share.sequence, span.position, rows);
    if (span.position >= found->second.prompt_length && span.rows <= backends::kMaxGeneratedRows) {
      decoders.push_back(&found->second);
    }
  }
  plain_seconds_ = 0;
  if (decoders.size() == batch.shares.size() && std::ssize(batch.step.tokens) <= costs_.max_rows()) {
    time_step(batch, decoders, now - step_start_);
  }
  step_start_ = now;
  drafting_seconds_ = longest_draft_ = 0;
}

void Speculator::time_step(const Batch& batch, std::span<Sequence* const> decoders, double seconds) {
  const auto count = static_cast<int>(decoders.size()), rows = static_cast<int>(batch.step.tokens.size());
  int64_t depth = 0;
  for (const Sequence* sequence : decoders) depth += sequence->length();
  plain_seconds_ = costs_.plain_seconds(count, depth).value_or(0);
  costs_.record(count, rows, depth, seconds);
  steps_without_drafts_ = longest_draft_ > 0 ? 0 : steps_without_drafts_ + 1;
  if (steps_without_drafts_ == kStepsToForgetCosts) draft_cost_ = {};
  if (rows == count || plain_seconds_ <= 0) return;
  if (options_.costs.timed && longest_draft_ > 0 && ++drafting_rounds_ > options_.costs.warm_ups) {
    draft_cost_.add(drafting_seconds_ / longest_draft_ / plain_seconds_);
  }
  for (Sequence* sequence : decoders) {
    sequence->draft_stats.saved_seconds += plain_seconds_ - seconds - drafting_seconds_;
  }
}

void Speculator::verified(SequenceId id, Sequence& sequence, int drafted, int accepted) {
  sequence.draft_stats += {1, drafted, accepted, accepted * plain_seconds_};
  drafter_->verified(id, drafted, accepted);
}

}  // namespace ridge::engine
