#pragma once

#include <optional>
#include <string>

#include "cli/command.h"
#include "engine/load_options.h"
#include "engine/request.h"

namespace ridge::cli {

// --draft and --draft-max.
class DraftArguments {
 public:
  void declare(Arguments& arguments);
  bool is_given() const { return source_ || most_; }
  // Whether the drafts come from a second model or a head, and so are for one particular model.
  bool needs_model() const;
  // Downloads a draft model if need be. Throws UsageError for a value out of range. `repeatable` is for a reply that
  // its seed has to repeat.
  void apply(engine::LoadOptions& options, bool repeatable = false) const;

 private:
  std::optional<std::string> source_;
  std::optional<int> most_;
};

// Such as "drafts: 90 of 120 accepted (75%), 2.10x the speed of plain steps". Empty if there were none.
std::string describe_drafts(const engine::DraftStats& drafts, double decode_seconds);

}  // namespace ridge::cli
