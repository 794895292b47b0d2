// Most changes of a byte only break a text's syntax. So where an input has JSON members, numbers or lines, half of the
// mutations change one of those as a whole.

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace ridge::fuzz {
namespace {

// clang-format off
constexpr std::array kEdgeNumbers = {
    "0", "1", "2", "3", "-1", "31", "32", "33", "64", "255", "256", "4096", "65535", "65536", "2147483647",
    "2147483648", "-2147483648", "4294967295", "4294967296", "9223372036854775807", "-9223372036854775808",
    "18446744073709551615", "0.5", "1e-300", "1e30", "1e308", "-1e308"};
constexpr std::array kEdgeValues = {
    "null", "true", "false", "\"\"", "[]", "{}", "[[]]", "[null]", "[{}]", "[\"\"]", "[0]", "\"\\u0000\"", "\"..\"",
    "\"\\ud83d\"", "\"\\u00e9\\n\"", "0", "-1", "1.5"};
// clang-format on

// Where the JSON value that starts at `at` ends.
size_t value_end(std::string_view text, size_t at) {
  for (int depth = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    }
    if (depth == 0 && (c == ',' || c == '}' || c == ']')) break;
    depth += c == '{' || c == '[' ? 1 : c == '}' || c == ']' ? -1 : 0;
  }
  return std::min(at, text.size());
}

class TextMutator {
 public:
  TextMutator(std::string& text, unsigned seed) : text_(text), random_(seed) {}

  // False if the text is to be mutated as bytes.
  bool mutate() {
    const size_t choice = below(8);
    return choice < 2 ? change_member() : choice == 2 ? change_number() : choice == 3 && copy_line();
  }

 private:
  static constexpr size_t kNone = std::string::npos;

  struct Member {
    size_t key = 0;
    size_t value = 0;
    size_t end = 0;
  };

  size_t below(size_t count) { return random_() % count; }
  size_t anywhere() { return below(text_.size() + 1); }
  std::string part(size_t begin, size_t end) const { return text_.substr(begin, end - begin); }

  Member any_member() {
    size_t colon = text_.find("\":", anywhere());
    if (colon == kNone) colon = text_.find("\":");
    const size_t key = colon == kNone || colon == 0 ? kNone : text_.rfind('"', colon - 1);
    return key == kNone ? Member{} : Member{key, colon + 2, value_end(text_, colon + 2)};
  }

  bool change_member() {
    const Member member = any_member();
    const Member other = any_member();
    if (member.value == 0 || other.value == 0) return false;
    const auto set = [&](const std::string& value) { text_.replace(member.value, member.end - member.value, value); };
    switch (below(6)) {
      case 0:
        set(kEdgeValues[below(kEdgeValues.size())]);
        break;
      case 1:
        set(part(other.value, other.end));
        break;
      case 2:
        set("[" + part(member.value, member.end) + "," + part(other.value, other.end) + "]");
        break;
      case 3:
        text_.insert(member.end, "," + part(other.key, other.end));
        break;
      case 4:
        text_.replace(member.key, member.value - member.key, part(other.key, other.value));
        break;
      default:
        text_.erase(member.key, member.end + 1 - member.key);
    }
    return true;
  }

  bool change_number() {
    constexpr const char* kDigits = "0123456789";
    const size_t digit = text_.find_first_of(kDigits, anywhere());
    if (digit == kNone) return false;
    const size_t begin = text_.find_last_not_of(kDigits, digit) + 1;
    text_.replace(begin, text_.find_first_not_of(kDigits, digit) - begin, kEdgeNumbers[below(kEdgeNumbers.size())]);
    return true;
  }

  bool copy_line() {
    const size_t begin = text_.find('\n', anywhere());
    const size_t to = text_.find('\n', anywhere());
    if (begin == kNone || to == kNone) return false;
    text_.insert(to, part(begin, text_.find('\n', begin + 1)));
    return true;
  }

  std::string& text_;
  std::minstd_rand random_;
};

}  // namespace
}  // namespace ridge::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  std::string text(reinterpret_cast<const char*>(data), size);
  const bool is_text = text.find('\0') == std::string::npos;
  if (!is_text || !ridge::fuzz::TextMutator(text, seed).mutate() || text.empty() || text.size() > max_size) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
  std::ranges::copy(text, data);
  return text.size();
}
