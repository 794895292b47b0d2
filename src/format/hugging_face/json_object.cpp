#include "format/hugging_face/json_object.h"

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/json_parsing.h"
#include "base/mapped_file.h"
#include "base/text_file.h"
#include "format/diagnosis.h"

namespace ridge::format {
namespace {

using nlohmann::json;

constexpr size_t kMaxBytes = 100'000'000;  // safetensors' own limit for a header
constexpr int kMaxDepth = 64;

void check_size(std::string_view text) {
  if (text.size() > kMaxBytes) throw InputError("it has {} bytes of JSON, and the limit is {}", text.size(), kMaxBytes);
}

json parse_object(std::string_view text) {
  check_size(text);
  check_json_bounds(text, "its JSON", {.depth = kMaxDepth});
  try {
    json value = json::parse(text);
    if (!value.is_object()) throw InputError("it holds a JSON {}, but must hold an object", value.type_name());
    return value;
  } catch (const json::exception& error) {
    reject_impostor(text);
    const std::string_view message = error.what();
    throw InputError("it is not valid JSON: {}", printable(message.substr(message.find(' ') + 1), 200));
  }
}

// Scripts that scale a length leave values such as 131072.0.
bool is_integer(const json& value) {
  if (value.is_number_float()) {
    const auto number = value.get<double>();
    return std::abs(number) < 0x1p53 && number == std::trunc(number);
  }
  return value.is_number_unsigned() ? std::in_range<int64_t>(value.get<uint64_t>()) : value.is_number_integer();
}
bool is_number(const json& value) { return value.is_number(); }
bool is_boolean(const json& value) { return value.is_boolean(); }
bool is_string(const json& value) { return value.is_string(); }
bool is_object(const json& value) { return value.is_object(); }

}  // namespace

JsonObject::JsonObject() : JsonObject(std::make_shared<const json>(json::object()), "") {}

JsonObject::JsonObject(std::shared_ptr<const json> value, std::string prefix)
    : value_(std::move(value)), prefix_(std::move(prefix)) {}

JsonObject JsonObject::parse(std::string_view text, const std::string& origin) {
  return {naming_file(origin, [text] { return std::make_shared<const json>(parse_object(text)); }), origin + ": "};
}

JsonObject JsonObject::read(const std::filesystem::path& path) {
  const MappedFile file(path);
  naming_file(path.string(), [&file] { check_size(file.bytes()); });
  return parse(decode_text(file.bytes(), path.string()), path.string());
}

JsonObject JsonObject::with_defaults(const JsonObject& defaults) const {
  const auto merged = std::make_shared<json>(*defaults.value_);
  merged->update(*value_);
  return {merged, prefix_};
}

JsonObject JsonObject::with_overrides(const JsonObject& overrides) const {
  return {overrides.with_defaults(*this).value_, prefix_};
}

JsonObject JsonObject::child(std::string_view key, const json& value) const {
  return {std::shared_ptr<const json>(value_, &value), prefix_ + printable(key) + "."};
}

const json* JsonObject::find(std::string_view key) const {
  const auto found = value_->find(key);
  return found == value_->end() || found->is_null() ? nullptr : &*found;
}

std::vector<std::string> JsonObject::keys() const {
  std::vector<std::string> keys;
  for (auto entry = value_->begin(); entry != value_->end(); ++entry) {
    if (!entry->is_null()) keys.push_back(entry.key());
  }
  return keys;
}

bool JsonObject::has_string(std::string_view key) const { return has(key) && find(key)->is_string(); }

bool JsonObject::has_same(std::string_view key, const JsonObject& other) const {
  return has(key) && other.has(key) && *find(key) == *other.find(key);
}

template <class T>
std::optional<T> JsonObject::single(std::string_view key, Test fits, std::string_view complaint) const {
  const json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (!fits(*value)) refuse(key, complaint);
  return value->get<T>();
}

std::optional<int64_t> JsonObject::integer(std::string_view key) const {
  return single<int64_t>(key, is_integer, "but must be an integer");
}

std::optional<double> JsonObject::number(std::string_view key) const {
  return single<double>(key, is_number, "but must be a number");
}

std::optional<bool> JsonObject::boolean(std::string_view key) const {
  return single<bool>(key, is_boolean, "but must be true or false");
}

std::optional<std::string> JsonObject::string(std::string_view key) const {
  return single<std::string>(key, is_string, "but must be a string");
}

JsonObject JsonObject::object(std::string_view key) const {
  const json* value = find(key);
  if (value == nullptr) return {JsonObject().value_, prefix_ + printable(key) + "."};
  if (!value->is_object()) refuse(key, "but must be an object");
  return child(key, *value);
}

std::vector<const json*> JsonObject::list(std::string_view key, Test fits, std::string_view complaint) const {
  const json* value = find(key);
  if (value == nullptr) return {};
  if (fits(*value)) return {value};
  if (!value->is_array()) refuse(key, complaint);
  std::vector<const json*> items;
  for (const json& item : *value) {
    if (!fits(item)) refuse(key, complaint);
    items.push_back(&item);
  }
  return items;
}

std::vector<int64_t> JsonObject::integers(std::string_view key) const {
  std::vector<int64_t> values;
  for (const json* item : list(key, is_integer, "but must hold integers")) values.push_back(item->get<int64_t>());
  return values;
}

std::vector<float> JsonObject::floats(std::string_view key) const {
  std::vector<float> values;
  for (const json* item : list(key, is_number, "but must hold numbers")) values.push_back(item->get<float>());
  return values;
}

std::vector<std::string> JsonObject::strings(std::string_view key) const {
  std::vector<std::string> values;
  for (const json* item : list(key, is_string, "but must hold strings")) values.push_back(item->get<std::string>());
  return values;
}

std::vector<JsonObject> JsonObject::objects(std::string_view key) const {
  std::vector<JsonObject> values;
  for (const json* item : list(key, is_object, "but must hold objects")) values.push_back(child(key, *item));
  return values;
}

uint32_t JsonObject::count(std::string_view key) const {
  const int64_t value = integer(key).value_or(0);
  if (value < 1 || !std::in_range<int32_t>(value)) refuse(key, "but must be an integer from 1 to 2^31 - 1");
  return static_cast<uint32_t>(value);
}

double JsonObject::positive_number(std::string_view key) const {
  using Limits = std::numeric_limits<float>;
  const double value = number(key).value_or(0);
  if (value < Limits::min() || value > Limits::max()) refuse(key, "but must be a positive number that fits 32 bits");
  return value;
}

void JsonObject::refuse(std::string_view key, std::string_view complaint) const {
  const json* value = find(key);
  throw InputError("{}{} is {}, {}", prefix_, printable(key), value == nullptr ? "missing" : printable(value->dump()),
                   complaint);
}

}  // namespace ridge::format
