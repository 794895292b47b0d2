#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/tokenizer/tokenizer.h"

namespace ridge::text::grammar {

class Syntax;

// A part of a grammar. It belongs to the builder that made it, and may be used any number of times.
enum class Expression : int32_t {};

inline constexpr int64_t kUnbounded = -1;

// A schema keyword that no grammar here can enforce.
struct Unenforced {
  std::string keyword;
  std::string path;  // of the schema that holds it, such as "#/properties/tags"
  std::string reason;
};

// The schema is well formed, but cannot be enforced. Every other fault of a grammar is a plain InputError.
class UnsupportedSchema : public InputError {
 public:
  explicit UnsupportedSchema(Unenforced cause)
      : InputError("cannot enforce the schema keyword \"{}\" at {}: {}", cause.keyword, cause.path, cause.reason),
        cause_(std::move(cause)) {}

  const Unenforced& cause() const { return cause_; }

 private:
  Unenforced cause_;
};

struct SchemaOptions {
  // A JSON pointer to the part of the document to use, such as "/properties/city". `$ref`s see the whole document.
  std::string pointer;
  // Lists what cannot be enforced in Grammar::unenforced(), and enforces the rest, instead of throwing.
  bool lenient = false;
  // Lets an object's properties come in any order, as Builder::members does, instead of in the schema's.
  bool any_order = false;
  // If not empty, strings stand unescaped between two of these, read as Builder::marked reads them.
  std::string quote;
  bool bare_keys = false;
};

struct Member {
  Expression expression{};
  bool required = false;
};

// Composes a grammar; see Compiler::compile. All text is UTF-8, and text never matches a control token.
//
//   Thinking, then JSON:  sequence({text_until("</think>"), whitespace(), json(schema)})
//   Text, maybe a call:   choice({text({"<call>"}), sequence({text_until("<call>"), json(schema),
//   literal("</call>")})}) With a control token: sequence({text(), optional(sequence({token(call), json(schema)}))})
class Builder {
 public:
  explicit Builder(Tokenizer tokenizer);
  ~Builder();

  // This text, in any tokens that spell it.
  Expression literal(std::string_view text);
  // This one token. An end token that is named here is allowed here, whatever follows it.
  Expression token(Token token);
  // As literal(), but the text of a control token, such as "<|call|>", stands for that token.
  Expression marked(std::string_view text);

  Expression sequence(const std::vector<Expression>& parts);  // of none: the empty text
  Expression choice(const std::vector<Expression>& options);  // of none: matches nothing
  Expression repeat(Expression body, int64_t min = 0, int64_t max = kUnbounded);
  Expression optional(Expression body) { return repeat(body, 0, 1); }
  // Each member at most once, with `separator` between them: in any order, or past kMaxUnordered in the order given.
  Expression members(const std::vector<Member>& members, Expression separator);
  // Nothing, a space, or one or two line ends and a bounded indent.
  Expression whitespace();

  // Any text, even none, that holds none of `stops`. Control tokens end it without being listed.
  Expression text(const std::vector<std::string>& stops = {});
  // Text up to and including the first `delimiter`, with none of `stops` before that. The delimiter is read as
  // marked() reads it, so it may be or hold a control token.
  Expression text_until(std::string_view delimiter, const std::vector<std::string>& stops = {});

  // A JSON value that the schema accepts, with no whitespace around it. Throws UnsupportedSchema.
  Expression json(const nlohmann::ordered_json& schema, const SchemaOptions& options = {});
  // The same, but a string is written without quotes or escapes and holds none of `stops`, as XML-style tool calls
  // write arguments. Values of other types stay JSON.
  Expression raw_value(const nlohmann::ordered_json& schema, const std::vector<std::string>& stops,
                       const SchemaOptions& options = {});

  // Text that the pattern matches as a whole.
  Expression regex(std::string_view pattern);
  // The rule `root` of a grammar in llama.cpp's notation.
  Expression gbnf(std::string_view source);

  // Leaves the patterns and numbers that follow at most so many of kMaxTotalEffort's steps.
  void limit_effort(int64_t steps);

  // What lenient schemas have left out so far. It becomes Grammar::unenforced(), with any changes.
  std::vector<Unenforced>& unenforced() { return unenforced_; }

 private:
  friend class Compiler;

  // The offset of the first control token's text, and that token.
  std::optional<std::pair<size_t, Token>> find_control(std::string_view text);

  Tokenizer tokenizer_;
  std::optional<std::vector<Token>> control_tokens_;
  std::unique_ptr<Syntax> syntax_;
  std::vector<Unenforced> unenforced_;
};

}  // namespace ridge::text::grammar
