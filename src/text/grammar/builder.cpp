#include "text/grammar/builder.h"

#include "base/utf8.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/language.h"
#include "text/grammar/limits.h"
#include "text/grammar/lists.h"
#include "text/grammar/regex.h"
#include "text/grammar/schema_compiler.h"

namespace ridge::text::grammar {
namespace {

// Tells apart any two lists.
std::string key_of(std::string key, const std::vector<std::string>& texts) {
  for (const std::string& text : texts) key += '\xFF' + text;
  return key;
}

}  // namespace

Builder::Builder(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)), syntax_(std::make_unique<Syntax>()) {}

Builder::~Builder() = default;

Expression Builder::literal(std::string_view text) { return syntax_->literal(text); }

Expression Builder::token(Token token) {
  if (token < 0 || token >= tokenizer_.size() || !utf8::is_valid(tokenizer_.bytes(token))) {
    throw InputError("a grammar cannot name token {}, which is outside the vocabulary or part of a character", token);
  }
  return syntax_->tokens({{token}});
}

std::optional<std::pair<size_t, Token>> Builder::find_control(std::string_view text) {
  if (!control_tokens_) {
    control_tokens_.emplace();
    for (Token token = 0; token < tokenizer_.size(); ++token) {
      if (tokenizer_.is_control(token) && !tokenizer_.bytes(token).empty()) control_tokens_->push_back(token);
    }
  }
  std::optional<std::pair<size_t, Token>> first;
  for (const Token token : *control_tokens_) {
    const size_t at = text.find(tokenizer_.bytes(token));
    if (at == std::string_view::npos || (first && at > first->first)) continue;
    if (!first || at < first->first || tokenizer_.bytes(token).size() > tokenizer_.bytes(first->second).size()) {
      first = {at, token};
    }
  }
  return first;
}

Expression Builder::marked(std::string_view text) {
  return syntax_->remembered("marked " + std::string(text), [&] {
    std::vector<Expression> parts;
    std::string_view rest = text;
    while (const auto control = find_control(rest)) {
      parts.push_back(literal(rest.substr(0, control->first)));
      parts.push_back(token(control->second));
      rest.remove_prefix(control->first + tokenizer_.bytes(control->second).size());
    }
    parts.push_back(literal(rest));
    return sequence(parts);
  });
}

Expression Builder::sequence(const std::vector<Expression>& parts) { return syntax_->sequence(parts); }

Expression Builder::choice(const std::vector<Expression>& options) { return syntax_->choice(options); }

Expression Builder::repeat(Expression body, int64_t min, int64_t max) { return syntax_->repeat(body, {min, max}); }

Expression Builder::members(const std::vector<Member>& members, Expression separator) {
  const MemberList list{.members = members, .separator = separator, .any_order = true};
  return choice({nonempty_list(*syntax_, list), list.may_be_empty() ? kEmpty : kNothing});
}

Expression Builder::whitespace() { return bounded_whitespace(*syntax_); }

Expression Builder::text(const std::vector<std::string>& stops) {
  return syntax_->remembered(key_of("text", stops), [&] { return expression_of(*syntax_, without(*syntax_, stops)); });
}

Expression Builder::text_until(std::string_view delimiter, const std::vector<std::string>& stops) {
  if (delimiter.empty() || find_control(delimiter)) return sequence({text(stops), marked(delimiter)});
  return syntax_->remembered(key_of("until " + std::string(delimiter), stops), [&] {
    const Expression character = syntax_->chars(CharSet::all());
    const Expression any = repeat(character);
    const Expression end = literal(delimiter);
    const Expression stop = without(*syntax_, stops).expression;
    const Dfa dfa = intersect(*syntax_, {{.expression = sequence({any, end})},
                                         {.expression = sequence({any, end, character, any}), .negated = true},
                                         {.expression = sequence({any, stop, any, end}), .negated = true}});
    return expression_of(*syntax_, dfa);
  });
}

Expression Builder::json(const nlohmann::ordered_json& schema, const SchemaOptions& options) {
  return compile_schema(*syntax_, schema, {options, options.quote.empty() ? kEmpty : marked(options.quote)},
                        unenforced_);
}

Expression Builder::raw_value(const nlohmann::ordered_json& schema, const std::vector<std::string>& stops,
                              const SchemaOptions& options) {
  return compile_schema(*syntax_, schema, {options, options.quote.empty() ? kEmpty : marked(options.quote), stops},
                        unenforced_);
}

Expression Builder::regex(std::string_view pattern) {
  return expression_of(*syntax_, Condition{parse_regex(*syntax_, pattern)});
}

Expression Builder::gbnf(std::string_view source) { return parse_gbnf(*syntax_, tokenizer_, source); }

void Builder::limit_effort(int64_t steps) { syntax_->effort() = std::max(syntax_->effort(), kMaxTotalEffort - steps); }

}  // namespace ridge::text::grammar
