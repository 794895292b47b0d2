#include "text/jinja/text.h"

#include <algorithm>

#include "text/jinja/limits.h"
#include "text/jinja/unicode.h"

namespace ridge::text::jinja {
namespace {

[[noreturn]] void refuse_size() {
  throw LimitError("a string or the output is longer than the limit of {} MiB", kMaxTextBytes >> 20);
}

}  // namespace

void Text::mark(size_t begin, size_t end) {
  if (begin >= end) return;
  if (!literal_.empty() && literal_.back().end == begin) {
    literal_.back().end = end;
  } else {
    if (literal_.size() == kMaxItems) {
      throw LimitError("a string holds more than the limit of {} pieces of a request's text", kMaxItems);
    }
    literal_.push_back({begin, end});
  }
}

Text& Text::append(std::string_view bytes, bool literal) {
  if (bytes.size() > kMaxTextBytes - size()) refuse_size();
  if (literal) mark(size(), size() + bytes.size());
  bytes_ += bytes;
  return *this;
}

Text& Text::append(const Text& other, size_t begin, size_t end) {
  const size_t base = size();
  append(std::string_view(other.bytes_).substr(begin, end - begin));
  auto range = std::partition_point(other.literal_.begin(), other.literal_.end(),
                                    [begin](const Range& r) { return r.end <= begin; });
  for (; range != other.literal_.end() && range->begin < end; ++range) {
    mark(base + std::max(range->begin, begin) - begin, base + std::min(range->end, end) - begin);
  }
  return *this;
}

Text& Text::append_repeated(const Text& other, size_t count) {
  if (other.empty() || count == 0) return *this;
  if (count > (kMaxTextBytes - size()) / other.size()) refuse_size();
  const size_t base = size();
  const size_t end = base + count * other.size();
  if (other.literal_.size() == 1 && other.literal_[0].end - other.literal_[0].begin == other.size()) {
    mark(base, end);
  } else if (!other.literal_.empty()) {
    for (size_t at = base; at < end; at += other.size()) {
      for (const Range& range : other.literal_) mark(at + range.begin, at + range.end);
    }
  }
  bytes_.reserve(end);
  bytes_ += other.bytes_;
  while (size() < end) bytes_.append(bytes_, base, end - size());
  return *this;
}

Text Text::slice(size_t begin, size_t end) const {
  Text part;
  part.append(*this, begin, end);
  return part;
}

Text Text::map(const std::function<void(char32_t, size_t, std::string&)>& rewrite) const {
  Text result;
  std::string replacement;
  auto range = literal_.begin();
  for (size_t next = 0; next < size();) {
    const size_t offset = next;
    replacement.clear();
    rewrite(next_character(bytes_, next), offset, replacement);
    while (range != literal_.end() && range->end <= offset) ++range;
    result.append(replacement, range != literal_.end() && range->begin < next);
  }
  return result;
}

}  // namespace ridge::text::jinja
