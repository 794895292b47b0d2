#include <algorithm>
#include <cctype>
#include <optional>

#include "base/error.h"
#include "format/diagnosis.h"
#include "format/ollama/model.h"

// The template's data and its variables are the fields of one Jinja namespace, `go`. A field that is never set, such as
// Tools, is false. A function that has no translation fails only if it is reached.
namespace ridge::format::ollama {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kBlanks = " \t\r\n";
constexpr int kMaxDepth = 32;
// As Jinja.
constexpr size_t kMaxActionBytes = size_t{1} << 14;
constexpr size_t kMaxBodyBytes = size_t{1} << 20;

// `eq` and `with` repeat their argument, so nested ones would grow exponentially.
void check_action_size(size_t bytes) {
  if (bytes > kMaxActionBytes) throw InputError("an action is longer than the limit of {} bytes", kMaxActionBytes);
}

bool is_name(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

std::string string_literal(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += c == '\n' ? "\\n" : c == '\r' ? "\\r" : std::string(1, c);
  }
  return result + '"';
}

std::string joined(const Words& words, std::string_view between) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : std::string(between)) + word;
  return "(" + text + ")";
}

std::string call(const std::string& function, Words arguments) {
  constexpr std::pair<std::string_view, std::string_view> kOperators[] = {
      {"and", " and "}, {"or", " or "}, {"ne", " != "}, {"lt", " < "},
      {"le", " <= "},   {"gt", " > "},  {"ge", " >= "}, {"print", " ~ "}};
  for (const auto& [name, symbol] : kOperators) {
    if (function == name && !arguments.empty()) return joined(arguments, symbol);
  }
  if (function == "currentDate") return R"(strftime_now("%Y-%m-%d"))";
  if (!arguments.empty()) {
    const std::string first = arguments.front();
    arguments.erase(arguments.begin());
    if (function == "not") return "(not " + first + ")";
    if (function == "len") return "(" + first + " | length)";
    if (function == "json") return "(" + first + " | tojson)";
    if (function == "index" && arguments.size() == 1) return first + "[" + arguments[0] + "]";
    if (function == "slice" && !arguments.empty()) {
      return fmt::format("{}[{}:{}]", first, arguments[0], arguments.size() > 1 ? arguments[1] : "");
    }
    if (function == "printf") return "(" + first + " | format" + joined(arguments, ", ") + ")";
    if (function == "eq" && !arguments.empty()) {
      check_action_size(first.size() * arguments.size());
      for (std::string& other : arguments) other.insert(0, first + " == ");
      return joined(arguments, " or ");
    }
  }
  return "raise_exception(" + string_literal("Ollama's template calls " + printable(function) + ", which Ridge lacks") +
         ")";
}

class Translator {
 public:
  explicit Translator(std::string_view source) : rest_(source) {
    while (!rest_.empty()) {
      std::string_view text = rest_.substr(0, rest_.find("{{"));
      rest_.remove_prefix(text.size());
      if (rest_.starts_with("{{-")) text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
      if (!text.empty()) body_ += "{{ " + string_literal(text) + " }}";
      if (rest_.empty()) break;
      read_action();
      if (!words_.empty()) statement();
      if (body_.size() > kMaxBodyBytes) throw InputError("it is longer than the limit of {} bytes", kMaxBodyBytes);
    }
    if (!open_.empty()) throw InputError("a block has no end");
  }

  std::string whole() const {
    const std::string start = R"({% set go = namespace(System="", Prompt="", Response="", Messages=messages) %})";
    if (reads_messages_) {
      return start + R"({% for m in messages if m.role == "system" %}{% set go.System = go.System ~ )" +
             R"(("\n\n" if go.System else "") ~ m.content %}{% endfor %})" + body_;
    }
    // The older kind writes one exchange, and the last one ends where the reply would stand.
    return start + R"({% for m in messages %}{% if m.role != "assistant" and (go.Response or go.Prompt and )" +
           R"(m.role == "system") %})" + body_ + (before_response_ ? "" : "{{ go.Response }}") +
           R"({% set go.System = "" %}{% set go.Prompt = "" %}{% set go.Response = "" %}{% endif %})" +
           R"({% if m.role == "system" %}{% set go.System = m.content %}{% elif m.role == "assistant" %})" +
           R"({% set go.Response = m.content %}{% else %}{% set go.Prompt = go.Prompt ~ ("\n\n" if go.Prompt else ""))" +
           R"( ~ m.content %}{% endif %}{% endfor %})" + before_response_.value_or(body_) + "{{ go.Response }}";
  }

 private:
  struct Block {
    std::string end;
    std::string outer_dot;
  };

  void skip_blanks() { rest_.remove_prefix(std::min(rest_.find_first_not_of(kBlanks), rest_.size())); }

