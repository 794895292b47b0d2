#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "text/grammar/builder.h"
#include "text/grammar/shape.h"

namespace ridge::text::grammar {

// Makes the nearest combinator give up.
class Inexpressible : public InputError {
 public:
  using InputError::InputError;
};

// Takes the keywords that cannot be enforced.
class Refusals {
 public:
  // Without a list it throws UnsupportedSchema.
  explicit Refusals(std::vector<Unenforced>* list) : list_(list) {}

  void add(const JsonNode& keyword, const std::string& reason) const;

 private:
  std::vector<Unenforced>* list_;
};

// Whether the keyword applies other schemas to the same value, as $ref and anyOf do.
bool is_combinator(const JsonNode& keyword);
// Whether it is neither that, nor one that narrow() knows.
bool is_annotation(const JsonNode& keyword);
// Whether the schema is `true` or holds only annotations.
bool allows_all(const JsonNode& schema);

// Adds a keyword that leaves one alternative. It passes over combinators, enum and annotations.
void narrow(Shape& shape, const JsonNode& keyword, const Refusals& refusals);

// The ways in which a shape can break a keyword that is no combinator, or nothing if shapes cannot say that.
// Throws Inexpressible past kMaxExcludedNumbers.
std::optional<Shapes> break_keyword(const Shape& shape, const JsonNode& keyword);

}  // namespace ridge::text::grammar
