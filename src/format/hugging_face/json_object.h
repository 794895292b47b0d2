#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ridge::format {

// Typed access to a JSON object. An absent or null key gives nothing, and a value of the wrong type is an InputError
// that names the file and the key.
class JsonObject {
 public:
  // An object with no keys.
  JsonObject();
  // `origin` names the text in errors.
  static JsonObject parse(std::string_view text, const std::string& origin);
  // Accepts a BOM, CRLF and UTF-16.
  static JsonObject read(const std::filesystem::path& path);

  // This object, with the other's values for keys that are absent. A null stays null.
  JsonObject with_defaults(const JsonObject& defaults) const;
  JsonObject with_overrides(const JsonObject& overrides) const;

  // Those that are not null.
  std::vector<std::string> keys() const;
  bool has(std::string_view key) const { return find(key) != nullptr; }
  bool has_string(std::string_view key) const;
  bool has_same(std::string_view key, const JsonObject& other) const;

  std::optional<int64_t> integer(std::string_view key) const;
  std::optional<double> number(std::string_view key) const;
  std::optional<bool> boolean(std::string_view key) const;
  std::optional<std::string> string(std::string_view key) const;
  JsonObject object(std::string_view key) const;

  // A single value reads as a list of one.
  std::vector<int64_t> integers(std::string_view key) const;
  std::vector<float> floats(std::string_view key) const;
  std::vector<std::string> strings(std::string_view key) const;
  std::vector<JsonObject> objects(std::string_view key) const;

  // Each throws unless the key is there and above 0. A count also fits 31 bits, and a number an f32.
  uint32_t count(std::string_view key) const;
  double positive_number(std::string_view key) const;

  // Throws an InputError: "FILE: KEY is VALUE, `complaint`".
  [[noreturn]] void refuse(std::string_view key, std::string_view complaint) const;

 private:
  using Test = bool (*)(const nlohmann::json&);

  JsonObject(std::shared_ptr<const nlohmann::json> value, std::string prefix);
  JsonObject child(std::string_view key, const nlohmann::json& value) const;
  const nlohmann::json* find(std::string_view key) const;
  template <class T>
  std::optional<T> single(std::string_view key, Test fits, std::string_view complaint) const;
  std::vector<const nlohmann::json*> list(std::string_view key, Test fits, std::string_view complaint) const;

  std::shared_ptr<const nlohmann::json> value_;
  std::string prefix_;  // such as "config.json: rope_scaling."
};

}  // namespace ridge::format
