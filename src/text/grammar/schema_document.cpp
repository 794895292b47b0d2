#include "text/grammar/schema_document.h"

#include <array>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/json_parsing.h"
#include "base/percent_encoding.h"
#include "text/grammar/grammar.h"
#include "text/grammar/limits.h"
#include "text/tokenizer/vocabulary.h"

namespace ridge::text::grammar {
namespace {

using Json = nlohmann::ordered_json;
using Type = JsonNode::Type;

constexpr size_t kLargeObject = 32;
constexpr size_t kMaxAddressBytes = 1024;  // each anchor and each $id below it holds a copy

void check_depth(int depth) {
  if (depth > kMaxNesting) throw InputError("the schema nests deeper than the limit of {} levels", kMaxNesting);
}

void check_size(int64_t bytes) {
  if (bytes > kMaxSourceBytes) throw InputError("the schema is larger than the limit of {} bytes", kMaxSourceBytes);
}

void check_nesting(const Json& value, int depth) {
  if (!value.is_structured()) return;
  check_depth(depth);
  for (const Json& child : value) check_nesting(child, depth + 1);
}

Decimal decimal_of(const Json& number) {
  if (!number.is_number_float()) return Decimal::parse(number.dump());
  if (!std::isfinite(number.get<double>())) throw InputError("the schema holds a number that is not finite");
  std::array<char, 400> digits{};
  const auto written = std::to_chars(digits.begin(), digits.end(), number.get<double>(), std::chars_format::fixed);
  return Decimal::parse({digits.data(), written.ptr});
}

// Resolves an address without a fragment against a base.
std::string absolute(std::string_view address, const std::string& base) {
  if (address.empty()) return base;
  if (address.find(':') < address.find('/')) return std::string(address);
  if (address.starts_with('/')) {
    const size_t authority = base.find("//");
    return base.substr(0, authority == std::string::npos ? 0 : base.find('/', authority + 2)).append(address);
  }
  if (address.starts_with("./")) address.remove_prefix(2);
  return base.substr(0, base.rfind('/') + 1).append(address);
}

}  // namespace

const JsonNode* JsonNode::find(std::string_view name) const {
  for (const JsonNode* child : children) {
    if (child->key == name) return child;
  }
  return nullptr;
}

std::string JsonNode::path() const {
  return parent == nullptr ? "#" : parent->path() + "/" + replace_all(replace_all(key, "~", "~0"), "/", "~1");
}

SchemaDocument::SchemaDocument(const Json& root) {
  by_uri_[""] = copy(root, nullptr, "", 1);
  index(nodes_.front(), "");
}

const JsonNode* SchemaDocument::copy(const Json& value, const JsonNode* parent, std::string key, int depth) {
  JsonNode& node = nodes_.emplace_back(
      JsonNode{.parent = parent, .key = std::move(key), .order = static_cast<int32_t>(nodes_.size())});
  if (value.is_boolean()) {
    node.type = Type::kBoolean;
    node.flag = value.get<bool>();
  } else if (value.is_number()) {
    node.type = Type::kNumber;
    node.number = decimal_of(value);
  } else if (value.is_string()) {
    node.type = Type::kString;
    node.text = value.get<std::string>();
  } else if (value.is_structured()) {
    check_depth(depth);
    node.type = value.is_object() ? Type::kObject : Type::kArray;
    for (const auto& item : value.items()) {
      if (value.is_object()) bytes_ += std::ssize(item.key());
      const JsonNode* child = copy(item.value(), &node, item.key(), depth + 1);
      node.children.push_back(child);
      if (value.size() > kLargeObject) members_[{&node, child->key}] = child;
    }
  }
  check_size(bytes_ += 2 + std::ssize(node.text));
  return &node;
}

void SchemaDocument::index(const JsonNode& schema, std::string base) {
  if (const JsonNode* id = schema.find("$id"); id != nullptr && id->is(Type::kString)) {
    if (id->text.starts_with('#')) {
      by_uri_[base + id->text] = &schema;
    } else {
      base = bases_[&schema] = absolute(id->text.substr(0, id->text.find('#')), base);
      if (base.size() > kMaxAddressBytes) {
        throw InputError("the schema has an $id longer than the limit of {} bytes", kMaxAddressBytes);
      }
      by_uri_.emplace(base, &schema);
    }
  }
  for (const JsonNode* child : schema.children) {
    const std::string& key = child->key;
    if (key == "$anchor" || key == "$dynamicAnchor") by_uri_[base + "#" + child->text] = &schema;
    if (key == "properties" || key == "$defs" || key == "definitions" || key == "patternProperties") {
      for (const JsonNode* named : child->children) index(*named, base);
    } else if (key != "const" && key != "enum" && key != "default" && key != "examples") {
      index(*child, base);
    }
  }
}

const JsonNode* SchemaDocument::follow(const JsonNode* node, std::string_view pointer) const {
  while (node != nullptr && pointer.starts_with('/')) {
    const std::string_view escaped = pointer.substr(1, pointer.find('/', 1) - 1);
    const std::string name = replace_all(replace_all(escaped, "~1", "/"), "~0", "~");
    const auto member = members_.find({node, name});
    node = member != members_.end() ? member->second : node->find(name);
    pointer.remove_prefix(1 + escaped.size());
  }
  return pointer.empty() ? node : nullptr;
}

const JsonNode* SchemaDocument::resolve(const JsonNode& reference) const {
  const JsonNode* owner = &reference;
  while (owner != nullptr && !bases_.contains(owner)) owner = owner->parent;
  const std::string_view text = reference.text;
  const size_t mark = std::min(text.find('#'), text.size());
  const std::string address = absolute(text.substr(0, mark), owner != nullptr ? bases_.at(owner) : "");
  const std::string fragment = percent_decoded(text.substr(std::min(mark + 1, text.size())));
  const bool is_pointer = fragment.empty() || fragment.starts_with('/');
  const auto found = by_uri_.find(is_pointer ? address : address + "#" + fragment);
  if (found == by_uri_.end()) return nullptr;
  return is_pointer ? follow(found->second, fragment) : found->second;
}

std::string schema_text(const Json& schema) {
  check_nesting(schema, 1);
  return schema.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json parse_schema(std::string_view text) {
  check_size(std::ssize(text));
  check_json_bounds(text, "the schema", {.depth = kMaxNesting});
  return parse_ordered_json(text, "the schema is not JSON");
}

}  // namespace ridge::text::grammar
