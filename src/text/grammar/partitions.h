#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "text/grammar/effort.h"

namespace ridge::text::grammar {

// Splits all characters into the classes that a list of sets cannot tell apart, and numbers the classes of all lists.
class Partitions {
 public:
  struct Classes {
    int32_t first = 0;
    int32_t end = 0;
  };

  Partitions(const Syntax& syntax, Effort& effort) : syntax_(syntax), effort_(effort) {}

  // `sets` are expressions of one character each, in ascending order. It spends a step for each range of the classes.
  Classes of(const std::vector<Expression>& sets);
  char32_t member_of(int32_t id) const { return classes_[id].ranges()[0].first; }
  CharSet union_of(std::span<const int32_t> ids) const;

 private:
  Classes split_by(const std::vector<Expression>& sets);

  const Syntax& syntax_;
  Effort& effort_;
  std::vector<CharSet> classes_;
  std::map<std::vector<Expression>, Classes> known_;
  std::vector<CharRange> inside_;  // scratch space
  std::vector<CharRange> outside_;
};

}  // namespace ridge::text::grammar
