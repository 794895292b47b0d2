// Builds automata by Brzozowski's derivatives, in which intersection, complement and look-ahead cost no extra pass.

#include <algorithm>
#include <array>
#include <boost/sort/pdqsort/pdqsort.hpp>
#include <utility>

#include "text/grammar/char_classes.h"
#include "text/grammar/effort.h"
#include "text/grammar/interner.h"
#include "text/grammar/language.h"
#include "text/grammar/limits.h"
#include "text/grammar/partitions.h"

namespace ridge::text::grammar {
namespace {

// A set of texts, as a list of numbers that starts with its form.
using Term = int32_t;
enum Form : uint8_t {
  kNone,
  kAny,
  kEnd,   // the empty text
  kThen,  // expression, how many of its parts or repetitions are done, the term after it
  kStep,  // a set of characters, the term after it
  kOr,
  kAnd,
  kNot,
};

Term neutral_of(Form join) { return join == kOr ? kNone : kAny; }

// What precedes a position. Past ASCII, the dialects disagree on which characters make words.
enum class Before { kNothing, kWord, kNoWord, kUnknown };

// What is asked of a term most often.
struct Outline {
  Form form = kNone;
  bool accepts_empty = false;  // if it is unfolded
  int16_t depth = 0;
  int32_t size = 1;       // with each use of a shared operand counted
  int32_t last_join = 0;  // that took it as an operand
  Expression set{};       // of a step
  Term after = 0;
};

struct Derived {
  Term term = kNone;
  char32_t code = 0;
  Term result = kNone;
  int32_t steps = 0;
};

struct Lookup {
  Expression set = kEmpty;
  char32_t code = 0;
  bool found = false;
};

constexpr int kMaxTermDepth = 2 * kMaxNesting;
constexpr size_t kRememberedDerivatives = 4096;
constexpr int32_t kUnset = -1;

// For a table that is filled in for some terms only. Valid until the next call.
int32_t& entry(std::vector<int32_t>& table, size_t index) {
  if (index >= table.size()) table.resize(2 * index + 1, kUnset);
  return table[index];
}

class Derivatives {
 public:
  explicit Derivatives(Syntax& syntax) : syntax_(syntax), any_text_(syntax.repeat(syntax.chars(CharSet::all()))) {
    for (const Form form : {kNone, kAny, kEnd}) make(std::array<int32_t, 1>{form});  // so that each is its own term
  }

  Dfa build(const std::vector<Condition>& conditions) {
    std::vector<Term> terms;
    for (const auto& [expression, anywhere, negated] : conditions) {
      if (has_boundary(expression) && word_ == kNothing) {
        word_ = syntax_.chars(shorthand_class('w', Reading::kNarrow));
        no_word_ = syntax_.chars(shorthand_class('W', Reading::kNarrow));
      }
      const Term term = anywhere ? then(any_text_, 0, then(expression, 0, kAny)) : then(expression, 0, kEnd);
      terms.push_back(negated ? complement(term) : term);
    }
    state_for(unfold(join(kAnd, terms), Before::kNothing));
    for (int32_t state = 0; state < std::ssize(states_); ++state) {
      spend(outlines_[states_[state]].size);
      dfa_.accepting.push_back(outlines_[states_[state]].accepts_empty);
      add_edges(state);
    }
    return std::move(dfa_);
  }

 private:
  void spend(int64_t steps) { effort_.spend(steps); }

  void add_edges(int32_t state) {
    ways_.clear();
    const auto [first, end] = classes_of(states_[state]);
    for (int32_t id = first; id < end; ++id) {
      const char32_t code = partitions_.member_of(id);
      spend(outlines_[states_[state]].size);
      const Term next = unfold(derive(states_[state], code), kind_of(code));
      if (next != kNone) ways_.emplace_back(next, id);
    }
    std::sort(ways_.begin(), ways_.end());
    classes_.clear();
    for (size_t i = 0; i < ways_.size(); ++i) {
      const auto [next, id] = ways_[i];
      classes_.push_back(id);
      if (i + 1 < ways_.size() && ways_[i + 1].first == next) continue;
      dfa_.edges.push_back({state, state_for(next), label_for(classes_)});
      classes_.clear();
    }
  }

