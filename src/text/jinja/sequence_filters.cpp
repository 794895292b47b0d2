#include <algorithm>
#include <numeric>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace ridge::text::jinja {
namespace {

List input_items(Call& call) { return iterate(call.runtime, call.self).items(); }

std::vector<std::string_view> split_on(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t begin = 0; begin <= text.size(); begin += parts.back().size() + 1) {
    parts.push_back(text.substr(begin, text.find(separator, begin) - begin));
    check_item_count(parts.size());
  }
  return parts;
}

// Follows a path such as "function.name" or "0". With none for a path, it gives the item itself.
Value pick(Runtime& runtime, Value item, const Value& path, const Value& fallback = Value::none()) {
  if (!path.is_string()) return path.is_none() ? item : get_item(runtime, item, path);
  runtime.spend_bytes(path.deep_bytes());
  for (const std::string_view part : split_on(path.bytes(), '.')) {
    runtime.spend(2 * kStepsPerAllocation);
    const bool numeric = part.find_first_not_of("0123456789") == std::string_view::npos;
    item = get_item(runtime, item, (numeric ? parse_integer(part, 10) : std::nullopt).value_or(Value::string(part)));
    if (item.is_undefined() && !fallback.is_none()) item = fallback;
  }
  return item;
}

// What each item is compared by.
List keys_of(Runtime& runtime, const List& items, const Value& path, bool case_sensitive,
             const Value& fallback = Value::none()) {
  List keys;
  for (const Value& item : items) {
    const Value key = pick(runtime, item, path, fallback);
    runtime.spend_bytes(key.deep_bytes());
    const bool lowered = key.is_string() && !case_sensitive;
    runtime.spend_characters(lowered ? key.shallow_bytes() : 0);
    keys.push_back(lowered ? Value::string(to_lower(key.text())) : key);
  }
  return keys;
}

List sorted_by(Runtime& runtime, const List& items, const List& keys, bool reverse) {
  std::vector<size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    return apply(runtime, reverse ? Operator::kGreater : Operator::kLess, keys[a], keys[b]).truthy();
  });
  List sorted;
  for (const size_t index : order) sorted.push_back(items[index]);
  return sorted;
}

Value sort(Call& call) {
  const bool reverse = call.flag(0, "reverse");
  const bool case_sensitive = call.flag(1, "case_sensitive");
  const Value attribute = call.optional(2, "attribute");
  List paths;
  if (attribute.is_string()) {
    for (const std::string_view path : split_on(attribute.bytes(), ',')) paths.push_back(Value::string(path));
  } else {
    paths.push_back(attribute);
  }
  const List items = input_items(call);
  List keys;
  for (const Value& item : items) {
    List parts;
    for (const Value& path : paths) parts.push_back(keys_of(call.runtime, {item}, path, case_sensitive)[0]);
    keys.push_back(Value::list(std::move(parts)));
  }
  return Value::list(sorted_by(call.runtime, items, keys, reverse));
}

Value dictsort(Call& call) {
  const bool case_sensitive = call.flag(0, "case_sensitive");
  const std::string by = call.optional(1, "by", Value::string("key")).bytes();
  if (by != "key" && by != "value") throw InputError("dictsort() sorts by 'key' or 'value', not '{}'", by);
  const List pairs = entry_pairs(call.self.entries());
  const List keys = keys_of(call.runtime, pairs, Value::integer(by == "key" ? 0 : 1), case_sensitive);
  return Value::list(sorted_by(call.runtime, pairs, keys, call.flag(2, "reverse")));
}

