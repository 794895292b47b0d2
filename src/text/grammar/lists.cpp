#include "text/grammar/lists.h"

#include <algorithm>

#include "text/grammar/limits.h"

namespace ridge::text::grammar {
namespace {

constexpr int kMaxIndent = 32;

bool is_required(const Member& member) { return member.required; }

// For each position and number of members so far, one state has the separator behind it and one has not.
Expression ordered_list(Syntax& syntax, const MemberList& list) {
  const auto& [members, extra, separator, count, any_order] = list;
  const int64_t size = std::ssize(members);
  const int64_t top = std::min(size, std::max(count.min, count.max));  // numbers are told apart up to this
  if ((size + 1) * (top + 1) > kMaxStates) {
    throw InputError("{} properties or unique items, counted up to {}, need {} states, past the limit of {}", size, top,
                     (size + 1) * (top + 1), kMaxStates);
  }
  const auto before = [&](int64_t index, int64_t taken) {
    return static_cast<int32_t>(2 * (index * (top + 1) + taken));
  };
  const auto after = [&](int64_t index, int64_t taken) { return before(index, taken) + 1; };
  const int32_t end = before(size + 1, 0);
  const int64_t least_index = members.rend() - std::find_if(members.rbegin(), members.rend(), is_required);

  Graph graph{.accepting = std::vector<bool>(end + 1)};
  graph.accepting[end] = true;
  for (int64_t index = 0; index <= size; ++index) {
    for (int64_t taken = 0; taken <= std::min(top, index); ++taken) {
      graph.accepting[after(index, taken)] = index >= least_index && taken >= count.min;
      if (taken == count.max) continue;
      graph.edges.push_back({after(index, taken), before(index, taken), separator});
      if (index < size) {
        const Member& member = members[index];
        graph.edges.push_back({before(index, taken), after(index + 1, std::min(top, taken + 1)), member.expression});
        if (!member.required) graph.edges.push_back({before(index, taken), before(index + 1, taken), kEmpty});
      } else if (taken + 1 >= count.min) {
        const Expression more = syntax.repeat(syntax.sequence({separator, extra}), count.after(taken + 1));
        graph.edges.push_back({before(index, taken), end, syntax.sequence({extra, more})});
      }
    }
  }
  return syntax.graph(std::move(graph));
}

}  // namespace

bool MemberList::may_be_empty() const {
  return count.contains(0) && std::none_of(members.begin(), members.end(), is_required);
}

Expression nonempty_list(Syntax& syntax, const MemberList& list) {
  if (list.count.empty()) return kNothing;
  const bool only_optional =
      list.extra == kNothing && std::none_of(list.members.begin(), list.members.end(), is_required);
  if (list.any_order && list.members.size() <= kMaxUnordered && (list.count.any() || only_optional)) {
    return syntax.unordered(list.members, list.extra, list.separator, list.count);
  }
  return ordered_list(syntax, list);
}

Expression bounded_whitespace(Syntax& syntax) {
  return syntax.remembered("whitespace", [&] {
    const Expression line_end = syntax.literal("\n");
    const Expression indent = syntax.repeat(syntax.chars(" \t"), {0, kMaxIndent});
    return syntax.choice({kEmpty, syntax.literal(" "), syntax.sequence({line_end, syntax.optional(line_end), indent})});
  });
}

}  // namespace ridge::text::grammar