  int32_t state_for(Term term) {
    int32_t& state = entry(state_of_, term);
    if (state != kUnset) return state;
    if (states_.size() >= kMaxStates) Effort::give_up();
    states_.push_back(term);
    return state = static_cast<int32_t>(states_.size() - 1);
  }

  int32_t label_for(const std::vector<int32_t>& classes) {
    const int32_t label = labels_.intern(classes);
    if (label == std::ssize(dfa_.labels)) dfa_.labels.push_back(partitions_.union_of(classes));
    return label;
  }

  Term make(std::span<const int32_t> fields) {
    spend(4 + std::ssize(fields));
    const Term term = terms_.intern(fields);
    if (term == std::ssize(outlines_)) outlines_.push_back(outline_of(fields));
    return term;
  }

  Outline outline_of(std::span<const int32_t> fields) const {
    const auto form = static_cast<Form>(fields[0]);
    if (form == kStep) return {.form = form, .set = Expression{fields[1]}, .after = fields[2]};
    if (form < kOr) return {.form = form, .accepts_empty = form == kAny || form == kEnd};
    int depth = 0;
    int64_t size = 1, accepting = 0;
    for (const Term operand : fields.subspan(1)) {
      depth = std::max<int>(depth, outlines_[operand].depth);
      size += outlines_[operand].size;
      accepting += outlines_[operand].accepts_empty ? 1 : 0;
    }
    if (depth >= kMaxTermDepth) Effort::give_up();
    return {.form = form,
            .accepts_empty = form == kAnd ? accepting + 1 == std::ssize(fields) : (accepting > 0) == (form == kOr),
            .depth = static_cast<int16_t>(depth + 1),
            .size = static_cast<int32_t>(std::min(size, kMaxEffort + 1))};
  }
  Form form_of(Term term) const { return outlines_[term].form; }

  Term then(Expression expression, int64_t done, Term after) {
    return make(std::array<int32_t, 4>{kThen, id_of(expression), static_cast<int32_t>(done), after});
  }
  Term step(Expression chars, Term after) { return make(std::array<int32_t, 3>{kStep, id_of(chars), after}); }
  Term complement(Term term) {
    if (term == kNone || term == kAny) return term == kNone ? kAny : kNone;
    return form_of(term) == kNot ? terms_[term][1] : make(std::array<int32_t, 2>{kNot, term});
  }
  Term join(Form form, std::span<const Term> terms) {
    const Term neutral = neutral_of(form), decisive = neutral == kNone ? kAny : kNone;
    flat_.assign(1, form);
    ++joins_;
    const auto add = [&](Term term) {
      if (std::exchange(outlines_[term].last_join, joins_) != joins_) flat_.push_back(term);
    };
    for (const Term term : terms) {
      if (term == decisive) return term;
      if (form_of(term) == form) {
        std::ranges::for_each(terms_[term].subspan(1), add);
      } else if (term != neutral) {
        add(term);
      }
    }
    if (flat_.size() <= 2) return flat_.size() == 1 ? neutral : flat_[1];
    boost::sort::pdqsort(flat_.begin() + 1, flat_.end());
    return make(flat_);
  }
  Term join(Form form, Term a, Term b) { return join(form, std::array{a, b}); }

  // Applies `change` to the operands of kOr, kAnd or kNot.
  template <class Change>
  Term rebuild(Term term, const Change& change) {
    const Form form = form_of(term);
    if (form == kNot) return complement(change(terms_[term][1]));
    const size_t first = operands_.size(), fields = terms_[term].size();
    for (size_t i = 1; i < fields; ++i) {
      if (const Term changed = change(terms_[term][i]); changed != neutral_of(form)) operands_.push_back(changed);
    }
    const Term result = join(form, std::span(operands_).subspan(first));
    operands_.resize(first);
    return result;
  }

