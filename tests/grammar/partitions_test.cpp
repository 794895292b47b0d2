#include "text/grammar/partitions.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <random>
#include <set>

namespace ridge::text::grammar {
namespace {

// Around the surrogates, which no set holds.
constexpr char32_t kFirstTried = 0xD7E0, kLastTried = 0xE020;

std::vector<CharRange> random_ranges(std::mt19937_64& random) {
  const auto code = [&] { return static_cast<char32_t>((random() % 2 ? 0xD7E8 : 0xDFF8) + random() % 28); };
  std::vector<CharRange> ranges(1 + random() % 8);
  for (CharRange& range : ranges) {
    range.first = code();
    range.last = random() % 8 ? range.first + random() % 4 : code();
  }
  return ranges;
}

RC_GTEST_PROP(Partitions, ClassesHoldTheCharactersThatNoSetTellsApart, (uint64_t seed)) {
  std::mt19937_64 random(seed);
  Syntax syntax;
  std::vector<std::vector<CharRange>> lists(random() % 5);
  std::set<Expression> sets;
  for (std::vector<CharRange>& list : lists) {
    list = random_ranges(random);
    if (const CharSet chars(list); !chars.empty()) sets.insert(syntax.chars(chars));
  }
  Effort effort(syntax);
  Partitions partitions(syntax, effort);
  const auto [first, end] = partitions.of({sets.begin(), sets.end()});

  const auto lists_with = [&](char32_t code) {
    std::vector<bool> found;
    found.reserve(lists.size());
    for (const std::vector<CharRange>& list : lists) {
      found.push_back(std::ranges::any_of(list, [&](CharRange r) { return r.first <= code && code <= r.last; }));
    }
    return found;
  };
  std::vector<int32_t> ids;
  for (int32_t id = first; id < end; ++id) {
    ids.push_back(id);
    const CharSet members = partitions.union_of({&id, 1});
    const std::vector<bool> expected = lists_with(partitions.member_of(id));
    for (char32_t code = kFirstTried; code <= kLastTried; code += code == 0xD810 ? 0x7E0 : 1) {
      const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
      RC_ASSERT(members.contains(code) == (!is_surrogate && lists_with(code) == expected));
    }
  }
  RC_ASSERT(partitions.union_of(ids) == CharSet::all());
}

}  // namespace
}  // namespace ridge::text::grammar
