#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/evaluator.h"

namespace ridge::text::jinja {
namespace {

using Kind = Expression::Kind;

}  // namespace

Value Evaluator::evaluate(const Expression& expression, Scope& scope) {
  const DepthGuard guard(depth_, kMaxEvaluationDepth);
  runtime_.spend(1);
  const auto& operands = expression.operands;
  switch (expression.kind) {
    case Kind::kLiteral:
      return expression.value;
    case Kind::kName:
      return look_up(expression, scope);
    case Kind::kBlockText:
      return block_text_;
    case Kind::kAttribute: {
      const Value object = evaluate(operands[0], scope);
      line_ = expression.line;
      return get_attribute(runtime_, object, expression.value);
    }
    case Kind::kItem: {
      const Value object = evaluate(operands[0], scope);
      const Value key = evaluate(operands[1], scope);
      line_ = expression.line;
      Value item = get_item(runtime_, object, key);
      runtime_.track(item);
      return item;
    }
    case Kind::kBinary: {
      const Value left = evaluate(operands[0], scope);
      const Value right = evaluate(operands[1], scope);
      line_ = expression.line;
      Value result = apply(runtime_, expression.op, left, right);
      runtime_.track(result);
      return result;
    }
    case Kind::kCall:
      return call(expression, scope);
    case Kind::kFilter:
    case Kind::kTest:
      return apply_builtin(expression, scope);
    case Kind::kComparison:
      return compare(expression, scope);
    case Kind::kNot:
      return Value::boolean(!evaluate(operands[0], scope).truthy());
    case Kind::kAnd:
    case Kind::kOr: {
      Value left = evaluate(operands[0], scope);
      return left.truthy() == (expression.kind == Kind::kOr) ? left : evaluate(operands[1], scope);
    }
    case Kind::kConditional:
      return evaluate(operands[evaluate(operands[0], scope).truthy() ? 1 : 2], scope);
    default: {
      Value result = evaluate_operands(expression, scope);
      runtime_.track(result);
      return result;
    }
  }
}

// The less common expressions that need the values of all their operands.
Value Evaluator::evaluate_operands(const Expression& expression, Scope& scope) {
  runtime_.spend(kStepsPerAllocation);
  List values;
  values.reserve(expression.operands.size());
  for (const Expression& operand : expression.operands) values.push_back(evaluate(operand, scope));
  line_ = expression.line;
  switch (expression.kind) {
    case Kind::kSlice:
      return get_slice(runtime_, values[0], values[1], values[2], values[3]);
    case Kind::kSign:
      if (!values[0].defined().is_number()) throw InputError("a sign does not work on {}", values[0].type_name());
      return apply(runtime_, Operator::kMultiply, expression.value, values[0]);
    case Kind::kDict: {
      Dict entries;
      for (size_t i = 0; i < values.size(); i += 2) {
        runtime_.spend(kStepsPerAllocation + values[i].deep_bytes() / kBytesPerStep);
        entries.set(values[i], values[i + 1]);
      }
      return Value::dict(std::move(entries));
    }
    default:
      return Value::list(std::move(values), expression.kind == Kind::kTuple ? Value::Type::kTuple : Value::Type::kList);
  }
}

Value Evaluator::look_up(const Expression& name, Scope& scope) {
  constexpr size_t kBytesPerScope = 8;  // what searching one is worth
  Scope* outermost = &scope;
  size_t bytes = 0;
  for (Scope* current = &scope; current != nullptr; current = current->outer.get()) {
    bytes += name.name().size() + kBytesPerScope;
    if (const Value* value = current->variables.find(name.value)) {
      runtime_.spend_bytes(bytes);
      return *value;
    }
    outermost = current;
  }
  runtime_.spend_bytes(bytes);
  const Builtin global = find_global(name.name());
  Value value = global != nullptr ? Value::object(runtime_.make<Function>(global))
                                  : Value::undefined(fmt::format("'{}' is undefined", name.name()));
  outermost->variables.set(name.value, value);
  return value;
}

Value Evaluator::compare(const Expression& chain, Scope& scope) {
  Value left = evaluate(chain.operands[0], scope);
  for (const Expression& link : std::span(chain.operands).subspan(1)) {
    Value right = evaluate(link.operands[0], scope);
    line_ = chain.line;
    if (!apply(runtime_, link.op, left, right).truthy()) return Value::boolean(false);
    left = std::move(right);
  }
  return Value::boolean(true);
}

void Evaluator::add_arguments(const Expression& expression, Scope& scope, Call& call) {
  for (const Expression& argument : std::span(expression.operands).subspan(1)) {
    if (argument.kind == Kind::kKeyword) {
      call.keywords.emplace_back(argument.value, evaluate(argument.operands[0], scope));
    } else if (argument.kind == Kind::kSpread) {
      const Value items = iterate(runtime_, evaluate(argument.operands[0], scope));
      call.positional.insert(call.positional.end(), items.items().begin(), items.items().end());
      check_item_count(call.positional.size());
    } else if (argument.kind == Kind::kSpreadDict) {
      const Value dict = evaluate(argument.operands[0], scope);
      runtime_.spend_bytes(dict.deep_bytes());
      call.keywords.insert(call.keywords.end(), dict.entries().begin(), dict.entries().end());
    } else {
      call.positional.push_back(evaluate(argument, scope));
    }
  }
  line_ = expression.line;
}

Value Evaluator::apply_builtin(const Expression& expression, Scope& scope) {
  Call call(runtime_, expression.name(), evaluate(expression.operands[0], scope));
  add_arguments(expression, scope, call);
  if (expression.function == nullptr) {
    throw InputError("there is no {} named '{}'", expression.kind == Kind::kTest ? "test" : "filter", call.name);
  }
  return call.invoke(expression.function);
}

Value Evaluator::call(const Expression& expression, Scope& scope, const Value& caller) {
  const Expression& callee = expression.operands[0];
  const bool is_method = callee.kind == Kind::kAttribute;
  Call call(runtime_, is_method || callee.kind == Kind::kName ? std::string_view(callee.name()) : "function",
            evaluate(is_method ? callee.operands[0] : callee, scope));
  add_arguments(expression, scope, call);
  if (!caller.is_undefined()) call.keywords.emplace_back(Value::string("caller"), caller);
  if (is_method) {
    if (const Builtin method = find_method(call.self, call.name)) return call.invoke(method);
    if (is_mutating_method(call.self, call.name)) {
      throw InputError("{}() would change a {}, which templates may not do", call.name, call.self.type_name());
    }
    call.self = get_attribute(runtime_, call.self, callee.value);
  }
  Object* function = call.self.defined().as_object();
  if (function == nullptr) throw InputError("a {} cannot be called", call.self.type_name());
  return function->call(call);
}

}  // namespace ridge::text::jinja
