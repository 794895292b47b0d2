#include "text/grammar/keywords.h"

#include <algorithm>

#include "text/grammar/formats.h"
#include "text/grammar/limits.h"

namespace ridge::text::grammar {
namespace {

using Type = JsonNode::Type;

bool is_one_of(std::string_view key, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), key) != names.end();
}

// The types of which a keyword speaks; 0 for combinators and annotations.
uint32_t subject_of(const JsonNode& keyword) {
  const std::string& key = keyword.key;
  if (is_one_of(key, {"type", "const", "enum"})) return kAnyType;
  if (is_one_of(key, {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})) return kNumber;
  if (is_one_of(key, {"minLength", "maxLength", "pattern"})) return kString;
  if (key == "format") return find_format(keyword.text) != nullptr ? uint32_t{kString} : 0;
  if (is_one_of(key, {"minItems", "maxItems", "items", "prefixItems", "additionalItems", "unevaluatedItems",
                      "uniqueItems", "contains"})) {
    return kArray;
  }
  if (is_one_of(key, {"minProperties", "maxProperties", "properties", "required", "patternProperties",
                      "additionalProperties", "unevaluatedProperties", "propertyNames"})) {
    return kObject;
  }
  return 0;
}

bool is_lower_bound(const JsonNode& keyword) { return keyword.key == "minimum" || keyword.key == "exclusiveMinimum"; }

// What a keyword such as minLength or maxItems limits, or null for any other.
Count* counted_by(Shape& shape, const JsonNode& keyword) {
  if (is_one_of(keyword.key, {"minLength", "maxLength"})) return &shape.string.length;
  if (is_one_of(keyword.key, {"minItems", "maxItems"})) return &shape.array.length;
  if (!is_one_of(keyword.key, {"minProperties", "maxProperties"})) return nullptr;
  shape.object.size_keyword = &keyword;
  return &shape.object.size;
}

// Alone, an unevaluated keyword means what its plain counterpart does.
bool stands_alone(const JsonNode& keyword, const Refusals& refusals) {
  const std::vector<const JsonNode*>& siblings = keyword.parent->children;
  const auto evaluates = [](const JsonNode* other) { return is_combinator(*other) || other->key == "contains"; };
  if (std::none_of(siblings.begin(), siblings.end(), evaluates)) return true;
  if (!allows_all(keyword)) refusals.add(keyword, "it is supported only without $ref, allOf and the like beside it");
  return false;
}

void narrow_number(Shape& shape, const JsonNode& keyword, const Refusals& refusals) {
  if (keyword.key == "multipleOf") {
    if (of_type(keyword, Type::kNumber).number <= Decimal()) malformed(keyword, "above 0");
    if (!shape.range.require_multiple_of(keyword.number)) return refusals.add(keyword, "it has too many digits");
    shape.divisor_keyword = &keyword;
  } else if (const std::optional<Bound> bound = bound_of(keyword)) {
    is_lower_bound(keyword) ? shape.range.raise_lower(*bound) : shape.range.reduce_upper(*bound);
  }
}

void narrow_string(StringShape& string, const JsonNode& keyword, const Refusals& refusals) {
  if (keyword.key == "format") {
    const Format& format = *find_format(keyword.text);
    if (format.pattern.empty()) return refusals.add(keyword, fmt::format("no grammar checks a {}", keyword.text));
    string.length = string.length & Count{0, format.max_length};
  }
  string.rules.push_back({&of_type(keyword, Type::kString)});
}

