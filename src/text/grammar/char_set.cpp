#include "text/grammar/char_set.h"

#include <algorithm>

namespace ridge::text::grammar {
namespace {

constexpr char32_t kBeforeSurrogates = 0xD7FF;
constexpr char32_t kAfterSurrogates = 0xE000;

bool is_normal(const std::vector<CharRange>& ranges) {
  char32_t least = 0;
  for (const auto& [first, last] : ranges) {
    const bool has_surrogate = first < kAfterSurrogates && last > kBeforeSurrogates;
    if (first < least || first > last || last > kLastCode || has_surrogate) return false;
    least = last + 2;
  }
  return true;
}

}  // namespace

CharSet::CharSet(std::vector<CharRange> ranges) {
  if (is_normal(ranges)) {
    ranges_ = std::move(ranges);
    return;
  }
  const auto append = [&](char32_t first, char32_t last) {
    if (first > last) return;
    if (ranges_.empty() || ranges_.back().last + 1 < first) return ranges_.push_back({first, last});
    ranges_.back().last = std::max(ranges_.back().last, last);
  };
  if (!std::is_sorted(ranges.begin(), ranges.end())) std::sort(ranges.begin(), ranges.end());
  for (const auto& [first, last] : ranges) append(first, std::min(last, kBeforeSurrogates));
  for (const auto& [first, last] : ranges) append(std::max(first, kAfterSurrogates), std::min(last, kLastCode));
}

CharSet CharSet::of(std::string_view ascii) {
  std::vector<CharRange> ranges;
  for (const char32_t code : ascii) ranges.push_back({code, code});
  return CharSet(std::move(ranges));
}

std::vector<CharRange>::const_iterator CharSet::first_reaching(char32_t code) const {
  return std::partition_point(ranges_.begin(), ranges_.end(), [&](CharRange range) { return range.last < code; });
}

bool CharSet::intersects(CharRange range) const {
  const auto found = first_reaching(range.first);
  return found != ranges_.end() && found->first <= range.last;
}

CharRange CharSet::uniform_around(char32_t code) const {
  const auto found = first_reaching(code);
  if (found != ranges_.end() && found->first <= code) return *found;
  return {found == ranges_.begin() ? 0 : std::prev(found)->last + 1,
          found == ranges_.end() ? kLastCode : found->first - 1};
}

CharSet CharSet::operator~() const {
  std::vector<CharRange> gaps;
  char32_t next = 0;
  for (const auto& [first, last] : ranges_) {
    if (first > next) gaps.push_back({next, first - 1});
    next = last + 1;
  }
  gaps.push_back({next, kLastCode});
  return CharSet(std::move(gaps));
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<CharRange> both(ranges_.size() + other.ranges_.size());
  std::merge(ranges_.begin(), ranges_.end(), other.ranges_.begin(), other.ranges_.end(), both.begin());
  return CharSet(std::move(both));
}

CharSet CharSet::operator&(const CharSet& other) const {
  CharSet common;
  for (const auto& [first, last] : ranges_) {
    for (auto at = other.first_reaching(first); at != other.ranges_.end() && at->first <= last; ++at) {
      common.ranges_.push_back({std::max(first, at->first), std::min(last, at->last)});
    }
  }
  return common;
}

}  // namespace ridge::text::grammar
