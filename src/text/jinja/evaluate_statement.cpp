#include "text/jinja/access.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/prefetch.h"
#include "text/jinja/printing.h"

namespace ridge::text::jinja {
namespace {

using Kind = Statement::Kind;

constexpr uint64_t kStepsPerTurn = 4;
// In a longer history, what lies deeper in a message than prefetching reaches has left the cache by its next turn.
constexpr size_t kCachedItems = 5000;
constexpr uint64_t kStepsPerUncachedTurn = 24;

ScopePtr inner_scope(const ScopePtr& outer) { return std::make_shared<Scope>(Scope{.outer = outer}); }

}  // namespace

// The variable `loop`.
class Evaluator::Loop : public Object {
 public:
  Loop(Evaluator& evaluator, const Statement& statement, ScopePtr scope, Value items, int level)
      : evaluator_(evaluator),
        statement_(statement),
        scope_(statement.recursive ? std::move(scope) : nullptr),
        items_(std::move(items)),
        length_(items_.items().size()),
        level_(level) {}

  std::string_view type_name() const override { return "loop"; }
  bool callable() const override { return true; }

  std::optional<Value> attribute(std::string_view name) override {
    if (name == "index0") return Value::integer(index);
    if (name == "index") return Value::integer(index + 1);
    if (name == "first") return Value::boolean(index == 0);
    if (name == "last") return Value::boolean(index + 1 == length_);
    if (name == "length") return Value::integer(length_);
    if (name == "revindex") return Value::integer(length_ - index);
    if (name == "revindex0") return Value::integer(length_ - index - 1);
    if (name == "previtem" && index > 0) return items_.items()[index - 1 - dropped_];
    if (name == "nextitem" && index + 1 < length_) return items_.items()[index + 1 - dropped_];
    if (name == "depth0") return Value::integer(level_);
    if (name == "depth") return Value::integer(level_ + 1);
    if (name != "cycle" && name != "changed") return std::nullopt;
    return Value::object(evaluator_.runtime_.make<Function>(name == "cycle" ? cycle : changed, Value::object(*this)));
  }

  Value call(Call& call) override {
    if (!statement_.recursive) throw InputError("only a loop marked 'recursive' can be called");
    Text out;
    evaluator_.run_for(statement_, call.required(0, "iterable"), level_ + 1, scope_, out);
    return evaluator_.captured(std::move(out));
  }

  // An object lives until the rendering ends, so a finished loop keeps only the items that a stored `loop` can show.
  void finish() {
    constexpr size_t kShownItems = 3;
    if (length_ <= kShownItems) return;
    dropped_ = std::min(index - std::min<size_t>(index, 1), length_ - kShownItems);
    const auto shown = std::span(items_.items()).subspan(dropped_, kShownItems);
    items_ = Value::list({shown.begin(), shown.end()});
  }

  size_t index = 0;

 private:
  static Value cycle(Call& call) {
    const List choices = call.take_rest(0);
    if (choices.empty()) throw InputError("cycle() needs at least one item");
    return choices[static_cast<Loop&>(*call.self.as_object()).index % choices.size()];
  }

  static Value changed(Call& call) {
    const Value current = Value::tuple(call.take_rest(0));
    const Value previous = std::exchange(static_cast<Loop&>(*call.self.as_object()).last_seen_, current);
    return apply(call.runtime, Operator::kNotEqual, previous, current);
  }

  Evaluator& evaluator_;
  const Statement& statement_;
  ScopePtr scope_;
  Value items_;
  size_t length_;
  size_t dropped_ = 0;  // from the start of `items_`
  Value last_seen_;
  int level_;
};

// A macro, or the body of a call block, with the scope that it was written in.
class Evaluator::Macro : public Object {
 public:
  Macro(Evaluator& evaluator, const Statement& statement, ScopePtr scope)
      : evaluator_(evaluator), statement_(statement), scope_(std::move(scope)) {}

  std::string_view type_name() const override { return "macro"; }
  bool callable() const override { return true; }

