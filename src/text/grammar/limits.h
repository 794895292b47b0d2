#pragma once

#include <cstdint>

namespace ridge::text::grammar {

// The source of one schema, GBNF grammar or pattern.
inline constexpr int64_t kMaxSourceBytes = int64_t{4} << 20;
// Levels of JSON in a schema, of parentheses in a grammar or pattern, and of schemas that apply to one value.
inline constexpr int kMaxNesting = 128;
// The parts of a whole grammar, of which a character of a literal is one.
inline constexpr int64_t kMaxParts = 2'000'000;
// Repetitions and lengths. A larger maximum counts as this one.
inline constexpr int32_t kMaxCount = 1'000'000'000;
// The states of the deterministic automaton for one string or number.
inline constexpr int kMaxStates = 50'000;
// The steps, of some nanoseconds each, of making one such automaton.
inline constexpr int64_t kMaxEffort = 30'000'000;
// The same for all of a grammar's. Small ones may go on for kMaxEffort more.
inline constexpr int64_t kMaxTotalEffort = 90'000'000;
// A string's minimum length times the edges of its automaton.
inline constexpr int64_t kMaxLengthTable = 20'000'000;
// The cases into which anyOf, oneOf, not and if split one value, and the steps of reading one schema.
inline constexpr int kMaxAlternatives = 4096;
inline constexpr int64_t kMaxSchemaSteps = 2'000'000;
// The numbers that a negated enum rules out, each of which cuts a range in two.
inline constexpr int kMaxExcludedNumbers = 256;
// The members that may come in any order.
inline constexpr int kMaxUnordered = 30;
// The parser's steps for one mask or token. Only a highly ambiguous grammar comes near it.
inline constexpr int64_t kMaxParserSteps = 20'000'000;
// The states and masks that one grammar keeps. Past it they are dropped, and computed again as needed.
inline constexpr int64_t kMaxAutomatonBytes = int64_t{64} << 20;

}  // namespace ridge::text::grammar
