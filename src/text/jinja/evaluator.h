#pragma once

#include "text/jinja/syntax.h"

namespace ridge::text::jinja {

// The variables of the template, a macro call or one turn of a loop. Assignment never reaches an outer scope.
struct Scope {
  Dict variables;
  std::shared_ptr<Scope> outer;
};
using ScopePtr = std::shared_ptr<Scope>;

// One rendering. Errors do not name their line; line() gives it.
class Evaluator {
 public:
  Evaluator(std::time_t now, uint64_t& steps) : runtime_(now, steps) {}

  Text render(const Block& block, const Dict& variables);
  int line() const { return line_; }

 private:
  enum class Flow { kNext, kBreak, kContinue };
  class Loop;
  class Macro;

  Flow run(const Block& block, const ScopePtr& scope, Text& out);
  Flow run(const Statement& statement, const ScopePtr& scope, Text& out);
  Flow run_if(const Statement& statement, const ScopePtr& scope, Text& out);
  Flow run_for(const Statement& statement, const Value& source, int level, const ScopePtr& scope, Text& out);
  Flow run_with(const Statement& statement, const ScopePtr& scope, Text& out);
  Flow run_filtered(const Statement& statement, const ScopePtr& scope, Text& out);
  void assign(const Expression& target, const Value& value, Scope& scope);
  void print(const Value& value, Text& out);
  // The output of a macro or a block, as a value.
  Value captured(Text output);

  Value evaluate(const Expression& expression, Scope& scope);
  Value evaluate_operands(const Expression& expression, Scope& scope);
  Value look_up(const Expression& name, Scope& scope);
  Value compare(const Expression& chain, Scope& scope);
  Value apply_builtin(const Expression& expression, Scope& scope);
  // `caller` is the body of the call block that makes the call, if one does.
  Value call(const Expression& expression, Scope& scope, const Value& caller = {});
  void add_arguments(const Expression& expression, Scope& scope, Call& call);

  Runtime runtime_;
  Value block_text_;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace ridge::text::jinja