  size_t word_size() const {
    if (rest_.starts_with("/*")) return std::min(rest_.find("*/"), rest_.size() - 2) + 2;
    if (rest_.starts_with(":=")) return 2;
    if (rest_[0] != '"' && rest_[0] != '`') return std::max<size_t>(rest_.find_first_of(" \t\r\n()|,:=}"), 1);
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != rest_[0]) end += rest_[0] == '"' && rest_[end] == '\\' ? 2 : 1;
    return end + 1;
  }

  void read_action() {
    words_.clear();
    next_ = 0;
    rest_.remove_prefix(rest_.starts_with("{{-") ? 3 : 2);
    for (skip_blanks(); !rest_.starts_with("}}") && !rest_.starts_with("-}}"); skip_blanks()) {
      if (rest_.empty()) throw InputError("an action has no end");
      const std::string_view word = rest_.substr(0, word_size());
      if (!word.starts_with("/*")) words_.emplace_back(word);
      rest_.remove_prefix(word.size());
    }
    const bool trims = rest_[0] == '-';
    rest_.remove_prefix(trims ? 3 : 2);
    if (trims) skip_blanks();
  }

  std::string_view peek(size_t ahead = 0) const {
    return next_ + ahead < words_.size() ? std::string_view(words_[next_ + ahead]) : "";
  }

  bool accept(std::string_view word) { return peek() == word && ++next_ != 0; }

  static std::string variable(std::string_view word) {
    if (word == "$") return "go";
    if (!word.starts_with('$') || !is_name(word.substr(1))) throw InputError("'{}' is no variable", printable(word));
    return fmt::format("go.v_{}", word.substr(1));
  }

  std::string with_fields(std::string value, std::string_view path) {
    while (path.size() > 1) {
      const std::string_view field = path.substr(1, path.find('.', 1) - 1);
      if (!is_name(field)) throw InputError("'{}' is no field", printable(field));
      reads_messages_ |= field == "Messages";
      value += fmt::format(".{}", field == "Role" ? "role" : field == "Content" ? "content" : field);
      path.remove_prefix(field.size() + 1);
    }
    return value;
  }

  std::string operand(int depth) {
    std::string word = words_[next_++];
    if (word == "(") {
      const std::string inner = pipeline(depth + 1);
      if (!accept(")")) throw InputError("a parenthesis is not closed");
      return "(" + inner + ")";
    }
    const size_t dot = std::min(word.find('.'), word.size());
    if (word[0] == '.') return with_fields(dot_, word);
    if (word[0] == '$') return with_fields(variable(word.substr(0, dot)), word.substr(dot));
    if (word[0] == '`') return string_literal(word.substr(1, word.size() - 2));
    if (word[0] == '"' || word == "true" || word == "false" || word.find_first_not_of("-0123456789") == word.npos) {
      return word;
    }
    return word == "nil" ? "none" : call(word, {});
  }

  std::string pipeline(int depth = 0) {
    if (depth > kMaxDepth) throw InputError("parentheses nest more than {} deep", kMaxDepth);
    std::optional<std::string> value;
    do {
      const std::string first(peek());
      const bool is_call = !first.empty() && std::isalpha(static_cast<unsigned char>(first[0])) != 0 &&
                           first != "true" && first != "false" && first != "nil";
      next_ += is_call ? 1 : 0;
      Words arguments;
      for (size_t bytes = 0; !peek().empty() && peek() != ")" && peek() != "|";) {
        check_action_size(bytes += arguments.emplace_back(operand(depth)).size());
      }
      if (value) arguments.push_back(*value);
      if (!is_call && arguments.size() != 1) throw InputError("an action has {} values", arguments.size());
      value = is_call ? call(first, arguments) : arguments[0];
      check_action_size(value->size());
    } while (accept("|"));
    return *value;
  }

  void open(std::string end, std::string dot) {
    if (open_.size() == kMaxDepth) throw InputError("blocks nest more than {} deep", kMaxDepth);
    open_.push_back({std::move(end), dot_});
    dot_ = std::move(dot);
  }

  void range() {
    Words names;
    while (peek(1) == "," || peek(1) == ":=") {
      names.push_back(variable(peek()));
      next_ += 2;
    }
    const std::string item = fmt::format("item{}", open_.size());
    body_ += fmt::format("{{% for {} in {} %}}", item, pipeline());
    if (names.size() > 1) body_ += fmt::format("{{% set {} = loop.index0 %}}", names.front());
    if (!names.empty()) body_ += fmt::format("{{% set {} = {} %}}", names.back(), item);
    open("{% endfor %}", item);
  }

  void end_branch() {
    if (open_.empty()) throw InputError("'{}' has no block", words_[0]);
    dot_ = open_.back().outer_dot;
    if (accept("else")) {
      body_ += accept("if") ? "{% elif " + pipeline() + " %}" : "{% else %}";
    } else {
      body_ += open_.back().end;
      open_.pop_back();
    }
  }

  void statement() {
    if (peek() == "else" || peek() == "end") return end_branch();
    if (accept("range")) return range();
    if (peek() == "continue" || peek() == "break") {
      body_ += "{% " + words_[0] + " %}";
    } else if (accept("if") || accept("with")) {
      const std::string value = pipeline();
      body_ += "{% if " + value + " %}";
      open("{% endif %}", words_[0] == "with" ? value : dot_);
    } else if (peek(1) == ":=" || peek(1) == "=") {
      next_ = 2;
      body_ += "{% set " + variable(words_[0]) + " = " + pipeline() + " %}";
    } else {
      const std::string value = pipeline();
      if (value == "go.Response" && !before_response_) {
        before_response_ = body_;
        for (auto block = open_.rbegin(); block != open_.rend(); ++block) *before_response_ += block->end;
      }
      body_ += "{{ " + value + " }}";
    }
  }

  std::string_view rest_;
  Words words_;  // of the current action
  size_t next_ = 0;
  std::string dot_ = "go";
  std::vector<Block> open_;
  std::string body_;
  std::optional<std::string> before_response_;
  bool reads_messages_ = false;
};

}  // namespace

std::string to_jinja(std::string_view source) { return Translator(source).whole(); }

}  // namespace ridge::format::ollama
