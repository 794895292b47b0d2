#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace ridge::fuzz {

using Seeds = std::vector<std::string>;

struct Target {
  std::string_view name;
  // May throw the errors of base/error.h. Any other exception is a finding.
  void (*run)(std::string_view input);
  Seeds (*seeds)();
  std::string_view sources;  // patterns below src, whose string literals make the dictionary
  size_t max_bytes = 4096;
  int brief_runs = 2000;  // what takes a second or two
};

std::vector<Target> format_targets();
std::vector<Target> model_targets();
std::vector<Target> tokenizer_targets();
std::vector<Target> chat_targets();
std::vector<Target> grammar_targets();
std::vector<Target> request_targets();
std::vector<Target> ptx_targets();
std::vector<Target> stored_targets();

// Ends the process with a finding unless the invariant holds.
void expect(bool holds, std::string_view invariant);

// Whether action() got through. For a refusal that need not end the target's run.
template <class Action>
bool succeeds(const Action& action) {
  try {
    action();
    return true;
  } catch (const Error&) {
    return false;
  }
}

// The same verdict on any text, from a parser that is not ours.
bool is_json(std::string_view text);

}  // namespace ridge::fuzz
