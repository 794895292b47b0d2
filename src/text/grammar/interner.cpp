#include "text/grammar/interner.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ridge::text::grammar {

size_t hash_bytes(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace ridge::text::grammar