  Value call(Call& call) override {
    const ScopePtr scope = inner_scope(scope_);
    const auto& parameters = statement_.parameters;
    call.runtime.spend(kStepsPerTurn + parameters.size() * (kStepsPerTurn + call.keywords.size()));
    for (size_t i = 0; i < parameters.size(); ++i) {
      const auto& [name, fallback] = parameters[i];
      std::optional<Value> argument = call.take(i, name);
      if (!argument) {
        argument = fallback ? evaluator_.evaluate(*fallback, *scope)
                            : Value::undefined(fmt::format("the argument '{}' was not given", name));
      }
      scope->variables.set(name, *argument);
    }
    if (const auto caller = call.take(Call::kKeywordOnly, "caller")) scope->variables.set("caller", *caller);
    if (statement_.takes_varargs) scope->variables.set("varargs", Value::tuple(call.take_rest(parameters.size())));
    if (statement_.takes_kwargs) scope->variables.set("kwargs", Value::dict(call.take_keywords()));
    call.check_all_taken();
    Text out;
    evaluator_.run(statement_.blocks[0], scope, out);
    return evaluator_.captured(std::move(out));
  }

 private:
  Evaluator& evaluator_;
  const Statement& statement_;
  ScopePtr scope_;
};

Text Evaluator::render(const Block& block, const Dict& variables) {
  Text out;
  run(block, std::make_shared<Scope>(Scope{.variables = variables}), out);
  return out;
}

Evaluator::Flow Evaluator::run(const Block& block, const ScopePtr& scope, Text& out) {
  const DepthGuard guard(depth_, kMaxEvaluationDepth);
  for (const Statement& statement : block) {
    line_ = statement.line;
    runtime_.spend(1);
    if (const Flow flow = run(statement, scope, out); flow != Flow::kNext) return flow;
  }
  return Flow::kNext;
}

Evaluator::Flow Evaluator::run(const Statement& statement, const ScopePtr& scope, Text& out) {
  const auto& expressions = statement.expressions;
  switch (statement.kind) {
    case Kind::kPrint:
      print(evaluate(expressions[0], *scope), out);
      break;
    case Kind::kSet:
      assign(expressions[0], evaluate(expressions[1], *scope), *scope);
      break;
    case Kind::kMacro:
      assign(expressions[0], Value::object(runtime_.make<Macro>(*this, statement, scope)), *scope);
      break;
    case Kind::kCallBlock:
      print(call(expressions[0], *scope, Value::object(runtime_.make<Macro>(*this, statement, scope))), out);
      break;
    case Kind::kIf:
      return run_if(statement, scope, out);
    case Kind::kFor:
      return run_for(statement, evaluate(expressions[1], *scope), 0, scope, out);
    case Kind::kWith:
      return run_with(statement, scope, out);
    case Kind::kSetBlock:
    case Kind::kFilter:
      return run_filtered(statement, scope, out);
    case Kind::kBreak:
      return Flow::kBreak;
    case Kind::kContinue:
      return Flow::kContinue;
  }
  return Flow::kNext;
}

Evaluator::Flow Evaluator::run_if(const Statement& statement, const ScopePtr& scope, Text& out) {
  for (size_t i = 0; i < statement.blocks.size(); ++i) {
    if (i == statement.expressions.size() || evaluate(statement.expressions[i], *scope).truthy()) {
      return run(statement.blocks[i], scope, out);
    }
  }
  return Flow::kNext;
}

Evaluator::Flow Evaluator::run_for(const Statement& statement, const Value& source, int level, const ScopePtr& scope,
                                   Text& out) {
  const Expression& target = statement.expressions[0];
  Value items = source.has_items() ? source : iterate(runtime_, source);  // only the turns that are taken cost
  if (statement.expressions.size() > 2) {
    List kept;
    Scope trial{.outer = scope};
    for (const Value& item : items.items()) {
      assign(target, item, trial);
      if (evaluate(statement.expressions[2], trial).truthy()) kept.push_back(item);
    }
    items = Value::list(std::move(kept));
  }
  bool finished_a_turn = false;
  Loop* loop = statement.mentions_loop ? &runtime_.make<Loop>(*this, statement, scope, items, level) : nullptr;
  const Value loop_name = loop != nullptr ? Value::string("loop") : Value();
  runtime_.spend(loop != nullptr ? kStepsPerAllocation : 2 * kStepsPerAllocation);
  ScopePtr turn;
  size_t own_variables = 0;
  for (size_t i = 0; i < items.items().size(); ++i) {
    runtime_.spend(i >= kCachedItems && items.items()[i].is_dict() ? kStepsPerUncachedTurn : kStepsPerTurn);
    prefetch_dict(items.items(), i);
    prefetch_entries(items.items(), i);
    // The last turn's scope serves again if nothing holds it, and it has only the variables that each turn sets.
    if (turn.use_count() != 1 || turn->variables.size() != own_variables) turn = inner_scope(scope);
    if (loop != nullptr) {
      loop->index = i;
      turn->variables.set(loop_name, Value::object(*loop));
    }
    assign(target, items.items()[i], *turn);
    own_variables = turn->variables.size();
    const Flow flow = run(statement.blocks[0], turn, out);
    if (flow == Flow::kBreak) break;
    finished_a_turn = finished_a_turn || flow == Flow::kNext;
  }
  if (loop != nullptr) loop->finish();
  // Jinja2 runs the else block unless some turn reached the end of the body.
  if (finished_a_turn || statement.blocks.size() < 2) return Flow::kNext;
  return run(statement.blocks[1], inner_scope(scope), out);
}

Evaluator::Flow Evaluator::run_with(const Statement& statement, const ScopePtr& scope, Text& out) {
  runtime_.spend(kStepsPerAllocation);
  const ScopePtr inner = inner_scope(scope);
  for (size_t i = 0; i < statement.expressions.size(); i += 2) {
    assign(statement.expressions[i], evaluate(statement.expressions[i + 1], *scope), *inner);
  }
  return run(statement.blocks[0], inner, out);
}

Evaluator::Flow Evaluator::run_filtered(const Statement& statement, const ScopePtr& scope, Text& out) {
  runtime_.spend(kStepsPerAllocation);
  Text body;
  if (const Flow flow = run(statement.blocks[0], inner_scope(scope), body); flow != Flow::kNext) return flow;
  block_text_ = captured(std::move(body));
  const Value result = evaluate(statement.expressions.back(), *scope);
  if (statement.kind == Kind::kFilter) {
    print(result, out);
  } else {
    assign(statement.expressions[0], result, *scope);
  }
  return Flow::kNext;
}

void Evaluator::assign(const Expression& target, const Value& value, Scope& scope) {
  runtime_.spend_bytes(target.value.deep_bytes());
  if (target.kind == Expression::Kind::kName) {
    const size_t known = scope.variables.size();
    scope.variables.set(target.value, value);
    return runtime_.spend((scope.variables.size() - known) * kStepsPerAllocation);
  }
  if (target.kind == Expression::Kind::kAttribute) {
    auto* space = dynamic_cast<Namespace*>(evaluate(target.operands[0], scope).as_object());
    if (space == nullptr) throw InputError("'{}' is not a namespace", target.operands[0].name());
    return space->members.set(target.value, value);
  }
  const Value parts = iterate(runtime_, value);
  if (parts.items().size() != target.operands.size()) {
    throw InputError("cannot unpack {} values into {} names", parts.items().size(), target.operands.size());
  }
  for (size_t i = 0; i < target.operands.size(); ++i) assign(target.operands[i], parts.items()[i], scope);
}

Value Evaluator::captured(Text output) {
  Value value = Value::string(std::move(output));
  runtime_.track(value);
  return value;
}

void Evaluator::print(const Value& value, Text& out) {
  const size_t before = out.size();
  append_text(value, out);
  value.is_string() ? runtime_.spend_bytes(value.deep_bytes()) : runtime_.spend_characters(out.size() - before);
}

}  // namespace ridge::text::jinja
