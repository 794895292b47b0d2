#include "text/chat/json_value.h"

#include <array>
#include <nlohmann/json.hpp>

#include "base/utf8.h"
#include "text/jinja/builtins.h"

namespace ridge::text {
namespace {

using jinja::Value;

constexpr size_t kMaxValues = 2 * jinja::kMaxItems;

// Receives nlohmann's SAX events, so that depth and size are refused as they arrive.
class ValueBuilder {
 public:
  ValueBuilder() : open_(1) {}

  Value result() const { return open_.front().front(); }

  bool null() { return add(Value::none()); }
  bool boolean(bool value) { return add(Value::boolean(value)); }
  bool number_integer(int64_t value) { return add(Value::integer(value)); }
  bool number_unsigned(uint64_t value) { return add(Value::integer(value)); }
  // An integer of more than 64 bits arrives here too.
  bool number_float(double value, const std::string& text) {
    return add(jinja::parse_integer(text, 10).value_or(Value::floating(value)));
  }
  bool string(const std::string& text) { return add(Value::string(jinja::Text(text, true))); }
  // The messages of a history share their keys, which then stay in the cache while it is copied.
  bool key(const std::string& text) {
    Value& recent = recent_keys_[std::hash<std::string>()(text) % recent_keys_.size()];
    if (recent.is_undefined() || recent.bytes() != text) recent = Value::string(jinja::Text(text, true));
    return add(recent);
  }
  static bool binary(const nlohmann::json::binary_t& /*bytes*/) { return false; }

  bool start_array(size_t /*count*/) {
    if (open_.size() > jinja::kMaxDataDepth) {
      throw jinja::LimitError("JSON is nested deeper than the limit of {}", jinja::kMaxDataDepth);
    }
    open_.emplace_back();
    return true;
  }
  bool start_object(size_t count) { return start_array(count); }
  bool end_array() { return add(Value::list(close())); }
  bool end_object() {
    const jinja::List parts = close();
    jinja::Dict entries;
    for (size_t i = 0; i < parts.size(); i += 2) entries.set(parts[i], parts[i + 1]);
    return add(Value::dict(std::move(entries)));
  }

  static bool parse_error(size_t /*position*/, const std::string& /*token*/, const std::exception& error) {
    const std::string_view message = error.what();
    throw InputError("not valid JSON: {}", utf8::sanitize(message.substr(message.find("] ") + 2, 200)));
  }

 private:
  bool add(Value value) {
    open_.back().push_back(std::move(value));
    jinja::check_item_count(open_.back().size());
    if (++values_ > kMaxValues)
      throw jinja::LimitError("JSON has more than the limit of {} keys and values", kMaxValues);
    return true;
  }

  jinja::List close() {
    jinja::List items = std::move(open_.back());
    open_.pop_back();
    return items;
  }

  std::vector<jinja::List> open_;  // an object is its keys and values in turn
  std::array<Value, 61> recent_keys_;
  size_t values_ = 0;
};

}  // namespace

Value parse_json_value(std::string_view json) {
  ValueBuilder builder;
  nlohmann::json::sax_parse(json, &builder);
  return builder.result();
}

Value parse_request(std::string_view body) {
  Value request;
  try {
    request = parse_json_value(body);
  } catch (const InputError& error) {
    throw InputError("the request: {}", error.what());
  }
  if (!request.is_dict()) throw InputError("the request must be an object, not {}", request.type_name());
  return request;
}

}  // namespace ridge::text
