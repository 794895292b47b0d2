#include "text/grammar/language.h"

#include <algorithm>

namespace ridge::text::grammar {
namespace {

using Kind = Part::Kind;

Expression spelled(Syntax& syntax, const CharSet& chars, const Spelling& spell) {
  return spell ? spell(chars) : syntax.chars(chars);
}

bool is_assertion(const Part& part, Assertion assertion) {
  return part.kind == Kind::kAssertion && part.detail == static_cast<int32_t>(assertion);
}

// A copy in another spelling, or nothing if it has an assertion.
std::optional<Expression> respelled(Syntax& syntax, Expression expression, const Spelling& spell) {
  const Part& part = syntax[expression];
  if (part.kind == Kind::kAssertion) return std::nullopt;
  if (part.kind == Kind::kChars) return spelled(syntax, syntax.chars_of(expression), spell);
  std::vector<Expression> children;
  for (const Expression child : part.children) {
    const std::optional<Expression> copy = respelled(syntax, child, spell);
    if (!copy) return std::nullopt;
    children.push_back(*copy);
  }
  if (part.kind == Kind::kRepeat) return syntax.repeat(children[0], part.count);
  return part.kind == Kind::kChoice ? syntax.choice(children) : syntax.sequence(std::move(children));
}

// Most patterns have no assertion but ^ at the start and $ at the end of each alternative.
Expression without_anchors(Syntax& syntax, Expression expression, Expression padding) {
  const Part& part = syntax[expression];
  if (part.kind == Kind::kChoice) {
    std::vector<Expression> options;
    options.reserve(part.children.size());
    for (const Expression option : part.children) options.push_back(without_anchors(syntax, option, padding));
    return syntax.choice(options);
  }
  std::vector<Expression> parts = part.kind == Kind::kSequence ? part.children : std::vector{expression};
  const bool starts = !parts.empty() && is_assertion(syntax[parts.front()], Assertion::kStart);
  const bool ends = !parts.empty() && is_assertion(syntax[parts.back()], Assertion::kEnd);
  if (starts) parts.front() = kEmpty;
  if (ends) parts.back() = kEmpty;
  return syntax.sequence({starts ? kEmpty : padding, syntax.sequence(parts), ends ? kEmpty : padding});
}

}  // namespace

bool Dfa::accepts(std::string_view text) const {
  int32_t state = 0;
  for (const char32_t code : code_points(text)) {
    auto edge = std::partition_point(edges.begin(), edges.end(), [&](const Edge& e) { return e.from < state; });
    while (edge != edges.end() && edge->from == state && !labels[edge->label].contains(code)) ++edge;
    if (edge == edges.end() || edge->from != state) return false;
    state = edge->to;
  }
  return accepting[state];
}

bool Dfa::empty() const { return std::count(accepting.begin(), accepting.end(), true) == 0; }

Expression expression_of(Syntax& syntax, const Dfa& dfa, Count length, const Spelling& spell) {
  Graph graph{.accepting = dfa.accepting};
  std::map<CharSet, Expression> spellings;
  std::vector<Expression> labels;
  for (const CharSet& chars : dfa.labels) {
    const auto [spelling, is_new] = spellings.try_emplace(chars);
    if (is_new) spelling->second = spelled(syntax, chars, spell);
    labels.push_back(spelling->second);
  }
  for (const auto& [from, to, label] : dfa.edges) graph.edges.push_back({from, to, labels[label]});
  return syntax.graph(std::move(graph), length);
}

Expression expression_of(Syntax& syntax, const Condition& condition, const Spelling& spell) {
  if (!condition.negated) {
    const Expression padding = condition.anywhere ? syntax.repeat(syntax.chars(CharSet::all())) : kEmpty;
    const Expression plain = without_anchors(syntax, condition.expression, padding);
    if (const std::optional<Expression> direct = respelled(syntax, plain, spell)) return *direct;
  }
  return expression_of(syntax, intersect(syntax, {condition}), {}, spell);
}

Condition without(Syntax& syntax, const std::vector<std::string>& stops) {
  std::vector<Expression> options;
  for (const std::string& stop : stops) {
    if (!stop.empty()) options.push_back(syntax.literal(stop));
  }
  return {.expression = syntax.choice(options), .anywhere = true, .negated = true};
}

}  // namespace ridge::text::grammar
