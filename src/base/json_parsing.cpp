#include "base/json_parsing.h"

#include <nlohmann/json.hpp>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "base/utf8.h"

namespace ridge {
namespace {

using OrderedJson = nlohmann::ordered_json;

// Receives nlohmann's SAX events. An ordered object searches all its members for each new key, and copies them with all
// that they hold whenever it grows, so each is made only once its members are known.
class OrderedBuilder {
 public:
  explicit OrderedBuilder(std::string_view complaint) : complaint_(complaint), open_(1) {}

  OrderedJson take() { return std::move(open_.front().values.front()); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(const std::string& text) { return add(text); }
  static bool binary(const OrderedJson::binary_t& /*bytes*/) { return false; }

  bool key(const std::string& text) {
    open_.back().keys.push_back(text);
    return true;
  }
  bool start_array(size_t /*count*/) {
    open_.emplace_back();
    return true;
  }
  bool start_object(size_t count) { return start_array(count); }
  bool end_array() { return add(close().values); }

  // A key that comes again keeps its place and takes the later value.
  bool end_object() {
    Container members = close();
    OrderedJson result = OrderedJson::object();
    auto& object = result.get_ref<OrderedJson::object_t&>();
    object.reserve(members.keys.size());
    std::unordered_map<std::string_view, OrderedJson*> slots;
    for (size_t i = 0; i < members.keys.size(); ++i) {
      OrderedJson*& slot = slots[members.keys[i]];
      if (slot == nullptr) slot = &object.emplace_back(members.keys[i], nullptr).second;
      *slot = std::move(members.values[i]);
    }
    return add(std::move(result));
  }

  // Leaves out the library's own prefix, and the text that it quotes, which may be megabytes long.
  bool parse_error(size_t /*position*/, const std::string& /*token*/, const std::exception& error) const {
    constexpr size_t kLongest = 200;
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);
    throw InputError("{}: {}", complaint_,
                     utf8::sanitize(cause.substr(0, std::min(cause.find("; last read"), kLongest))));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    OrderedJson::array_t values;
  };

  bool add(OrderedJson value) {
    open_.back().values.push_back(std::move(value));
    return true;
  }

  Container close() {
    Container last = std::move(open_.back());
    open_.pop_back();
    return last;
  }

  std::string_view complaint_;
  std::vector<Container> open_;
};

}  // namespace

void check_json_bounds(std::string_view text, std::string_view subject, const JsonBounds& bounds) {
  std::vector<int64_t> keys;  // of each open object or array
  int64_t values = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    switch (text[at]) {
      case '"':
        for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
        break;
      case '{':
      case '[':
        if (std::ssize(keys) == bounds.depth) {
          throw InputError("{} nests deeper than the limit of {} levels", subject, bounds.depth);
        }
        keys.push_back(0);
        [[fallthrough]];
      case ',':
        if (++values > bounds.values)
          throw InputError("{} has more than the limit of {} values", subject, bounds.values);
        break;
      case '}':
      case ']':
        if (!keys.empty()) keys.pop_back();
        break;
      case ':':
        if (!keys.empty() && ++keys.back() > bounds.keys) {
          throw InputError("{} has an object with more than the limit of {} keys", subject, bounds.keys);
        }
        break;
      default:
        break;
    }
  }
}

OrderedJson parse_ordered_json(std::string_view text, std::string_view complaint) {
  OrderedBuilder builder(complaint);
  OrderedJson::sax_parse(text, &builder);
  return builder.take();
}

}  // namespace ridge
