#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/syntax.h"

namespace ridge::text::grammar {

// A test of a whole text. The expression has no rules, tokens or graphs, but may have assertions.
struct Condition {
  Expression expression{};
  bool anywhere = false;  // a match of any part counts
  bool negated = false;
};

// A deterministic automaton over characters. State 0 is the start.
struct Dfa {
  struct Edge {
    int32_t from = 0;
    int32_t to = 0;
    int32_t label = 0;
  };

  std::vector<CharSet> labels;  // shared by the edges, since one such as \p{L} takes kilobytes
  std::vector<Edge> edges;      // by source
  std::vector<bool> accepting;

  bool accepts(std::string_view text) const;
  bool empty() const;
};

// How a set of characters is written. An empty function leaves it as it is.
using Spelling = std::function<Expression(const CharSet&)>;

// The texts that meet all conditions. Throws InputError past kMaxStates.
Dfa intersect(Syntax& syntax, const std::vector<Condition>& conditions);
// `length` is in characters before spelling.
Expression expression_of(Syntax& syntax, const Dfa& dfa, Count length = {}, const Spelling& spell = {});
// The same for one condition, without an automaton where that can be done.
Expression expression_of(Syntax& syntax, const Condition& condition, const Spelling& spell = {});

// Any text that holds none of `stops`.
Condition without(Syntax& syntax, const std::vector<std::string>& stops);

}  // namespace ridge::text::grammar