Value groupby(Call& call) {
  const Value path = call.required(0, "attribute");
  const Value fallback = call.optional(1, "default");
  const bool case_sensitive = call.flag(2, "case_sensitive");
  List items = input_items(call);
  items = sorted_by(call.runtime, items, keys_of(call.runtime, items, path, case_sensitive, fallback), false);
  const List keys = keys_of(call.runtime, items, path, case_sensitive, fallback);
  List groups;
  List members;
  for (size_t i = 0; i < items.size(); ++i) {
    members.push_back(items[i]);
    if (i + 1 < items.size() && equal(keys[i], keys[i + 1])) continue;
    const Value grouper = pick(call.runtime, members[0], path, fallback);
    groups.push_back(Value::tuple({grouper, Value::list(std::exchange(members, {}))}));
  }
  return Value::list(std::move(groups));
}

List comparison_keys(Call& call, const List& items) {
  const bool case_sensitive = call.flag(0, "case_sensitive");
  return keys_of(call.runtime, items, call.optional(1, "attribute"), case_sensitive);
}

Value unique(Call& call) {
  const List items = input_items(call);
  const List keys = comparison_keys(call, items);
  Dict seen;
  List kept;
  for (size_t i = 0; i < items.size(); ++i) {
    seen.set(keys[i], {});
    if (seen.size() > kept.size()) kept.push_back(items[i]);
  }
  return Generator::of(call.runtime, std::move(kept));
}

Value no_item() { return Value::undefined("the sequence is empty"); }

template <bool kLargest>
Value extreme(Call& call) {
  const List items = input_items(call);
  const List keys = comparison_keys(call, items);
  if (items.empty()) return no_item();
  return items[(kLargest ? std::ranges::max_element(keys, less) : std::ranges::min_element(keys, less)) - keys.begin()];
}

Value first(Call& call) {
  auto* generator = dynamic_cast<Generator*>(call.self.as_object());
  const Value items = generator != nullptr ? Value::list(generator->take(1)) : iterate(call.runtime, call.self);
  return items.truthy() ? items.items().front() : no_item();
}

Value last(Call& call) {
  if (call.self.as_object() != nullptr) throw InputError("a {} has no last item", call.self.type_name());
  const Value items = iterate(call.runtime, call.self);
  return items.truthy() ? items.items().back() : no_item();
}

Value reverse(Call& call) {
  if (call.self.is_string())
    return get_slice(call.runtime, call.self, Value::none(), Value::none(), Value::integer(-1));
  List items = input_items(call);
  std::ranges::reverse(items);
  return call.self.as_object() != nullptr ? Value::list(std::move(items))
                                          : Generator::of(call.runtime, std::move(items));
}

Value join(Call& call) {
  const Text separator = to_text(call.optional(0, "d", Value::string("")));
  const Value path = call.optional(1, "attribute");
  Text joined;
  bool started = false;
  for (const Value& item : input_items(call)) {
    if (std::exchange(started, true)) joined.append(separator);
    const Value part = pick(call.runtime, item, path);
    const size_t before = joined.size();
    append_text(part, joined);
    if (!part.is_string()) call.runtime.spend_characters(joined.size() - before);
  }
  return Value::string(std::move(joined));
}

Value sum(Call& call) {
  const Value path = call.optional(0, "attribute");
  Value total = call.optional(1, "start", Value::integer(0));
  for (const Value& item : input_items(call)) {
    total = apply(call.runtime, Operator::kAdd, total, pick(call.runtime, item, path));
  }
  return total;
}

Value batch(Call& call) {
  const auto size = static_cast<size_t>(call.required(0, "linecount").as_index());
  const Value filler = call.optional(1, "fill_with");
  check_item_count(size);
  List rows;
  List row;
  for (const Value& item : input_items(call)) {
    if (row.size() == size) rows.push_back(Value::list(std::exchange(row, {})));
    row.push_back(item);
  }
  if (!row.empty() && !filler.is_none()) row.resize(std::max(size, row.size()), filler);
  call.runtime.spend(row.size());
  if (!row.empty()) rows.push_back(Value::list(std::move(row)));
  return Generator::of(call.runtime, std::move(rows));
}

