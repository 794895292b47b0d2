#pragma once

#include <ctime>
#include <memory>
#include <optional>
#include <span>

#include "text/jinja/limits.h"
#include "text/jinja/value.h"

namespace ridge::text::jinja {

class Call;

inline constexpr uint64_t kStepsPerAllocation = 6;

// A value with identity or state: a namespace, loop, macro, function or generator.
class Object {
 public:
  virtual ~Object() = default;
  virtual std::string_view type_name() const = 0;
  virtual std::optional<Value> attribute(std::string_view /*name*/) { return std::nullopt; }
  virtual bool callable() const { return false; }
  virtual Value call(Call& call);
};

// What one rendering may spend, and the objects that it has made. They all live until it ends, so that they can refer
// to each other in cycles and chains without leaking or being destroyed recursively.
class Runtime {
 public:
  // `steps` counts on from its value.
  Runtime(std::time_t now, uint64_t& steps) : now_(now), steps_(steps) {}

  std::time_t now() const { return now_; }

  void spend(uint64_t steps) {
    steps_ += steps;
    if (steps_ > kMaxSteps) refuse_steps();
  }
  void spend_bytes(uint64_t bytes) { spend(bytes / kBytesPerStep); }
  // For text that is rewritten one character at a time, or printed from data.
  void spend_characters(uint64_t bytes) { spend(kStepsPerAllocation + bytes); }
  // Charges for making a value that is new, and counts it against kMaxLiveBytes for as long as it lives.
  void track(const Value& value) {
    if (value.is_only_copy()) track_new(value);
  }

  template <class T, class... Args>
  T& make(Args&&... args) {
    T* object = new T(std::forward<Args>(args)...);
    adopt(object);
    return *object;
  }

 private:
  struct Tracked {
    std::weak_ptr<const void> contents;
    size_t bytes = 0;
  };

  [[noreturn]] static void refuse_steps();
  void track_new(const Value& value);
  void adopt(Object* object);

  std::time_t now_;
  uint64_t& steps_;
  std::vector<Tracked> tracked_;
  size_t tracked_bytes_ = 0;
  size_t sweep_at_ = 0;  // the bytes at which the dead are next taken out
  std::vector<std::unique_ptr<Object>> objects_;
};

using Builtin = Value (*)(Call& call);

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};

// Null if the table has no such name.
Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name);

// The arguments of one call. The callee takes each once; any that it leaves is an error.
class Call {
 public:
  static constexpr size_t kKeywordOnly = SIZE_MAX;  // as a position

  Call(Runtime& runtime, std::string_view name, Value self) : runtime(runtime), name(name), self(std::move(self)) {}

  // The argument at `position`, or else the one named `keyword`.
  std::optional<Value> take(size_t position, std::string_view keyword);
  Value required(size_t position, std::string_view keyword);
  Value optional(size_t position, std::string_view keyword, const Value& fallback = Value::none());
  bool flag(size_t position, std::string_view keyword) { return optional(position, keyword).truthy(); }
  int64_t index(size_t position, std::string_view keyword, int64_t fallback);
  // All positional arguments from `position` on, and all keywords not yet taken.
  List take_rest(size_t position);
  Dict take_keywords();

  // Runs the function, charges for the bytes that it read and built, and checks that it took every argument.
  Value invoke(Builtin function);
  void check_all_taken() const;

  Runtime& runtime;
  std::string_view name;
  Value self;  // what a filter, test or method applies to
  List positional;
  std::vector<Dict::Entry> keywords;

 private:
  size_t positional_taken_ = 0;
};

// `kFunction`, charged for a result that it builds one character at a time.
template <Builtin kFunction>
Value by_character(Call& call) {
  Value result = kFunction(call);
  call.runtime.spend_characters(result.shallow_bytes());
  return result;
}

// The result of filters such as map and select. As in Python, it is always true, has no length, and is used up.
class Generator : public Object {
 public:
  static Value of(Runtime& runtime, List items);
  explicit Generator(Value items) : items_(std::move(items)) {}

  std::string_view type_name() const override { return "generator"; }
  List take(size_t count = kMaxItems);

 private:
  Value items_;
  size_t next_ = 0;
};

// What namespace() makes: the only thing that a template can change in place.
class Namespace : public Object {
 public:
  explicit Namespace(Dict members) : members(std::move(members)) {}

  std::string_view type_name() const override { return "namespace"; }
  std::optional<Value> attribute(std::string_view name) override;

  Dict members;
};

// A global function, or a method with the value that it belongs to.
class Function : public Object {
 public:
  explicit Function(Builtin function, Value self = {}) : function_(function), self_(std::move(self)) {}

  std::string_view type_name() const override { return "function"; }
  bool callable() const override { return true; }
  Value call(Call& call) override;

 private:
  Builtin function_;
  Value self_;
};

}  // namespace ridge::text::jinja
