#include "text/jinja/expression_parser.h"

#include "text/jinja/builtins.h"

namespace ridge::text::jinja {
namespace {

using Kind = Expression::Kind;

}  // namespace

const Token& ExpressionParser::next() {
  const Token& token = peek();
  ++position_;
  return token;
}

bool ExpressionParser::sees(std::string_view text, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::kName || token.kind == Token::Kind::kSymbol) && token.text == text;
}

bool ExpressionParser::accept(std::string_view text) {
  if (!sees(text)) return false;
  next();
  return true;
}

void ExpressionParser::expect(std::string_view text) {
  if (!accept(text)) unexpected(fmt::format("'{}'", text));
}

const Token& ExpressionParser::expect(Token::Kind kind, std::string_view description) {
  if (peek().kind != kind) unexpected(description);
  return next();
}

void ExpressionParser::unexpected(std::string_view wanted) const {
  if (peek().kind == Token::Kind::kEnd) throw InputError("expected {} before the end of the template", wanted);
  throw InputError("expected {}, not '{:.40}'", wanted, peek().text);
}

Expression ExpressionParser::leaf(Kind kind, Value value) const {
  return {.kind = kind, .line = line(), .value = std::move(value)};
}

Expression ExpressionParser::named(Kind kind) {
  return leaf(kind, Value::string(expect(Token::Kind::kName, "a name").text));
}

void ExpressionParser::attach(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxExpressionHeight) {
    throw LimitError("an expression chains more than the limit of {} operations", kMaxExpressionHeight);
  }
  parent.operands.push_back(std::move(operand));
}

void ExpressionParser::wrap(Expression& expression, Kind kind, Value value) const {
  Expression operand = std::exchange(expression, leaf(kind, std::move(value)));
  attach(expression, std::move(operand));
}

Expression ExpressionParser::tuple(Rule rule, bool in_parentheses) {
  const auto at_end = [&] {
    return peek().kind == Token::Kind::kPrintEnd || peek().kind == Token::Kind::kTagEnd || sees(")");
  };
  if (in_parentheses && at_end()) return leaf(Kind::kTuple);
  Expression result = (this->*rule)();
  if (sees(",")) wrap(result, Kind::kTuple);
  while (accept(",") && !at_end() && !sees("in")) attach(result, (this->*rule)());
  return result;
}

Expression ExpressionParser::conditional() {
  const DepthGuard guard(depth_, kMaxSyntaxNesting);
  Expression result = disjunction();
  while (accept("if")) {
    Expression choice = leaf(Kind::kConditional);
    attach(choice, disjunction());
    attach(choice, std::move(result));
    attach(choice, accept("else") ? conditional() : leaf(Kind::kLiteral, Value::undefined("an inline if has no else")));
    result = std::move(choice);
  }
  return result;
}

Expression ExpressionParser::logical(Rule operand, std::string_view keyword, Kind kind) {
  Expression result = (this->*operand)();
  while (accept(keyword)) {
    wrap(result, kind);
    attach(result, (this->*operand)());
  }
  return result;
}

Expression ExpressionParser::disjunction() { return logical(&ExpressionParser::conjunction, "or", Kind::kOr); }

Expression ExpressionParser::conjunction() { return logical(&ExpressionParser::negation, "and", Kind::kAnd); }

Expression ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const DepthGuard guard(depth_, kMaxSyntaxNesting);
  Expression result = negation();
  wrap(result, Kind::kNot);
  return result;
}

std::optional<Operator> ExpressionParser::accept_operator(std::initializer_list<Symbol> symbols) {
  for (const Symbol& symbol : symbols) {
    if (accept(symbol.text)) return symbol.op;
  }
  return std::nullopt;
}

Expression ExpressionParser::comparison() {
  Expression result = sum();
  for (bool chained = false;; chained = true) {
    const bool negated = sees("in", 1) && accept("not");
    const auto op = accept_operator({{"==", Operator::kEqual},
                                     {"!=", Operator::kNotEqual},
                                     {"<", Operator::kLess},
                                     {"<=", Operator::kLessOrEqual},
                                     {">", Operator::kGreater},
                                     {">=", Operator::kGreaterOrEqual},
                                     {"in", negated ? Operator::kNotIn : Operator::kIn}});
    if (!op) return result;
    if (!chained) wrap(result, Kind::kComparison);
    Expression link = sum();
    wrap(link, Kind::kLink);
    link.op = *op;
    attach(result, std::move(link));
  }
}

Expression ExpressionParser::binary(Rule operand, std::initializer_list<Symbol> symbols) {
  Expression result = (this->*operand)();
  while (const auto op = accept_operator(symbols)) {
    wrap(result, Kind::kBinary);
    result.op = *op;
    attach(result, (this->*operand)());
  }
  return result;
}

Expression ExpressionParser::sum() {
  return binary(&ExpressionParser::concatenation, {{"+", Operator::kAdd}, {"-", Operator::kSubtract}});
}

Expression ExpressionParser::concatenation() {
  return binary(&ExpressionParser::product, {{"~", Operator::kConcatenate}});
}