  bool has_boundary(Expression expression) const {
    const Part& part = syntax_[expression];
    const auto assertion = static_cast<Assertion>(part.detail);
    const bool is_boundary = assertion == Assertion::kWordBoundary || assertion == Assertion::kNoWordBoundary;
    return (part.kind == Part::Kind::kAssertion && is_boundary) ||
           std::any_of(part.children.begin(), part.children.end(), [&](Expression e) { return has_boundary(e); });
  }

  bool may_be_empty(Expression expression) {
    spend(1);
    const Part& part = syntax_[expression];
    const auto test = [&](Expression child) { return may_be_empty(child); };
    if (part.kind == Part::Kind::kSequence) return std::all_of(part.children.begin(), part.children.end(), test);
    if (part.kind == Part::Kind::kAssertion || (part.kind == Part::Kind::kRepeat && part.count.min == 0)) return true;
    return std::any_of(part.children.begin(), part.children.end(), test);
  }

  Before kind_of(char32_t code) const {
    if (word_ == kNothing) return Before::kUnknown;
    if (syntax_.chars_of(word_).contains(code)) return Before::kWord;
    return syntax_.chars_of(no_word_).contains(code) ? Before::kNoWord : Before::kUnknown;
  }

  // The same texts, as a combination of steps, kEnd and kAny.
  Term unfold(Term term, Before before) {
    if (form_of(term) != kThen && form_of(term) < kOr) return term;
    std::vector<Term>& unfolded = unfolded_[static_cast<int>(before)];
    if (const Term known = entry(unfolded, term); known != kUnset) return known;
    const auto each = [&](Term operand) { return unfold(operand, before); };
    if (form_of(term) != kThen) return unfolded[term] = rebuild(term, each);
    const Expression expression{terms_[term][1]};
    const int32_t done = terms_[term][2];
    const Term after = terms_[term][3];
    return unfolded[term] = head(expression, done, {after, each(after)}, before);
  }

  // What follows an expression: once it has read something, and, already unfolded, if it reads nothing.
  struct Rest {
    Term later;
    Term now;
  };

  Term head(Expression expression, int32_t done, Rest rest, Before before) {
    const Part& part = syntax_[expression];
    std::vector<Term> options;
    switch (part.kind) {
      case Part::Kind::kChars:
        return step(expression, rest.later);
      case Part::Kind::kSequence:
        return sequence_head(expression, done, rest, before);
      case Part::Kind::kRepeat:
        return repeat_head(expression, done, rest, before);
      case Part::Kind::kAssertion:
        return join(kAnd, assertion_head(part, before), rest.now);
      default:
        for (const Expression child : part.children) options.push_back(head(child, 0, rest, before));
        return join(kOr, options);
    }
  }

  Term sequence_head(Expression expression, int32_t done, Rest rest, Before before) {
    const std::vector<Expression>& parts = syntax_[expression].children;
    int64_t last = std::min<int64_t>(done, std::ssize(parts) - 1);  // that the next character can belong to
    while (last + 1 < std::ssize(parts) && may_be_empty(parts[last])) ++last;
    Term now = rest.now;
    for (int64_t i = last; i >= done; --i) {
      now = head(parts[i], 0, {i + 1 < std::ssize(parts) ? then(expression, i + 1, rest.later) : rest.later, now},
                 before);
    }
    return now;
  }

  // A repetition that reads nothing serves only to reach the minimum.
  Term repeat_head(Expression expression, int32_t done, Rest rest, Before before) {
    const Part& part = syntax_[expression];
    const int64_t next = part.count.bounded() ? done + 1 : std::min<int64_t>(done + 1, part.count.min);
    const Term later = next == part.count.max ? rest.later : then(expression, next, rest.later);
    if (done < part.count.min) return head(part.children[0], 0, {later, rest.now}, before);
    return join(kOr, head(part.children[0], 0, {later, kNone}, before), rest.now);
  }

