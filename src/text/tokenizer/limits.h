#pragma once

#include <algorithm>
#include <cstddef>

#include "base/error.h"

// Tokenizers come with downloaded models, so what they can do to a text is bounded.
namespace ridge::text {

inline constexpr size_t kMaxTokenizerSteps = 64;  // in each of the normalizer, the pre-tokenizer and the decoder
inline constexpr size_t kMaxTokensAround = 1024;  // that the post-processor puts around a text
// Of an added token, and of what WordPiece looks up. Either may be compared at each byte of a text.
inline constexpr size_t kMaxSearchedBytes = 4096;
// NFKC alone can make a text 11 times as long, and the byte alphabet doubles that.
inline constexpr size_t kMaxGrowth = 32;

// Steps that each lengthen a text would make it grow exponentially.
inline void check_growth(size_t original_bytes, size_t bytes) {
  constexpr size_t kSpareBytes = 256;
  constexpr size_t kMostBytes = size_t{1} << 30;  // so that 32 bits index a word
  if (bytes > std::min(kMaxGrowth * original_bytes + kSpareBytes, kMostBytes)) {
    throw InputError("the tokenizer's steps make a text of {} bytes longer than the limit of {} times that, or 1 GiB",
                     original_bytes, kMaxGrowth);
  }
}

}  // namespace ridge::text
