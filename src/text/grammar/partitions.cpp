#include "text/grammar/partitions.h"

#include <algorithm>

namespace ridge::text::grammar {
namespace {

// Gives `whole & by` and `whole - by` in one pass, and allocates nothing once the results have grown.
void divide(const CharSet& whole, const CharSet& by, std::vector<CharRange>& inside, std::vector<CharRange>& outside) {
  inside.clear();
  outside.clear();
  auto at = by.ranges().begin();
  const auto end = by.ranges().end();
  for (auto [first, last] : whole.ranges()) {
    const auto is_before = [first = first](CharRange range) { return range.last < first; };
    if (at != end && is_before(*at)) ++at;  // which mostly spares the search
    if (at != end && is_before(*at)) at = std::partition_point(at, end, is_before);
    for (; at != end && at->first <= last; ++at) {
      if (first < at->first) outside.push_back({first, at->first - 1});
      inside.push_back({std::max(first, at->first), std::min(last, at->last)});
      first = at->last + 1;
      if (first > last) break;
    }
    if (first <= last) outside.push_back({first, last});
  }
}

}  // namespace

Partitions::Classes Partitions::of(const std::vector<Expression>& sets) {
  const auto [found, is_new] = known_.try_emplace(sets);
  Classes& classes = found->second;
  if (is_new) classes = split_by(sets);
  for (int32_t id = classes.first; id < classes.end; ++id) effort_.spend(std::ssize(classes_[id].ranges()));
  return classes;
}

Partitions::Classes Partitions::split_by(const std::vector<Expression>& sets) {
  const auto first = static_cast<int32_t>(classes_.size());
  classes_.push_back(CharSet::all());
  for (const Expression set : sets) {
    const CharSet& chars = syntax_.chars_of(set);
    for (size_t i = first, known = classes_.size(); i < known; ++i) {
      effort_.spend(std::ssize(classes_[i].ranges()));
      divide(classes_[i], chars, inside_, outside_);
      if (inside_.empty() || outside_.empty()) continue;
      classes_[i] = CharSet(outside_);
      classes_.emplace_back(inside_);
    }
  }
  return {first, static_cast<int32_t>(classes_.size())};
}

CharSet Partitions::union_of(std::span<const int32_t> ids) const {
  std::vector<CharRange> ranges;
  for (const int32_t id : ids) ranges.insert(ranges.end(), classes_[id].ranges().begin(), classes_[id].ranges().end());
  return CharSet(std::move(ranges));
}

}  // namespace ridge::text::grammar