  Term assertion_head(const Part& part, Before before) {
    const auto assertion = static_cast<Assertion>(part.detail);
    if (assertion == Assertion::kStart) return before == Before::kNothing ? kAny : kNone;
    if (assertion == Assertion::kEnd) return kEnd;
    if (assertion == Assertion::kAhead || assertion == Assertion::kNotAhead) {
      const Term ahead = head(part.children[0], 0, {kAny, kAny}, before);
      return assertion == Assertion::kAhead ? ahead : complement(ahead);
    }
    if (before == Before::kUnknown) return kNone;
    const bool wants_word = (before == Before::kWord) != (assertion == Assertion::kWordBoundary);
    return wants_word ? step(word_, kAny) : join(kOr, kEnd, step(no_word_, kAny));
  }

  // These take unfolded terms. The caller spends a step for each part of the term.
  Term derive(Term term, char32_t code) {
    const Outline& outline = outlines_[term];
    if (outline.form == kStep) return contains(outline.set, code) ? outline.after : kNone;
    if (outline.form < kOr) return term == kAny ? kAny : kNone;
    return derive_operands(term, code);
  }

  // States share most of their operands. A remembered one is charged what it took, so no limit depends on luck.
  [[gnu::noinline]] Term derive_operands(Term term, char32_t code) {
    Derived& last = derived_[(term * 8 + code) % kRememberedDerivatives];
    if (last.term == term && last.code == code) {
      spend(last.steps);
      return last.result;
    }
    const int64_t before = effort_.spent();
    const Term result = rebuild(term, [&](Term operand) { return derive(operand, code); });
    last = {term, code, result, static_cast<int32_t>(effort_.spent() - before)};
    return result;
  }

  // The steps of one term mostly repeat a few sets.
  bool contains(Expression set, char32_t code) {
    Lookup& last = lookups_[id_of(set) % lookups_.size()];
    if (last.set != set || last.code != code) last = look_up(set, code);
    return last.found;
  }
  [[gnu::noinline]] Lookup look_up(Expression set, char32_t code) const {
    return {set, code, syntax_.chars_of(set).contains(code)};
  }

  void collect_sets(std::span<const Term> terms) {
    for (const Term term : terms) {
      const Outline& outline = outlines_[term];
      if (outline.form >= kOr) collect_sets(terms_[term].subspan(1));
      if (outline.form != kStep) continue;
      Expression& last = collected_[id_of(outline.set) % collected_.size()];
      if (std::exchange(last, outline.set) != outline.set) sets_.push_back(outline.set);
    }
  }

  // Splits all characters into classes whose members have the same derivative.
  Partitions::Classes classes_of(Term term) {
    spend(outlines_[term].size);
    sets_.clear();
    if (word_ != kNothing) sets_ = {word_, no_word_};
    collected_.fill(kEmpty);
    collect_sets({&term, 1});
    sort_unique(sets_);
    return partitions_.of(sets_);
  }

  Syntax& syntax_;
  Expression any_text_;
  Expression word_ = kNothing;  // until a condition has a word boundary
  Expression no_word_ = kNothing;
  Interner<int32_t> terms_;
  std::vector<Outline> outlines_;
  std::array<std::vector<Term>, 4> unfolded_;  // for each Before
  Effort effort_{syntax_};
  Partitions partitions_{syntax_, effort_};
  Interner<int32_t> labels_;  // lists of classes
  std::vector<Term> states_;
  std::vector<int32_t> state_of_;
  Dfa dfa_;

  // Scratch space, which spares the steps their allocations.
  std::vector<Term> operands_;  // a stack, for the calls of rebuild() in progress
  std::vector<int32_t> flat_;
  std::vector<std::pair<Term, int32_t>> ways_;
  std::vector<int32_t> classes_;
  std::vector<Expression> sets_;
  int32_t joins_ = 0;
  std::vector<Derived> derived_ = std::vector<Derived>(kRememberedDerivatives);
  std::array<Lookup, 64> lookups_;
  std::array<Expression, 64> collected_{};
};

}  // namespace

Dfa intersect(Syntax& syntax, const std::vector<Condition>& conditions) {
  return Derivatives(syntax).build(conditions);
}

}  // namespace ridge::text::grammar
