#pragma once

#include "text/jinja/operators.h"

namespace ridge::text::jinja {

struct Expression {
  // Each comment lists the operands.
  enum class Kind {
    kLiteral,
    kName,
    kList,         // items
    kTuple,        // items
    kDict,         // key, value, key, value...
    kAttribute,    // object
    kItem,         // object, key
    kSlice,        // object, start, stop, step
    kCall,         // callee, arguments
    kFilter,       // input, arguments
    kTest,         // input, arguments
    kKeyword,      // the value of the argument `name=`
    kSpread,       // the value of the argument `*list`
    kSpreadDict,   // the value of the argument `**dict`
    kNot,          // operand
    kSign,         // operand; the value is 1 or -1
    kBinary,       // left, right
    kComparison,   // first, then a kLink for each comparison of the chain
    kLink,         // right
    kAnd,          // left, right
    kOr,           // left, right
    kConditional,  // condition, if true, if false
    kBlockText,    // stands for a block's output as the input of its filters
  };

  Kind kind = Kind::kLiteral;
  int line = 0;
  int height = 1;
  Operator op = Operator::kAdd;
  Builtin function = nullptr;  // of a filter or test; null if the name is unknown
  Value value;                 // the literal, or the name of a variable, attribute, filter, test or keyword
  std::vector<Expression> operands;

  const std::string& name() const { return value.bytes(); }
};

struct Statement;
using Block = std::vector<Statement>;

struct Parameter {
  std::string name;
  std::optional<Expression> fallback;
};

struct Statement {
  // Each comment lists the expressions; then the blocks.
  enum class Kind {
    kPrint,      // value
    kIf,         // conditions; a block for each, and perhaps one for else
    kFor,        // target, items, perhaps a condition; body, else
    kSet,        // target, value
    kSetBlock,   // target, filters; body
    kFilter,     // filters; body
    kWith,       // target, value, target, value...; body
    kMacro,      // target; body
    kCallBlock,  // call; body
    kBreak,
    kContinue,
  };

  Kind kind = Kind::kPrint;
  int line = 0;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;

  // Of a loop. It sets the variable `loop` only if its body mentions it.
  bool recursive = false;
  bool mentions_loop = false;

  // Of a macro or call block. It takes extra arguments only if its body mentions `varargs` or `kwargs`.
  std::vector<Parameter> parameters;
  bool takes_varargs = false;
  bool takes_kwargs = false;
};

// Throws InputError with the line.
Block parse(std::string_view source);

}  // namespace ridge::text::jinja
