#include "text/grammar/schema_reader.h"

#include <algorithm>

#include "text/grammar/interner.h"
#include "text/grammar/limits.h"

namespace ridge::text::grammar {
namespace {

using Type = JsonNode::Type;
using Kind = Claim::Kind;

[[noreturn]] void cannot_negate(const JsonNode& keyword) {
  throw Inexpressible("it needs the opposite of {}, which no grammar can express", keyword.path());
}

bool is_structured(const JsonNode* value) { return value->is(Type::kArray) || value->is(Type::kObject); }

bool mentions(const ObjectShape& object, const std::string& name) {
  return std::count(object.required.begin(), object.required.end(), name) > 0 ||
         std::any_of(object.properties.begin(), object.properties.end(),
                     [&](const auto& p) { return p.first == name; });
}

// Some of what a property must meet: enough to tell two objects apart.
Claims known_claims(const ObjectShape& object, const std::string& name) {
  Claims claims;
  for (const auto& [key, claim] : object.properties) {
    if (key == name) claims.push_back(claim);
  }
  for (const auto& [listed, patterns, rest] : object.others) {
    if (patterns == nullptr && (listed == nullptr || listed->find(name) == nullptr)) claims.push_back({.node = rest});
  }
  return claims;
}

// OpenAPI and pydantic choose a union's branch by this property, so they need it even where no branch requires it.
const JsonNode* union_tag(const JsonNode& schema) {
  const JsonNode* discriminator = schema.find("discriminator");
  if (discriminator == nullptr || !discriminator->is(Type::kObject)) return nullptr;
  if (schema.find("oneOf") == nullptr && schema.find("anyOf") == nullptr) return nullptr;
  const JsonNode* name = discriminator->find("propertyName");
  return name != nullptr && name->is(Type::kString) ? name : nullptr;
}

template <class T>
bool share_none(const std::optional<std::set<T>>& a, const std::optional<std::set<T>>& b) {
  return a && b && std::none_of(a->begin(), a->end(), [&](const T& value) { return b->contains(value); });
}

}  // namespace

void SchemaReader::spend(int64_t steps) {
  steps_ += steps;
  if (steps_ > kMaxSchemaSteps) throw InputError("the schema is too complex: it takes over {} steps", kMaxSchemaSteps);
}

const Shapes& SchemaReader::shapes(Claims claims) {
  sort_unique(claims);
  if (const auto known = known_.find(claims); known != known_.end()) return known->second;
  Shapes found(1);
  for (const Claim claim : claims) found = apply(std::move(found), claim);
  return known_[claims] = std::move(found);
}

void SchemaReader::gather(Shapes& all, Shapes more) {
  for (Shape& shape : more) {
    spend(shape.weight());
    shape.settle();
    if (shape.types != 0) all.push_back(std::move(shape));
  }
  if (all.size() > kMaxAlternatives) throw Inexpressible("it has more than {} alternatives", kMaxAlternatives);
}

Shapes SchemaReader::apply(Shapes shapes, Claim claim) {
  const JsonNode& node = *claim.node;
  spend(1);
  if (claim.kind == Kind::kAbsent || shapes.empty()) return {};
  Shapes result;
  if (claim.kind == Kind::kEquals) {
    for (Shape& shape : shapes) shape.equate(node);
    gather(result, std::move(shapes));
    return result;
  }
  if (node.is(Type::kBoolean)) return node.flag == (claim.kind == Kind::kHolds) ? shapes : result;
  if (!node.is(Type::kObject)) malformed(node, "a schema: an object, true or false");
  if (claim.kind == Kind::kFails && outlines_) return shapes;
  if (std::count(open_.begin(), open_.end(), &node) > 0) malformed(node, "more than a reference to itself");
  if (open_.size() >= kMaxNesting) throw InputError("the schema's references nest deeper than {} levels", kMaxNesting);
  open_.push_back(&node);
  result = claim.kind == Kind::kHolds ? hold(std::move(shapes), node) : fail(shapes, node);
  open_.pop_back();
  return result;
}

Shapes SchemaReader::hold(Shapes shapes, const JsonNode& schema) {
  const JsonNode* type = schema.find("type");
  const JsonNode* tag = outlines_ ? nullptr : union_tag(schema);  // an outline has to admit all that validators do
  for (Shape& shape : shapes) {
    spend(std::ssize(schema.children));
    if (tag != nullptr) shape.object.required.push_back(tag->text);
    if (type != nullptr) narrow(shape, *type, refusals_);  // first, so that keywords for other types do not matter
    for (const JsonNode* keyword : schema.children) narrow(shape, *keyword, refusals_);
  }
  Shapes result;
  gather(result, std::move(shapes));
  for (const JsonNode* keyword : schema.children) {
    if (!is_combinator(*keyword) && keyword->key != "enum") continue;
    const size_t depth = open_.size();
    try {
      result = combine(result, *keyword);
    } catch (const Inexpressible& error) {
      open_.resize(depth);
      negated_.clear();
      refusals_.add(*keyword, error.what());
    }
  }
  return result;
}

Shapes SchemaReader::combine(const Shapes& shapes, const JsonNode& keyword) {
  const std::string& key = keyword.key;
  Shapes result;
  if (key == "enum") return enumerate(shapes, of_type(keyword, Type::kArray));
  if (key == "$ref") {
    const JsonNode* target = document_.resolve(of_type(keyword, Type::kString));
    if (target == nullptr) throw Inexpressible("the schema itself does not define \"{}\"", keyword.text);
    return apply(shapes, {.node = target});
  }
  if (key == "allOf") {
    result = shapes;
    for (const JsonNode* part : of_type(keyword, Type::kArray).children)
      result = apply(std::move(result), {.node = part});
    return result;
  }
  if (key == "anyOf" || (key == "oneOf" && outlines_)) {
    for (const JsonNode* branch : of_type(keyword, Type::kArray).children)
      gather(result, apply(shapes, {.node = branch}));
    return result;
  }
  if (key == "oneOf") return one_of(shapes, of_type(keyword, Type::kArray));
  if (key == "not") return apply(shapes, {Kind::kFails, &keyword});
  if (key == "if") return conditional(shapes, keyword);
  if (key.starts_with("depend")) return dependent(shapes, of_type(keyword, Type::kObject));
  throw Inexpressible("dynamic references are not supported; use $ref");
}

Shapes SchemaReader::enumerate(const Shapes& shapes, const JsonNode& keyword) {
  std::vector<const JsonNode*> plain = keyword.children;
  std::erase_if(plain, is_structured);
  Shapes restricted = shapes;
  for (Shape& shape : restricted) {
    spend(std::ssize(plain));
    shape.restrict_to(plain);
  }
  Shapes result;
  gather(result, std::move(restricted));
  for (const JsonNode* value : keyword.children) {
    if (is_structured(value)) gather(result, apply(shapes, {Kind::kEquals, value}));
  }
  return result;
}

Shapes SchemaReader::one_of(const Shapes& shapes, const JsonNode& keyword) {
  Shapes result;
  for (const JsonNode* branch : keyword.children) {
    Shapes alone = apply(shapes, {.node = branch});
    const size_t depth = open_.size();
    try {
      for (const JsonNode* other : keyword.children) {
        if (other == branch || disjoint(alone, outline({{.node = other}}), 0)) continue;
        Shapes apart;
        for (const Shape& shape : alone) gather(apart, rule_out(shape, *other));
        alone = std::move(apart);
      }
    } catch (const Inexpressible& error) {
      open_.resize(depth);
      negated_.clear();
      refusals_.add(keyword, fmt::format("its branches may overlap, so {}; use anyOf", error.what()));
    }
    gather(result, std::move(alone));
  }
  return result;
}

Shapes SchemaReader::rule_out(Shape shape, const JsonNode& branch) {
  const Shapes& others = outline({{.node = &branch}});
  if (disjoint(Shapes{shape}, others, 0)) return {shape};
  // Between objects, the plainest way is to leave out a property that only the other branch needs.
  if (shape.types == kObject && others.size() == 1) {
    for (const std::string& name : others[0].object.required) {
      if (mentions(shape.object, name)) continue;
      shape.object.properties.emplace_back(name, Claim{Kind::kAbsent, &branch});
      return {shape};
    }
  }
  return apply({shape}, {Kind::kFails, &branch});
}

Shapes SchemaReader::conditional(const Shapes& shapes, const JsonNode& keyword) {
  const JsonNode* then = keyword.parent->find("then");
  const JsonNode* otherwise = keyword.parent->find("else");
  if (then == nullptr && otherwise == nullptr) return shapes;
  Shapes result;
  for (const auto& [kind, consequence] : {std::pair(Kind::kHolds, then), std::pair(Kind::kFails, otherwise)}) {
    Shapes side = apply(shapes, {kind, &keyword});
    gather(result, consequence == nullptr ? std::move(side) : apply(std::move(side), {.node = consequence}));
  }
  return result;
}

Shapes SchemaReader::dependent(Shapes shapes, const JsonNode& keyword) {
  for (const JsonNode* dependency : keyword.children) {
    Shapes present = shapes;
    for (Shape& shape : shapes) shape.object.properties.emplace_back(dependency->key, Claim{Kind::kAbsent, dependency});
    for (Shape& shape : present) {
      shape.types &= kObject;
      shape.object.required.push_back(dependency->key);
      if (!dependency->is(Type::kArray)) continue;
      for (const JsonNode* name : dependency->children)
        shape.object.required.push_back(of_type(*name, Type::kString).text);
    }
    Shapes result;
    gather(result, std::move(shapes));
    gather(result, dependency->is(Type::kArray) ? std::move(present) : apply(std::move(present), {.node = dependency}));
    shapes = std::move(result);
  }
  return shapes;
}

Shapes SchemaReader::fail(const Shapes& shapes, const JsonNode& schema) {
  Shapes result;
  for (const JsonNode* keyword : schema.children) {
    if (is_combinator(*keyword)) {
      gather(result, fail_combinator(shapes, *keyword));
      continue;
    }
    for (const Shape& shape : shapes) {
      spend(shape.weight() * (1 + std::ssize(keyword->children)));
      std::optional<Shapes> broken = break_keyword(shape, *keyword);
      if (!broken) cannot_negate(*keyword);
      gather(result, std::move(*broken));
    }
  }
  check_negatable(result);
  return result;
}

// Members are read later, when the keyword that negated them could no longer be named.
void SchemaReader::check_negatable(const Shapes& shapes) {
  Claims claims;
  for (const Shape& shape : shapes) {
    for (const auto& [name, claim] : shape.object.properties) claims.push_back(claim);
    for (const ArrayShape::Rule& rule : shape.array.rules) claims.push_back(rule.claim);
  }
  for (const Claim claim : claims) {
    if (claim.kind != Kind::kFails || std::count(open_.begin(), open_.end(), claim.node) > 0) continue;
    if (negated_.insert(claim.node).second) apply(Shapes(1), claim);
  }
}

Shapes SchemaReader::fail_combinator(const Shapes& shapes, const JsonNode& keyword) {
  if (keyword.key == "not") return apply(shapes, {.node = &keyword});
  if (keyword.key == "$ref") {
    const JsonNode* target = document_.resolve(of_type(keyword, Type::kString));
    if (target == nullptr || std::count(open_.begin(), open_.end(), target) > 0) cannot_negate(keyword);
    return apply(shapes, {Kind::kFails, target});
  }
  if (keyword.key != "allOf" && keyword.key != "anyOf") cannot_negate(keyword);
  Shapes result = keyword.key == "anyOf" ? shapes : Shapes();
  for (const JsonNode* part : of_type(keyword, Type::kArray).children) {
    if (keyword.key == "anyOf") {
      result = apply(std::move(result), {Kind::kFails, part});
    } else {
      gather(result, apply(shapes, {Kind::kFails, part}));
    }
  }
  return result;
}

const Shapes& SchemaReader::outline(const Claims& claims) {
  if (!outliner_) {
    outliner_ = std::make_unique<SchemaReader>(document_, Refusals(&ignored_));
    outliner_->outlines_ = true;
  }
  return outliner_->shapes(claims);
}

bool SchemaReader::disjoint(const Shapes& a, const Shapes& b, int depth) {
  return std::all_of(a.begin(), a.end(), [&](const Shape& one) {
    return std::all_of(b.begin(), b.end(), [&](const Shape& other) { return disjoint(one, other, depth); });
  });
}

// False where it is not known.
bool SchemaReader::disjoint(const Shape& a, const Shape& b, int depth) {
  constexpr int kDeepest = 3;
  spend(1);
  const uint32_t common = a.types & b.types;
  if ((common & (kNull | kTrue | kFalse)) != 0) return false;
  if ((common & kNumber) != 0 && !share_none(a.numbers, b.numbers)) return false;
  if ((common & kString) != 0 && !share_none(a.string.values, b.string.values)) return false;
  const auto differ = [&](const Claims& one, const Claims& other) {
    return depth < kDeepest && disjoint(outline(one), outline(other), depth + 1);
  };
  if ((common & kArray) != 0) {
    const Count length = a.array.length & b.array.length;
    if (!length.empty() && (length.min == 0 || !differ(a.array.claims_at(0), b.array.claims_at(0)))) return false;
  }
  const auto tells_apart = [&](const std::string& name) {
    return differ(known_claims(a.object, name), known_claims(b.object, name));
  };
  return (common & kObject) == 0 || std::any_of(a.object.required.begin(), a.object.required.end(), tells_apart) ||
         std::any_of(b.object.required.begin(), b.object.required.end(), tells_apart);
}

}  // namespace ridge::text::grammar