Value slice(Call& call) {
  const int64_t count = call.required(0, "slices").as_index();
  const Value filler = call.optional(1, "fill_with");
  check_item_count(count);
  const List items = input_items(call);
  const auto size = static_cast<int64_t>(items.size());
  List columns;
  auto next = items.begin();
  for (int64_t i = 0; i < count; ++i) {
    const bool longer = i < size % count;
    List column(next, next + size / count + (longer ? 1 : 0));
    next += static_cast<ptrdiff_t>(column.size());
    if (!longer && !filler.is_none()) column.push_back(filler);
    columns.push_back(Value::list(std::move(column)));
  }
  return Generator::of(call.runtime, std::move(columns));
}

// The filter or test that the argument at `position` names, with the arguments that follow it.
std::function<Value(const Value&)> named_function(Call& call, size_t position, Builtin (*find)(std::string_view)) {
  const std::string name = call.required(position, "name").bytes();
  const List positional = call.take_rest(position + 1);
  // A filter that names the next one could recurse as deeply as it has arguments.
  if (positional.size() > kMaxSyntaxNesting) throw LimitError("{}() has too many arguments", call.name);
  return [&call, name, function = find(name), positional, keywords = call.take_keywords()](const Value& item) {
    if (function == nullptr) throw InputError("{}() does not know '{}'", call.name, name);
    call.runtime.spend(positional.size() + keywords.size());
    Call inner(call.runtime, name, item);
    inner.positional = positional;
    inner.keywords.assign(keywords.begin(), keywords.end());
    return inner.invoke(function);
  };
}

Value map(Call& call) {
  std::function<Value(const Value&)> transform;
  if (call.positional.empty()) {
    transform = [&call, path = call.required(Call::kKeywordOnly, "attribute"),
                 fallback = call.optional(Call::kKeywordOnly, "default")](const Value& item) {
      return pick(call.runtime, item, path, fallback);
    };
  } else {
    transform = named_function(call, 0, find_filter);
  }
  List items = call.self.truthy() ? input_items(call) : List();
  for (Value& item : items) item = transform(item);
  return Generator::of(call.runtime, std::move(items));
}

template <bool kKeep, bool kByAttribute>
Value select(Call& call) {
  const Value path = kByAttribute ? call.required(0, "attribute") : Value::none();
  constexpr size_t kTestPosition = kByAttribute ? 1 : 0;
  const auto test = call.positional.size() > kTestPosition ? named_function(call, kTestPosition, find_test) : nullptr;
  List kept;
  for (const Value& item : call.self.truthy() ? input_items(call) : List()) {
    const Value tested = pick(call.runtime, item, path);
    if ((test ? test(tested) : tested).truthy() == kKeep) kept.push_back(item);
  }
  return Generator::of(call.runtime, std::move(kept));
}

Value items(Call& call) {
  return Generator::of(call.runtime, call.self.is_undefined() ? List() : entry_pairs(call.self.entries()));
}

Value attr(Call& call) {
  const Value name = call.required(0, "name");
  if (call.self.is_dict() && find_method(call.self, name.bytes()) == nullptr) return {};
  return get_attribute(call.runtime, call.self, name);
}

Value count(Call& call) { return Value::integer(length(call.self)); }

constexpr NamedBuiltin kFilters[] = {
    {"length", count},
    {"count", count},
    {"list", [](Call& call) { return Value::list(input_items(call)); }},
    {"items", items},
    {"join", join},
    {"map", map},
    {"select", select<true, false>},
    {"reject", select<false, false>},
    {"selectattr", select<true, true>},
    {"rejectattr", select<false, true>},
    {"first", first},
    {"last", last},
    {"reverse", reverse},
    {"sort", sort},
    {"dictsort", dictsort},
    {"groupby", groupby},
    {"unique", unique},
    {"min", extreme<false>},
    {"max", extreme<true>},
    {"sum", sum},
    {"batch", batch},
    {"slice", slice},
    {"attr", attr},
};

}  // namespace

Builtin find_sequence_filter(std::string_view name) { return find_builtin(kFilters, name); }

}  // namespace ridge::text::jinja
