#include <array>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/printing.h"

namespace ridge::text::jinja {
namespace {

Value range(Call& call) {
  int64_t start = 0;
  int64_t stop = call.required(0, "stop").as_index();
  if (const auto second = call.take(1, "")) start = std::exchange(stop, second->as_index());
  const int64_t step = call.index(2, "", 1);
  if (step == 0) throw InputError("range() cannot have a step of zero");
  List items;
  items.reserve(std::clamp<int64_t>((stop - start) / step + 1, 0, kMaxRange));
  for (int64_t i = start; step > 0 ? i < stop : i > stop; i += step) {
    if (items.size() == kMaxRange) throw LimitError("range() is longer than the limit of {}", kMaxRange);
    items.push_back(Value::integer(i));
  }
  return Value::list(std::move(items), Value::Type::kRange);
}

// The arguments of Python's dict(): a dict or a list of pairs, then keywords.
Dict collect_entries(Call& call) {
  Dict entries;
  const Value source = call.optional(0, "", Value::list({})).defined();
  call.runtime.spend_bytes(source.deep_bytes());
  const Value pairs = source.is_dict() ? Value::list(entry_pairs(source.entries())) : iterate(call.runtime, source);
  for (const Value& item : pairs.items()) {
    const Value pair = iterate(call.runtime, item);
    if (pair.items().size() != 2) throw InputError("{}() needs pairs", call.name);
    entries.set(pair.items()[0], pair.items()[1]);
  }
  for (const auto& [key, value] : call.take_keywords()) entries.set(key, value);
  return entries;
}

Value raise_exception(Call& call) {
  constexpr size_t kShownBytes = 2000;
  throw InputError("the template refuses: {}", to_text(call.required(0, "message")).bytes().substr(0, kShownBytes));
}

Value strftime_now(Call& call) {
  constexpr uint64_t kStepsToReadTheZone = 128;
  const Value pattern = call.required(0, "format");
  call.runtime.spend(kStepsToReadTheZone + pattern.bytes().size());
  const std::time_t now = call.runtime.now();
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 1024> buffer{};
  const size_t size = std::strftime(buffer.data(), buffer.size(), pattern.bytes().c_str(), &local);
  return Value::string(Text({buffer.data(), size}, !pattern.text().literal_ranges().empty()));
}

class Joiner : public Object {
 public:
  explicit Joiner(Value separator) : separator_(std::move(separator)) {}

  std::string_view type_name() const override { return "joiner"; }
  bool callable() const override { return true; }
  Value call(Call& /*call*/) override { return std::exchange(used_, true) ? separator_ : Value::string(""); }

 private:
  Value separator_;
  bool used_ = false;
};

class Cycler : public Object {
 public:
  Cycler(Runtime& runtime, List items) : runtime_(runtime), items_(std::move(items)) {
    if (items_.empty()) throw InputError("cycler() needs at least one item");
  }

  std::string_view type_name() const override { return "cycler"; }
  std::optional<Value> attribute(std::string_view name) override {
    if (name == "current") return items_[position_];
    if (name != "next" && name != "reset") return std::nullopt;
    return Value::object(runtime_.make<Function>(name == "next" ? next : reset, Value::object(*this)));
  }

 private:
  static Value next(Call& call) {
    auto& self = static_cast<Cycler&>(*call.self.as_object());
    return self.items_[std::exchange(self.position_, (self.position_ + 1) % self.items_.size())];
  }
  static Value reset(Call& call) {
    static_cast<Cycler&>(*call.self.as_object()).position_ = 0;
    return Value::none();
  }

  Runtime& runtime_;
  List items_;
  size_t position_ = 0;
};

constexpr NamedBuiltin kGlobals[] = {
    {"namespace", [](Call& call) { return Value::object(call.runtime.make<Namespace>(collect_entries(call))); }},
    {"dict", [](Call& call) { return Value::dict(collect_entries(call)); }},
    {"range", range},
    {"raise_exception", raise_exception},
    {"strftime_now", strftime_now},
    {"cycler", [](Call& call) { return Value::object(call.runtime.make<Cycler>(call.runtime, call.take_rest(0))); }},
    {"joiner",
     [](Call& call) { return Value::object(call.runtime.make<Joiner>(call.optional(0, "sep", Value::string(", ")))); }},
};

}  // namespace

Builtin find_global(std::string_view name) { return find_builtin(kGlobals, name); }

}  // namespace ridge::text::jinja
