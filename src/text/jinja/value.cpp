#include "text/jinja/value.h"

#include <algorithm>
#include <array>
#include <bit>

#include "text/jinja/limits.h"
#include "text/jinja/runtime.h"

namespace ridge::text::jinja {

// Through a copy, because `other` may be a part of this value.
Value& Value::operator=(const Value& other) {
  if (this != &other) *this = Value(other);
  return *this;
}

Value Value::undefined(std::string_view reason) { return string(Text(reason), Type::kUndefined); }

Value Value::missing(const Value& owner, const Value& key) {
  Value result;
  result.owner_ = owner.type_;
  result.object_ = owner.as_object();
  result.contents_ = key.contents_;
  return result;
}

Value Value::floating(double value) {
  Value result;
  result.type_ = Type::kFloat;
  result.float_ = value;
  return result;
}

Value Value::string(std::string_view bytes) { return string(Text(bytes)); }

Value Value::string(Text text, Type type) {
  Value result;
  result.type_ = type;
  std::array<uint8_t, sizeof result.head_> head{};
  std::copy_n(text.bytes().begin(), std::min(text.size(), kHeadBytes), head.begin());
  head.back() = static_cast<uint8_t>(std::min<size_t>(text.size(), UINT8_MAX));
  result.head_ = std::bit_cast<decltype(head_)>(head);
  result.held_bytes_ = text.size() + text.literal_ranges().size() * sizeof(Text::Range);
  result.contents_ = std::make_shared<Text>(std::move(text));
  return result;
}

Value Value::list(List items, Type type) {
  check_item_count(items.size());
  Value result;
  result.type_ = type;
  for (const Value& item : items) result.hold(item);
  result.contents_ = std::make_shared<List>(std::move(items));
  return result;
}

Value Value::dict(Dict entries) {
  Value result;
  result.type_ = Type::kDict;
  for (const auto& [key, value] : entries) {
    result.hold(key);
    result.hold(value);
  }
  result.contents_ = std::make_shared<Dict>(std::move(entries));
  return result;
}

Value Value::object(Object& object) {
  Value result;
  result.type_ = Type::kObject;
  result.object_ = &object;
  return result;
}

// Bounding depth and size here bounds every recursion over a value, its destruction included.
void Value::hold(const Value& part) {
  depth_ = std::max(depth_, part.depth_ + 1);
  held_bytes_ += part.deep_bytes();
  if (depth_ > kMaxDataDepth) throw LimitError("data is nested deeper than the limit of {}", kMaxDataDepth);
  if (held_bytes_ > kMaxDataBytes) {
    throw LimitError("a list or dict is larger than the limit of {} MiB", kMaxDataBytes >> 20);
  }
}

std::string_view Value::type_name() const {
  static constexpr std::array<std::string_view, 12> kNames = {
      "undefined", "none", "bool", "int", "float", "str", "str", "list", "tuple", "range", "dict view", "dict"};
  return type_ == Type::kObject ? object_->type_name() : kNames.at(static_cast<size_t>(type_));
}

bool Value::is_filled() const {
  if (type_ == Type::kFloat) return float_ != 0;
  if (is_string()) return !text().empty();
  if (has_items()) return !items().empty();
  if (is_dict()) return entries().size() != 0;
  return type_ == Type::kObject;
}

void Value::raise_reason() const {
  if (!contents_) throw InputError("a value is undefined");
  const std::string& words = static_cast<const Text*>(contents_.get())->bytes();
  if (owner_ == Type::kUndefined) throw InputError("{}", words);
  const Value owner = owner_ == Type::kObject ? object(*object_) : Value(owner_, 0);
  throw InputError("this {} has no '{}'", owner.type_name(), words);
}

void Value::refuse(std::string_view wanted) const {
  throw InputError("expected {}, not {}", wanted, defined().type_name());
}

int64_t Value::as_index() const {
  constexpr Integer kBound = Integer{1} << 60;
  return static_cast<int64_t>(std::clamp(as_integer(), -kBound, kBound));
}

double Value::as_float() const {
  if (!is_number()) refuse("a number");
  return type_ == Type::kFloat ? float_ : static_cast<double>(integer_);
}

size_t Value::shallow_bytes() const {
  if (has_items()) return items().size() * sizeof(Value);
  return is_dict() ? entries().size() * sizeof(Dict::Entry) : held_bytes_;
}

bool equal(const Value& a, const Value& b) {
  if (a.is_integral() && b.is_integral()) return a.as_integer() == b.as_integer();
  if (a.is_number() && b.is_number()) return a.as_float() == b.as_float();
  if (a.is_string() && b.is_string()) return a.is_same_string(b);
  if (a.type() != b.type()) return false;
  if (a.has_items()) return std::ranges::equal(a.items(), b.items(), equal);
  if (!a.is_dict()) return a.as_object() == b.as_object();
  return a.entries().size() == b.entries().size() && std::ranges::all_of(a.entries(), [&](const Dict::Entry& entry) {
           const Value* other = b.entries().find(entry.first);
           return other != nullptr && equal(entry.second, *other);
         });
}

namespace {

constexpr size_t kScannedEntries = 12;

size_t hash_key(const Value& key) {
  if (key.is_string()) return std::hash<std::string_view>()(key.bytes());
  if (key.is_number()) return std::hash<double>()(key.as_float());
  if (key.type() == Value::Type::kList || key.is_dict()) throw InputError("a {} cannot be a key", key.type_name());
  if (!key.has_items()) return std::hash<Object*>()(key.as_object());
  size_t hash = 0;
  for (const Value& item : key.items()) hash = hash * 31 + hash_key(item);
  return hash;
}

// Most names differ in their size or their first byte, which spares the call of memcmp.
bool same_name(std::string_view a, std::string_view b) {
  return a.size() == b.size() && (a.empty() || (a[0] == b[0] && a == b));
}

}  // namespace

template <class Matches>
size_t Dict::position(size_t hash, Matches matches) const {
  if (positions_.empty()) return std::ranges::find_if(entries_, matches, &Entry::first) - entries_.begin();
  int tried = 0;
  for (auto [it, end] = positions_.equal_range(hash); it != end; ++it) {
    if (++tried > kMaxKeysWithOneHash) {
      throw LimitError("a dict has more than the limit of {} keys with one hash", kMaxKeysWithOneHash);
    }
    if (matches(entries_[it->second].first)) return it->second;
  }
  return size();
}

void Dict::set(const Value& key, Value value) {
  if (const Value* known = find(key)) {
    *const_cast<Value*>(known) = std::move(value);
    return;
  }
  entries_.emplace_back(key, std::move(value));
  if (size() <= kScannedEntries) return;
  for (size_t i = positions_.size(); i < size(); ++i) positions_.emplace(hash_key(entries_[i].first), i);
}

const Value* Dict::find(const Value& key) const {
  const auto same_string = [&](const Value& other) { return key.is_same_string(other); };
  // For any other key even a scan takes the hash, since that is what refuses a list.
  const size_t index = key.is_string() ? position(positions_.empty() ? 0 : hash_key(key), same_string)
                                       : position(hash_key(key), [&](const Value& other) { return equal(key, other); });
  return index < size() ? &entries_[index].second : nullptr;
}

const Value* Dict::find(std::string_view key) const {
  const auto matches = [&](const Value& other) { return other.is_string() && same_name(other.bytes(), key); };
  const size_t index = position(positions_.empty() ? 0 : std::hash<std::string_view>()(key), matches);
  return index < size() ? &entries_[index].second : nullptr;
}

}  // namespace ridge::text::jinja
