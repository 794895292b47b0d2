#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "text/jinja/text.h"

namespace ridge::text::jinja {

class Dict;
class Object;
class Value;

// Wide enough for any integer in a JSON request. Arithmetic that overflows it is an error.
using Integer = __int128;
using List = std::vector<Value>;

// An immutable Python value. Copies share their contents. Accessors throw InputError on the wrong type.
class Value {
 public:
  enum class Type : uint8_t {
    kUndefined,
    kNone,
    kBool,
    kInteger,
    kFloat,
    kString,
    kMarkup,  // a string after `safe` or `escape`, which escapes what is added to it
    kList,
    kTuple,
    kRange,
    kView,  // what a dict's keys(), values() and items() give
    kDict,
    kObject,
  };

  Value() = default;  // undefined
  Value(const Value& other) = default;
  Value(Value&& other) noexcept = default;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept = default;
  ~Value() = default;

  // `reason` is the error that using the value raises.
  static Value undefined(std::string_view reason);
  // The undefined value of a member that `owner` lacks, by a short string. Its error is worded only if it is raised.
  static Value missing(const Value& owner, const Value& key);
  static Value none() { return {Type::kNone, 0}; }
  static Value boolean(bool value) { return {Type::kBool, value ? 1 : 0}; }
  static Value integer(Integer value) { return {Type::kInteger, value}; }
  static Value floating(double value);
  static Value string(std::string_view bytes);
  static Value string(Text text, Type type = Type::kString);
  // These two throw LimitError if the result is too deep or too large.
  static Value list(List items, Type type = Type::kList);
  static Value dict(Dict entries);
  static Value tuple(List items) { return list(std::move(items), Type::kTuple); }
  // The Runtime owns the object.
  static Value object(Object& object);

  Type type() const { return type_; }
  std::string_view type_name() const;
  bool is_undefined() const { return type_ == Type::kUndefined; }
  bool is_none() const { return type_ == Type::kNone; }
  bool is_integral() const { return type_ == Type::kBool || type_ == Type::kInteger; }
  bool is_number() const { return is_integral() || type_ == Type::kFloat; }
  bool is_string() const { return type_ == Type::kString || type_ == Type::kMarkup; }
  bool has_items() const { return type_ >= Type::kList && type_ <= Type::kView; }
  bool is_dict() const { return type_ == Type::kDict; }

  bool truthy() const { return is_integral() ? integer_ != 0 : is_filled(); }
  Integer as_integer() const {
    if (!is_integral()) refuse("an integer");
    return integer_;
  }
  // The integer, clamped so that sums of a few indices cannot overflow.
  int64_t as_index() const;
  double as_float() const;
  const Text& text() const { return contents_as<Text>(is_string(), "a string"); }
  const std::string& bytes() const { return text().bytes(); }
  const List& items() const { return contents_as<List>(has_items(), "a list"); }
  const Dict& entries() const { return contents_as<Dict>(is_dict(), "a dict"); }
  // Whether both are strings, and the same. Short ones are compared without a look at their contents.
  bool is_same_string(const Value& other) const {
    return is_string() && other.is_string() && head_ == other.head_ &&
           (head_ >> (8 * kHeadBytes) <= kHeadBytes || bytes() == other.bytes());
  }
  // Null unless the value is an object.
  Object* as_object() const { return type_ == Type::kObject ? object_ : nullptr; }

  // Throws the reason if the value is undefined.
  const Value& defined() const {
    if (is_undefined()) raise_reason();
    return *this;
  }

  // Bytes in the value itself, and with all that it holds, where a part that is shared counts each time.
  size_t shallow_bytes() const;
  size_t deep_bytes() const { return sizeof(Value) + held_bytes_; }
  // Expires with the last copy of a string, list or dict.
  std::weak_ptr<const void> contents() const { return contents_; }
  bool is_only_copy() const { return contents_.use_count() == 1; }

 private:
  static constexpr size_t kHeadBytes = 15;

  Value(Type type, Integer integer) : integer_(integer), type_(type) {}

  template <class T>
  const T& contents_as(bool fits, std::string_view wanted) const {
    if (!fits) refuse(wanted);
    return *static_cast<const T*>(contents_.get());
  }

  bool is_filled() const;
  [[noreturn]] void raise_reason() const;
  void hold(const Value& part);
  [[noreturn]] void refuse(std::string_view wanted) const;

  union {
    Integer integer_ = 0;
    unsigned __int128 head_;  // of a string: its first kHeadBytes, and above them its size, up to 255
    double float_;
    Object* object_;
  };
  std::shared_ptr<const void> contents_;  // a Text, List or Dict
  size_t held_bytes_ = 0;
  int depth_ = 0;
  Type type_ = Type::kUndefined;
  Type owner_ = Type::kUndefined;  // of a missing member, whose key is the Text; `object_` is the owner if that is one
};

// Keeps its entries in the order of insertion. A list or dict as a key is an InputError.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  void set(const Value& key, Value value);
  void set(std::string_view key, Value value) { set(Value::string(key), std::move(value)); }
  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  template <class Matches>
  size_t position(size_t hash, Matches matches) const;

  std::vector<Entry> entries_;
  std::unordered_multimap<size_t, size_t> positions_;  // by hash; empty while a scan is faster
};

// Python's ==.
bool equal(const Value& a, const Value& b);

}  // namespace ridge::text::jinja
