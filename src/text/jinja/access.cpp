#include "text/jinja/access.h"

#include <algorithm>

#include "text/jinja/builtins.h"
#include "text/jinja/prefetch.h"
#include "text/jinja/printing.h"
#include "text/jinja/unicode.h"

namespace ridge::text::jinja {
namespace {

using Type = Value::Type;

constexpr uint64_t kStepsPerCharacter = kStepsPerAllocation;
constexpr uint64_t kIndexingByteCost = 8;  // the string is decoded two or three times

bool is_subscriptable(const Value& value) {
  return value.is_string() || (value.has_items() && value.type() != Type::kView);
}

Value missing(Runtime& runtime, const Value& value, const Value& key) {
  constexpr size_t kShownBytes = 80;
  const bool is_short_name = key.is_string() && key.bytes().size() <= kShownBytes;
  runtime.spend(is_short_name ? 1 : 2 * kStepsPerAllocation);
  if (is_short_name) return Value::missing(value, key);
  const std::string shown = key.is_string()   ? key.bytes().substr(0, kShownBytes)
                            : key.is_number() ? to_text(key).bytes()
                                              : std::string(key.type_name());
  return Value::missing(value, Value::string(shown));
}

std::optional<Value> find_attribute(Runtime& runtime, const Value& value, std::string_view name) {
  if (Object* object = value.as_object()) return object->attribute(name);
  if (const Builtin method = find_method(value, name)) return Value::object(runtime.make<Function>(method, value));
  return std::nullopt;
}

std::optional<Value> find_item(Runtime& runtime, const Value& value, const Value& key) {
  if (value.is_dict()) {
    runtime.spend_bytes(key.deep_bytes());
    const Value* item = key.type() == Type::kList || key.is_dict() ? nullptr : value.entries().find(key);
    return item == nullptr ? std::nullopt : std::optional(*item);
  }
  if (!is_subscriptable(value) || !key.is_integral()) return std::nullopt;
  if (value.is_string()) runtime.spend_bytes(kIndexingByteCost * value.shallow_bytes());
  const auto size = static_cast<int64_t>(length(value));
  const int64_t index = key.as_index() + (key.as_index() < 0 ? size : 0);
  if (index < 0 || index >= size) return std::nullopt;
  if (!value.is_string()) return value.items()[index];
  const size_t begin = character_offset(value.bytes(), index);
  size_t end = begin;
  next_character(value.bytes(), end);
  return Value::string(value.text().slice(begin, end));
}

List characters(const Text& text) {
  check_item_count(count_characters(text.bytes()));
  List items;
  for (size_t end = 0; end < text.size();) {
    const size_t begin = end;
    next_character(text.bytes(), end);
    items.push_back(Value::string(text.slice(begin, end)));
  }
  return items;
}

}  // namespace

Value get_attribute(Runtime& runtime, const Value& value, const Value& name) {
  std::optional<Value> found = find_attribute(runtime, value.defined(), name.bytes());
  if (!found) found = find_item(runtime, value, name);
  return found ? std::move(*found) : missing(runtime, value, name);
}

Value get_item(Runtime& runtime, const Value& value, const Value& key) {
  std::optional<Value> found = find_item(runtime, value.defined(), key);
  if (!found && key.is_string()) found = find_attribute(runtime, value, key.bytes());
  return found ? std::move(*found) : missing(runtime, value, key);
}

Value get_slice(Runtime& runtime, const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!is_subscriptable(value.defined())) throw InputError("a {} cannot be sliced", value.type_name());
  const int64_t stride = step.is_none() ? 1 : step.as_index();
  if (stride == 0) throw InputError("a slice's step cannot be zero");
  const auto size = static_cast<int64_t>(length(value));
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + size;
  const auto bound = [&](const Value& given, int64_t fallback) {
    if (given.is_none()) return fallback;
    return std::clamp(given.as_index() + (given.as_index() < 0 ? size : 0), lowest, highest);
  };
  const int64_t first = bound(start, stride > 0 ? lowest : highest);
  const int64_t last = bound(stop, stride > 0 ? highest : lowest);

  if (value.is_string() && stride == 1) {
    runtime.spend_bytes(kIndexingByteCost * value.shallow_bytes());
    const size_t begin = character_offset(value.bytes(), first);
    return Value::string(value.text().slice(begin, std::max(begin, character_offset(value.bytes(), last))));
  }
  const Value all = value.is_string() ? iterate(runtime, value) : value;
  List items;
  items.reserve(std::max<int64_t>((last - first) / stride + 1, 0));
  for (int64_t i = first; stride > 0 ? i < last : i > last; i += stride) {
    prefetch_dict(all.items(), i);
    items.push_back(all.items()[i]);
  }
  runtime.spend_bytes(items.size() * sizeof(Value));
  if (!value.is_string()) return Value::list(std::move(items), value.type());
  Text joined;
  for (const Value& character : items) joined.append(character.text());
  return Value::string(std::move(joined));
}

bool is_iterable(const Value& value) {
  return value.is_undefined() || value.is_string() || value.has_items() || value.is_dict() ||
         dynamic_cast<Generator*>(value.as_object()) != nullptr;
}

Value iterate(Runtime& runtime, const Value& value) {
  if (!is_iterable(value)) throw InputError("cannot loop over {}", value.type_name());
  List items;
  if (value.is_string()) {
    items = characters(value.text());
    runtime.spend(items.size() * kStepsPerCharacter);
  } else if (value.is_dict()) {
    for (const auto& [key, item] : value.entries()) items.push_back(key);
  } else if (auto* generator = dynamic_cast<Generator*>(value.as_object())) {
    items = generator->take();
  }
  Value result = value.has_items() ? value : Value::list(std::move(items));
  runtime.spend(result.items().size());
  return result;
}

size_t length(const Value& value) {
  if (value.is_string()) return count_characters(value.bytes());
  if (value.has_items()) return value.items().size();
  if (value.is_dict()) return value.entries().size();
  if (value.is_undefined()) return 0;
  throw InputError("{} has no length", value.type_name());
}

List entry_pairs(const Dict& dict) {
  List pairs;
  for (const auto& [key, value] : dict) pairs.push_back(Value::tuple({key, value}));
  return pairs;
}

}  // namespace ridge::text::jinja
