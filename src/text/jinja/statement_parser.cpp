#include <algorithm>

#include "text/jinja/expression_parser.h"

namespace ridge::text::jinja {
namespace {

using Kind = Statement::Kind;

class StatementParser : public ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  // Statements up to a tag named in `ends`, whose name is then the next token; or with no `ends`, all of them.
  Block block(std::initializer_list<std::string_view> ends) {
    const DepthGuard guard(depth_, kMaxSyntaxNesting);
    Block statements;
    while (peek().kind != Token::Kind::kEnd) {
      Statement statement{.line = line()};
      const Token& token = next();
      if (token.kind == Token::Kind::kData) {
        statement.expressions.push_back(leaf(Expression::Kind::kLiteral, Value::string(token.text)));
      } else if (token.kind == Token::Kind::kPrintBegin) {
        statement.expressions.push_back(tuple(&ExpressionParser::conditional));
        expect(Token::Kind::kPrintEnd, "'}}'");
      } else if (std::ranges::any_of(ends, [&](std::string_view end) { return sees(end); })) {
        return statements;
      } else {
        read_tag(statement, ends);
        expect(Token::Kind::kTagEnd, "'%}'");
      }
      statements.push_back(std::move(statement));
    }
    if (ends.size() != 0) unexpected(fmt::format("'{}'", *ends.begin()));
    return statements;
  }

 private:
  void read_tag(Statement& statement, std::initializer_list<std::string_view> ends) {
    if (accept("if")) return read_if(statement);
    if (accept("for")) return read_for(statement);
    if (accept("set")) return read_set(statement);
    if (accept("macro")) return read_macro(statement);
    if (accept("call")) return read_call(statement);
    if (accept("filter")) return read_filter(statement);
    if (accept("with")) return read_with(statement);
    if (accept("print")) return statement.expressions.push_back(conditional());
    if (accept("generation")) {  // marks the assistant's text for training, and prints it as it is
      statement.kind = Kind::kWith;
      return read_last_body(statement, "endgeneration");
    }
    if (sees("break") || sees("continue")) {
      if (!in_loop_) throw InputError("'{}' is outside a loop", peek().text);
      statement.kind = next().text == "break" ? Kind::kBreak : Kind::kContinue;
      return;
    }
    if (ends.size() == 0) throw InputError("unknown tag '{:.40}'", peek().text);
    throw InputError("unknown tag '{:.40}' where '{}' is awaited", peek().text, *ends.begin());
  }

  // Closes the opening tag, reads a block, and returns the name of the tag that ends it.
  std::string_view read_body(Statement& statement, std::initializer_list<std::string_view> ends) {
    accept(":");
    expect(Token::Kind::kTagEnd, "'%}'");
    statement.blocks.push_back(block(ends));
    return next().text;
  }

  void read_last_body(Statement& statement, std::string_view end) { read_body(statement, {end}); }

  static void check_target(const Expression& target) {
    if (target.kind == Expression::Kind::kName) return;
    if (target.kind != Expression::Kind::kTuple) throw InputError("only names can be assigned to");
    std::ranges::for_each(target.operands, check_target);
  }

  Expression target() {
    Expression result = tuple(&ExpressionParser::primary);
    check_target(result);
    return result;
  }

  void read_if(Statement& statement) {
    statement.kind = Kind::kIf;
    std::string_view end;
    do {
      statement.expressions.push_back(tuple(&ExpressionParser::disjunction));
      end = read_body(statement, {"endif", "elif", "else"});
    } while (end == "elif");
    if (end == "else") read_last_body(statement, "endif");
  }

  bool is_mentioned_since(size_t first, std::string_view name) const {
    for (size_t i = first; i < position_; ++i) {
      if (tokens_[i].kind == Token::Kind::kName && tokens_[i].text == name) return true;
    }
    return false;
  }

  void read_for(Statement& statement) {
    statement.kind = Kind::kFor;
    statement.expressions.push_back(target());
    expect("in");
    statement.expressions.push_back(tuple(&ExpressionParser::disjunction));
    if (accept("if")) statement.expressions.push_back(conditional());
    statement.recursive = accept("recursive");
    const bool was_in_loop = std::exchange(in_loop_, true);
    const size_t first = position_;
    const std::string_view end = read_body(statement, {"endfor", "else"});
    statement.mentions_loop = is_mentioned_since(first, "loop");
    in_loop_ = was_in_loop;
    if (end == "else") read_last_body(statement, "endfor");
  }

  void read_set(Statement& statement) {
    if (sees(".", 1)) {
      Expression space = named(Expression::Kind::kName);
      expect(".");
      statement.expressions.push_back(named(Expression::Kind::kAttribute));
      attach(statement.expressions[0], std::move(space));
    } else {
      statement.expressions.push_back(target());
    }
    if (accept("=")) {
      statement.kind = Kind::kSet;
      return statement.expressions.push_back(tuple(&ExpressionParser::conditional));
    }
    statement.kind = Kind::kSetBlock;
    Expression& filters = statement.expressions.emplace_back(leaf(Expression::Kind::kBlockText));
    while (accept("|")) apply_filter(filters);
    read_last_body(statement, "endset");
  }

  void read_filter(Statement& statement) {
    statement.kind = Kind::kFilter;
    Expression& filters = statement.expressions.emplace_back(leaf(Expression::Kind::kBlockText));
    do {
      apply_filter(filters);
    } while (accept("|"));
    read_last_body(statement, "endfilter");
  }

  void read_with(Statement& statement) {
    statement.kind = Kind::kWith;
    while (peek().kind != Token::Kind::kTagEnd) {
      if (!statement.expressions.empty()) expect(",");
      statement.expressions.push_back(target());
      expect("=");
      statement.expressions.push_back(conditional());
    }
    read_last_body(statement, "endwith");
  }

  void read_parameters(Statement& statement) {
    expect("(");
    while (!sees(")")) {
      Parameter& parameter = statement.parameters.emplace_back();
      parameter.name = expect(Token::Kind::kName, "a parameter's name").text;
      if (accept("=")) parameter.fallback = conditional();
      if (!accept(",")) break;
    }
    expect(")");
  }

  void read_macro_body(Statement& statement, std::string_view end) {
    const size_t first = position_;
    const bool was_in_loop = std::exchange(in_loop_, false);
    read_last_body(statement, end);
    in_loop_ = was_in_loop;
    statement.takes_varargs = is_mentioned_since(first, "varargs");
    statement.takes_kwargs = is_mentioned_since(first, "kwargs");
  }

  void read_macro(Statement& statement) {
    statement.kind = Kind::kMacro;
    statement.expressions.push_back(named(Expression::Kind::kName));
    read_parameters(statement);
    read_macro_body(statement, "endmacro");
  }

  void read_call(Statement& statement) {
    statement.kind = Kind::kCallBlock;
    if (sees("(")) read_parameters(statement);
    statement.expressions.push_back(conditional());
    if (statement.expressions[0].kind != Expression::Kind::kCall) throw InputError("'call' needs a call");
    read_macro_body(statement, "endcall");
  }

  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source) {
  if (source.size() > kMaxSourceBytes) {
    throw LimitError("the template has {} bytes; the limit is {}", source.size(), kMaxSourceBytes);
  }
  StatementParser parser(tokenize(source));
  try {
    return parser.block({});
  } catch (const InputError& error) {
    fail_at(parser.line(), error.what());
  }
}

}  // namespace ridge::text::jinja