void narrow_array(ArrayShape& array, const JsonNode& keyword, const Refusals& refusals) {
  const std::string& key = keyword.key;
  const JsonNode& schema = *keyword.parent;
  const JsonNode* items = schema.find("items");
  const bool lists_items = items != nullptr && items->is(Type::kArray);  // as drafts before 2020 do
  const JsonNode* prefix = lists_items ? items : schema.find("prefixItems");
  if (key == "uniqueItems") {
    if (of_type(keyword, Type::kBoolean).flag) array.unique = &keyword;
  } else if (key == "contains") {
    const JsonNode* least = schema.find("minContains");
    if (least == nullptr || count_of(*least) > 0 || schema.find("maxContains") != nullptr) {
      refusals.add(keyword, "a grammar cannot search a list; use prefixItems or items");
    }
  } else if (&keyword == prefix || key == "prefixItems") {
    for (int64_t i = 0; i < std::ssize(of_type(keyword, Type::kArray).children); ++i) {
      array.rules.push_back({{i, i}, {.node = keyword.children[i]}});
    }
  } else if (key == "items" || (key == "additionalItems" && lists_items) ||
             (key == "unevaluatedItems" && (items == nullptr || lists_items) && stands_alone(keyword, refusals))) {
    array.rules.push_back({{prefix != nullptr ? std::ssize(prefix->children) : 0}, {.node = &keyword}});
  }
}

void narrow_object(ObjectShape& object, const JsonNode& keyword, const Refusals& refusals) {
  const std::string& key = keyword.key;
  const JsonNode& schema = *keyword.parent;
  if (key == "properties") {
    for (const JsonNode* property : of_type(keyword, Type::kObject).children) {
      object.properties.emplace_back(property->key, Claim{.node = property});
      object.lists_properties = true;
    }
  } else if (key == "required") {
    for (const JsonNode* name : of_type(keyword, Type::kArray).children) {
      object.required.push_back(of_type(*name, Type::kString).text);
    }
  } else if (key == "propertyNames") {
    object.names.push_back({.node = &keyword});
  } else if (key == "patternProperties") {
    object.others.push_back({.patterns = &of_type(keyword, Type::kObject)});
  } else if (key == "additionalProperties" ||
             (schema.find("additionalProperties") == nullptr && stands_alone(keyword, refusals))) {
    object.others.push_back({schema.find("properties"), schema.find("patternProperties"), &keyword});
  }
}

// What is left of a shape without one value that is neither an array nor an object. A number splits its range.
void exclude(Shapes& shapes, const JsonNode& value) {
  Shapes left;
  for (Shape& shape : shapes) {
    if (value.is(Type::kString)) {
      shape.string.excluded.push_back(value.text);
    } else if (!value.is(Type::kNumber)) {
      shape.types &= ~type_of(value);
    } else if (shape.range.contains(value.number)) {
      Shape& above = left.emplace_back(shape);
      above.types &= kNumber;
      above.range.raise_lower({value.number, true});
      shape.range.reduce_upper({value.number, true});
    }
  }
  shapes.insert(shapes.end(), left.begin(), left.end());
}

std::optional<Shapes> break_values(const Shape& shape, const std::vector<const JsonNode*>& values) {
  Shapes shapes{shape};
  for (const JsonNode* value : values) {
    if ((type_of(*value) & shape.types) == 0) continue;
    if (value->is(Type::kArray) || value->is(Type::kObject)) return std::nullopt;
    if (shapes.size() > kMaxExcludedNumbers) {
      throw Inexpressible("it rules out more numbers than the limit of {}", kMaxExcludedNumbers);
    }
    exclude(shapes, *value);
  }
  return shapes;
}

// One alternative for each property or element that the keyword lists.
Shapes break_members(const Shape& shape, const JsonNode& keyword) {
  Shapes shapes;
  of_type(keyword, keyword.key == "properties" ? Type::kObject : Type::kArray);
  for (int64_t i = 0; i < std::ssize(keyword.children); ++i) {
    const JsonNode* member = keyword.children[i];
    Shape& broken = shapes.emplace_back(shape);
    if (keyword.key == "required") {
      broken.object.properties.emplace_back(member->text, Claim{Claim::Kind::kAbsent, member});
    } else if (keyword.key == "properties") {
      broken.object.required.push_back(member->key);
      broken.object.properties.emplace_back(member->key, Claim{Claim::Kind::kFails, member});
    } else {
      broken.array.length = broken.array.length & Count{i + 1};
      broken.array.rules.push_back({{i, i}, {Claim::Kind::kFails, member}});
    }
  }
  return shapes;
}

}  // namespace

