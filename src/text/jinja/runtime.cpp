#include "text/jinja/runtime.h"

#include <algorithm>

namespace ridge::text::jinja {
namespace {

constexpr uint64_t kStepsPerCall = 2;
constexpr uint64_t kStepsPerObject = 16;
constexpr uint64_t kStepsPerKeyword = 32;  // that goes into a dict
// Builtins decode characters and allocate items, where operators only copy.
constexpr uint64_t kBuiltinByteCost = 4;

}  // namespace

Value Object::call(Call& /*call*/) { throw InputError("a {} cannot be called", type_name()); }

void Runtime::refuse_steps() { throw LimitError("rendering takes more than the limit of {} steps", kMaxSteps); }

void Runtime::track_new(const Value& value) {
  constexpr size_t kLeastBytes = 256;  // the steps bound what smaller values can take
  constexpr size_t kLeastSweptBytes = size_t{1} << 20;
  spend(kStepsPerAllocation);
  if (value.shallow_bytes() < kLeastBytes) return;
  tracked_bytes_ += tracked_.emplace_back(Tracked{value.contents(), value.shallow_bytes()}).bytes;
  if (tracked_bytes_ <= sweep_at_) return;
  std::erase_if(tracked_, [](const Tracked& each) { return each.contents.expired(); });
  tracked_bytes_ = 0;
  for (const Tracked& each : tracked_) tracked_bytes_ += each.bytes;
  if (tracked_bytes_ > kMaxLiveBytes) {
    throw LimitError("rendering holds more than the limit of {} MiB at once", kMaxLiveBytes >> 20);
  }
  sweep_at_ = tracked_bytes_ + std::max(tracked_bytes_ / 8, kLeastSweptBytes);
}

void Runtime::adopt(Object* object) {
  objects_.push_back(std::unique_ptr<Object>(object));
  spend(kStepsPerObject);
}

Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name) {
  const auto entry = std::ranges::find(table, name, &NamedBuiltin::name);
  return entry == table.end() ? nullptr : entry->function;
}

std::optional<Value> Call::take(size_t position, std::string_view keyword) {
  if (position < positional.size()) {
    ++positional_taken_;
    return positional[position];
  }
  const auto entry = std::ranges::find_if(keywords, [&](const Dict::Entry& e) { return e.first.bytes() == keyword; });
  if (entry == keywords.end()) return std::nullopt;
  Value value = std::move(entry->second);
  keywords.erase(entry);
  return value;
}

Value Call::required(size_t position, std::string_view keyword) {
  std::optional<Value> value = take(position, keyword);
  if (!value) throw InputError("{}() needs the argument '{}'", name, keyword);
  return *value;
}

Value Call::optional(size_t position, std::string_view keyword, const Value& fallback) {
  return take(position, keyword).value_or(fallback);
}

int64_t Call::index(size_t position, std::string_view keyword, int64_t fallback) {
  const Value value = optional(position, keyword);
  return value.is_none() ? fallback : value.as_index();
}

List Call::take_rest(size_t position) {
  if (position >= positional.size()) return {};
  positional_taken_ += positional.size() - position;
  return {positional.begin() + static_cast<ptrdiff_t>(position), positional.end()};
}

Dict Call::take_keywords() {
  constexpr size_t kCachedKeywords = 1000;  // a larger dict waits for memory
  runtime.spend(keywords.size() * kStepsPerKeyword * (keywords.size() > kCachedKeywords ? 3 : 1));
  Dict rest;
  for (auto& [keyword, value] : keywords) rest.set(keyword, std::move(value));
  keywords.clear();
  return rest;
}

void Call::check_all_taken() const {
  if (positional_taken_ < positional.size()) throw InputError("{}() was given too many arguments", name);
  if (!keywords.empty()) throw InputError("{}() does not expect the argument '{}'", name, keywords[0].first.bytes());
}

Value Call::invoke(Builtin function) {
  Value result = function(*this);
  check_all_taken();
  // A function that walks a list or dict charges for that itself: most, such as length and get, do not.
  // The items of a range need no allocation of their own.
  size_t bytes = result.shallow_bytes() / (result.type() == Value::Type::kRange ? kBuiltinByteCost : 1);
  bytes += self.is_string() ? self.shallow_bytes() : 0;
  for (const Value& argument : positional) bytes += argument.is_string() ? argument.shallow_bytes() : 0;
  runtime.spend(kStepsPerCall + (positional.empty() ? 0 : kStepsPerAllocation));
  runtime.spend_bytes(kBuiltinByteCost * bytes);
  runtime.track(result);
  return result;
}

Value Generator::of(Runtime& runtime, List items) {
  runtime.spend_bytes(items.size() * sizeof(Value));
  Value list = Value::list(std::move(items));
  runtime.track(list);
  return Value::object(runtime.make<Generator>(std::move(list)));
}

List Generator::take(size_t count) {
  const auto begin = items_.items().begin() + static_cast<ptrdiff_t>(next_);
  count = std::min(count, items_.items().size() - next_);
  next_ += count;
  List taken(begin, begin + static_cast<ptrdiff_t>(count));
  if (count != 0 && next_ == items_.items().size()) {  // the object outlives its use
    items_ = Value::list({});
    next_ = 0;
  }
  return taken;
}

std::optional<Value> Namespace::attribute(std::string_view name) {
  const Value* member = members.find(name);
  return member == nullptr ? std::nullopt : std::optional(*member);
}

Value Function::call(Call& call) {
  call.self = self_;
  return call.invoke(function_);
}

}  // namespace ridge::text::jinja
