#include "engine/split/split_program.h"

#include <algorithm>

#include "engine/split/seat.h"

namespace ridge::engine {

SplitProgram::SplitProgram(std::unique_ptr<Team> team, backends::Backend& backend, Split kind,
                           std::vector<graph::Share> shares, const backends::ProgramOptions& options,
                           std::string layout)
    : team_(std::move(team)),
      backend_(backend),
      kind_(kind),
      shares_(std::move(shares)),
      layout_(std::move(layout)),
      validator_(shares_[0].graph, options) {
  const auto load = [&] {
    own_ = load_share(backend, shares_[0], options);
    return facts_of(*own_, shares_[0].graph);
  };
  facts_ = team_->ask(load, Call::kLoad, options);
}

// What is wrong with a call is found before the others hear of it, and leaves them as they were.
void SplitProgram::submit(const backends::Step& step) {
  if (std::ranges::any_of(step.tokens, [](int32_t token) { return token < 0; })) {
    throw InputError("a split model needs the tokens of a step before it starts");
  }
  validator_.check(step);
  std::vector<int32_t> output_rows(step.outputs.size());
  std::ranges::transform(step.outputs, output_rows.begin(), &backends::Output::row);
  team_->tell(Call::kStep, step.tokens, step.spans, output_rows, step.generated);
  team_->in_step([&] { own_->submit(step); });
}

backends::Traits SplitProgram::traits() const {
  backends::Traits traits = own_->traits();
  traits.generated_rows_differ = std::ranges::any_of(facts_, &ProgramFacts::generated_rows_differ);
  return traits;
}

void SplitProgram::sample(std::span<const backends::Output> outputs) { own_->sample(outputs); }

backends::StepResult SplitProgram::collect() {
  backends::StepResult result = team_->in_step([&] { return own_->collect(); });
  team_->link().check();  // a card that was made to stop waiting has wrong results
  return result;
}

void SplitProgram::copy_page(int cache, int32_t from, int32_t to) {
  own_->copy_page(cache, from, to);
  team_->tell(Call::kCopyPage, cache, from, to);
}

void SplitProgram::release_page(int cache, int32_t page) {
  own_->release_page(cache, page);
  try {
    team_->tell(Call::kReleasePage, cache, page);
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): this is part of cleaning up, and the next step fails
  }
}

uint64_t SplitProgram::page_bytes(int cache) const {
  uint64_t bytes = 0;
  for (const ProgramFacts& facts : facts_) bytes += facts.page_bytes.at(cache);
  return bytes;
}

void SplitProgram::read_page(int cache, int32_t page, std::span<std::byte> to) {
  validator_.check_page(cache, page, to.size(), page_bytes(cache));
  team_->tell(Call::kReadPage, cache, page);
  for (int rank = 0; rank < team_->size(); ++rank) {
    const std::span<std::byte> part = to.first(facts_[rank].page_bytes[cache]);
    rank == 0 ? team_->in_step([&] { own_->read_page(cache, page, part); }) : team_->link().receive(rank, part);
    to = to.subspan(part.size());
  }
}

void SplitProgram::write_page(int cache, int32_t page, std::span<const std::byte> from) {
  validator_.check_page(cache, page, from.size(), page_bytes(cache));
  for (int rank = 0; rank < team_->size(); ++rank) {
    const std::span<const std::byte> part = from.first(facts_[rank].page_bytes[cache]);
    rank == 0 ? own_->write_page(cache, page, part)
              : Message(Call::kWritePage, cache, page, std::vector(part.begin(), part.end())).send(team_->link(), rank);
    from = from.subspan(part.size());
  }
}

double SplitProgram::limit_seconds(const graph::StepShape& shape) {
  if (limits_.empty()) limits_ = team_->ask([&] { return backend_.limits(); }, Call::kLimits);
  if (std::ranges::count(limits_, 0, &backends::Limits::read_bytes_per_s) != 0) return 0;
  const auto seconds_of = [&](size_t rank) {
    return graph::limit_seconds(shares_[rank].graph, shape, limits_[rank].read_bytes_per_s, limits_[rank].flops_per_s);
  };
  // A server asks after every step. Shares of tensors are nearly equal, and the last has the most heads.
  if (kind_ == Split::kTensor) return seconds_of(shares_.size() - 1);
  // The ranks of a pipeline take turns on a token, and on a prompt each can be at work on another step.
  const bool in_turns = shape.outputs == shape.rows();
  double seconds = 0;
  for (size_t rank = 0; rank < shares_.size(); ++rank) {
    seconds = in_turns ? seconds + seconds_of(rank) : std::max(seconds, seconds_of(rank));
  }
  return seconds;
}

}  // namespace ridge::engine