void Refusals::add(const JsonNode& keyword, const std::string& reason) const {
  Unenforced entry{keyword.key, keyword.parent->path(), reason};
  if (list_ == nullptr) throw UnsupportedSchema(std::move(entry));
  const auto is_same = [&](const Unenforced& other) {
    return other.keyword == entry.keyword && other.path == entry.path;
  };
  if (std::none_of(list_->begin(), list_->end(), is_same)) list_->push_back(std::move(entry));
}

bool is_combinator(const JsonNode& keyword) {
  return is_one_of(keyword.key, {"$ref", "$dynamicRef", "$recursiveRef", "allOf", "anyOf", "oneOf", "not", "if",
                                 "dependentRequired", "dependentSchemas", "dependencies"});
}

bool is_annotation(const JsonNode& keyword) { return subject_of(keyword) == 0 && !is_combinator(keyword); }

bool allows_all(const JsonNode& schema) {
  if (!schema.is(Type::kObject)) return schema.flag;
  return std::all_of(schema.children.begin(), schema.children.end(),
                     [](const JsonNode* k) { return is_annotation(*k); });
}

void narrow(Shape& shape, const JsonNode& keyword, const Refusals& refusals) {
  const uint32_t subject = subject_of(keyword);
  if (keyword.key == "type") shape.types &= types_named(keyword);
  if (keyword.key == "const") shape.equate(keyword);
  if ((subject & shape.types) == 0) return;
  if (Count* count = counted_by(shape, keyword)) {
    *count = *count & (keyword.key.starts_with("min") ? Count{count_of(keyword)} : Count{0, count_of(keyword)});
    return;
  }
  if (subject == kNumber) narrow_number(shape, keyword, refusals);
  if (subject == kString) narrow_string(shape.string, keyword, refusals);
  if (subject == kArray) narrow_array(shape.array, keyword, refusals);
  if (subject == kObject) narrow_object(shape.object, keyword, refusals);
}

std::optional<Shapes> break_keyword(const Shape& shape, const JsonNode& keyword) {
  const std::string& key = keyword.key;
  if (key == "const") return break_values(shape, {&keyword});
  if (key == "enum") return break_values(shape, of_type(keyword, Type::kArray).children);
  Shape broken = shape;
  broken.types &= key == "type" ? ~types_named(keyword) : subject_of(keyword);
  if (broken.types == 0) return Shapes();
  if (is_one_of(key, {"required", "properties", "prefixItems"})) return break_members(broken, keyword);
  if (Count* count = counted_by(broken, keyword)) {
    const int64_t limit = count_of(keyword);
    if (key.starts_with("min") && limit == 0) return Shapes();
    *count = *count & (key.starts_with("min") ? Count{0, limit - 1} : Count{limit + 1});
  } else if (key == "pattern") {
    broken.string.rules.push_back({&of_type(keyword, Type::kString), true});
  } else if (subject_of(keyword) == kNumber && key != "multipleOf") {
    std::optional<Bound> bound = bound_of(keyword);
    if (!bound) return Shapes();
    bound->exclusive = !bound->exclusive;
    is_lower_bound(keyword) ? broken.range.reduce_upper(*bound) : broken.range.raise_lower(*bound);
  } else if (key != "type") {
    const bool says_nothing =
        key == "uniqueItems" ? !keyword.flag : key != "contains" && key != "patternProperties" && allows_all(keyword);
    return says_nothing ? std::optional(Shapes()) : std::nullopt;
  }
  return Shapes{broken};
}

}  // namespace ridge::text::grammar