Expression ExpressionParser::product() {
  return binary(
      &ExpressionParser::power,
      {{"*", Operator::kMultiply}, {"/", Operator::kDivide}, {"//", Operator::kFloorDivide}, {"%", Operator::kModulo}});
}

// Unlike Python's, it groups from the left and binds less tightly than a sign.
Expression ExpressionParser::power() { return binary(&ExpressionParser::filtered, {{"**", Operator::kPower}}); }

Expression ExpressionParser::filtered() {
  Expression result = unary();
  while (true) {
    if (accept("|")) {
      apply_filter(result);
    } else if (accept("is")) {
      apply_test(result);
    } else if (sees("(")) {
      wrap(result, Kind::kCall);
      read_arguments(result);
    } else {
      return result;
    }
  }
}

Expression ExpressionParser::unary() {
  if (!sees("-") && !sees("+")) {
    Expression result = primary();
    apply_postfixes(result);
    return result;
  }
  const DepthGuard guard(depth_, kMaxSyntaxNesting);
  Expression result = leaf(Kind::kSign, Value::integer(next().text == "-" ? -1 : 1));
  attach(result, unary());
  return result;
}

Expression ExpressionParser::primary() {
  if (accept("(")) {
    Expression result = tuple(&ExpressionParser::conditional, true);
    expect(")");
    return result;
  }
  if (accept("[")) return collection(Kind::kList, "]");
  if (accept("{")) return collection(Kind::kDict, "}");
  if (accept("true") || accept("True")) return leaf(Kind::kLiteral, Value::boolean(true));
  if (accept("false") || accept("False")) return leaf(Kind::kLiteral, Value::boolean(false));
  if (accept("none") || accept("None")) return leaf(Kind::kLiteral, Value::none());
  return peek().kind == Token::Kind::kName ? named(Kind::kName) : literal();
}

Expression ExpressionParser::literal() {
  if (peek().kind == Token::Kind::kString) {
    std::string text;
    while (peek().kind == Token::Kind::kString) text += next().text;
    return leaf(Kind::kLiteral, Value::string(text));
  }
  if (peek().kind != Token::Kind::kInteger && peek().kind != Token::Kind::kFloat) unexpected("an expression");
  const auto number = peek().kind == Token::Kind::kFloat ? parse_float(peek().text) : parse_integer(peek().text, 0);
  if (!number) unexpected("a number of at most 126 bits");
  next();
  return leaf(Kind::kLiteral, *number);
}

Expression ExpressionParser::collection(Kind kind, std::string_view closing) {
  Expression result = leaf(kind);
  while (!sees(closing)) {
    attach(result, conditional());
    if (kind == Kind::kDict) {
      expect(":");
      attach(result, conditional());
    }
    if (!accept(",")) break;
  }
  expect(closing);
  return result;
}

void ExpressionParser::apply_postfixes(Expression& expression) {
  while (true) {
    if (accept("[")) {
      apply_subscript(expression);
    } else if (sees("(")) {
      wrap(expression, Kind::kCall);
      read_arguments(expression);
    } else if (!accept(".")) {
      return;
    } else if (peek().kind == Token::Kind::kInteger) {
      wrap(expression, Kind::kItem);
      attach(expression, literal());
    } else {
      wrap(expression, Kind::kAttribute, named(Kind::kName).value);
    }
  }
}

void ExpressionParser::apply_subscript(Expression& object) {
  const auto bound = [&] { return sees(":") || sees("]") ? leaf(Kind::kLiteral, Value::none()) : conditional(); };
  wrap(object, Kind::kItem);
  attach(object, sees(":") ? bound() : tuple(&ExpressionParser::conditional));
  if (accept(":")) {
    object.kind = Kind::kSlice;
    attach(object, bound());
    attach(object, accept(":") ? bound() : leaf(Kind::kLiteral, Value::none()));
  }
  expect("]");
}

void ExpressionParser::apply_filter(Expression& input) {
  wrap(input, Kind::kFilter, named(Kind::kName).value);
  input.function = find_filter(input.name());
  if (sees("(")) read_arguments(input);
}

void ExpressionParser::apply_test(Expression& input) {
  const bool negated = accept("not");
  wrap(input, Kind::kTest, named(Kind::kName).value);
  input.function = find_test(input.name());
  const bool sees_operand =
      (peek().kind >= Token::Kind::kName && peek().kind <= Token::Kind::kFloat) || sees("[") || sees("{");
  if (sees("(")) {
    read_arguments(input);
  } else if (sees_operand && !sees("else") && !sees("or") && !sees("and")) {
    attach(input, unary());
  }
  if (negated) wrap(input, Kind::kNot);
}

void ExpressionParser::read_arguments(Expression& call) {
  expect("(");
  while (!sees(")")) {
    Expression argument = leaf(accept("*") ? Kind::kSpread : accept("**") ? Kind::kSpreadDict : Kind::kLiteral);
    if (argument.kind == Kind::kLiteral && sees("=", 1)) {
      argument = named(Kind::kKeyword);
      expect("=");
    }
    if (argument.kind == Kind::kLiteral) {
      argument = conditional();
    } else {
      attach(argument, conditional());
    }
    attach(call, std::move(argument));
    if (!accept(",")) break;
  }
  expect(")");
}

}  // namespace ridge::text::jinja
