#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/pipeline.h"

namespace ridge::text {
namespace {

constexpr size_t kMaxTextBytes = size_t{1} << 28;

std::string_view slice(std::string_view text, ByteRange range) {
  return text.substr(range.begin, range.end - range.begin);
}

void check_input(std::string_view text, std::span<const ByteRange> literal) {
  if (text.size() > kMaxTextBytes) {
    throw InputError("a text of {} bytes is past the tokenizer's limit of {}", text.size(), kMaxTextBytes);
  }
  size_t floor = 0;
  for (const ByteRange range : literal) {
    if (range.begin < floor || range.end < range.begin || range.end > text.size()) {
      throw InputError("the literal range [{}, {}) is out of order or outside a text of {} bytes", range.begin,
                       range.end, text.size());
    }
    floor = range.end;
  }
}

// Where ascending offsets of a text lie in its normalized form. Each is found from the one before, by normalizing only
// what lies between them, after `context` bytes of what precedes it.
std::vector<size_t> moved_offsets(const Normalizer& normalizer, std::string_view text, std::vector<size_t> offsets,
                                  size_t context) {
  const auto length = [&](ByteRange range) { return normalize(normalizer, slice(text, range)).size(); };
  size_t previous = 0;
  size_t moved = 0;
  for (size_t& offset : offsets) {
    const size_t start = previous - std::min(previous, context);
    moved += length({start, offset}) - length({start, previous});
    previous = std::exchange(offset, moved);
  }
  return offsets;
}

// Where the literal ranges lie in the part of the text in `part`, once that is normalized to `normalized_bytes`.
std::vector<ByteRange> literal_after_normalizing(const Normalizer& normalizer, std::string_view text, ByteRange part,
                                                 size_t normalized_bytes, std::span<const ByteRange> literal) {
  constexpr size_t kUsualContext = 64;
  std::vector<size_t> offsets;
  auto range = std::ranges::upper_bound(literal, part.begin, {}, &ByteRange::end);
  for (; range != literal.end() && range->begin < part.end; ++range) {
    for (const size_t edge : {range->begin, range->end}) {
      offsets.push_back(std::clamp(edge, part.begin, part.end) - part.begin);
    }
  }
  if (offsets.empty()) return {};
  offsets.push_back(part.end - part.begin);
  std::vector<size_t> moved = moved_offsets(normalizer, slice(text, part), offsets, kUsualContext);
  // A normalizer that looked further back, as Strip does in a long run of spaces, shows in the total.
  if (moved.back() != normalized_bytes) moved = moved_offsets(normalizer, slice(text, part), offsets, SIZE_MAX);
  std::vector<ByteRange> ranges;
  for (size_t i = 0; i + 1 < moved.size(); i += 2) ranges.push_back({moved[i], moved[i + 1]});
  return ranges;
}

// Encodes a part of the text that holds no added token in its raw form.
void encode_part(const Pipeline& pipeline, std::string_view text, ByteRange part, std::span<const ByteRange> literal,
                 std::vector<Token>& out) {
  const std::string normalized = normalize(pipeline.normalizer, slice(text, part));
  std::vector<ByteRange> moved_literal;
  if (pipeline.normalized_added.has_control()) {
    moved_literal = literal_after_normalizing(pipeline.normalizer, text, part, normalized.size(), literal);
  }
  for (const Segment& segment : pipeline.normalized_added.split(normalized, moved_literal)) {
    if (segment.token != kNoToken) {
      out.push_back(segment.token);
      continue;
    }
    const bool starts_text = part.begin == 0 && segment.range.begin == 0;
    const Words words = pre_tokenize(pipeline.pre_tokenizer, slice(normalized, segment.range), starts_text);
    std::visit([&](const auto& model) { encode_words(model, pipeline.vocabulary, words, out); }, pipeline.model);
  }
}

void add_prefix_and_suffix(const Pipeline& pipeline, std::vector<Token>& tokens) {
  const auto& [prefix, suffix] = std::tie(pipeline.prefix, pipeline.suffix);
  if (tokens.size() < prefix.size() || !std::equal(prefix.begin(), prefix.end(), tokens.begin())) {
    tokens.insert(tokens.begin(), prefix.begin(), prefix.end());
  }
  if (tokens.size() < prefix.size() + suffix.size() || !std::equal(suffix.rbegin(), suffix.rend(), tokens.rbegin())) {
    tokens.insert(tokens.end(), suffix.begin(), suffix.end());
  }
}

}  // namespace

std::vector<Token> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  check_input(text, options.literal);
  const ByteRange everything{0, text.size()};
  const std::span<const ByteRange> literal = options.parse_special ? options.literal : std::span(&everything, 1);
  std::vector<Token> tokens;
  for (const Segment& segment : pipeline_->raw_added.split(text, literal)) {
    if (segment.token != kNoToken) {
      tokens.push_back(segment.token);
    } else {
      encode_part(*pipeline_, text, segment.range, literal, tokens);
    }
  }
  if (options.add_special) add_prefix_and_suffix(*pipeline_, tokens);
  return tokens;
}

}  // namespace ridge::text
