#include "hardware/card.h"

#include <algorithm>
#include <cctype>
#include <vector>

#include "base/error.h"
#include "base/spelling.h"
#include "hardware/extrapolate.h"
#include "hardware/profile.h"

namespace ridge::hardware {
namespace {

constexpr int kKiB = 1024;

// A card in the units of its data sheet. docs/cards.md gives the source of each figure.
struct DataSheet {
  std::string_view id;
  std::string_view name;
  int compute_capability;
  int sm_count;
  int boost_mhz;
  int memory_gib;
  int memory_gb_per_s;
  int l2_mib;
};

// clang-format off
constexpr DataSheet kDataSheets[] = {
    {"t4",        "NVIDIA T4",                75,  40, 1590,  16,  320,   4},
    {"a100-40gb", "NVIDIA A100 SXM 40 GB",    80, 108, 1410,  40, 1555,  40},
    {"a100-80gb", "NVIDIA A100 SXM 80 GB",    80, 108, 1410,  80, 2039,  40},
    {"rtx-3060",  "NVIDIA GeForce RTX 3060",  86,  28, 1777,  12,  360,   3},
    {"rtx-3090",  "NVIDIA GeForce RTX 3090",  86,  82, 1695,  24,  936,   6},
    {"l4",        "NVIDIA L4",                89,  58, 2040,  24,  300,  48},
    {"l40s",      "NVIDIA L40S",              89, 142, 2520,  48,  864,  96},
    {"rtx-4090",  "NVIDIA GeForce RTX 4090",  89, 128, 2520,  24, 1008,  72},
    {"h100-pcie", "NVIDIA H100 PCIe",         90, 114, 1755,  80, 2039,  50},
    {"h100-sxm",  "NVIDIA H100 SXM",          90, 132, 1980,  80, 3352,  50},
    {"h200",      "NVIDIA H200 SXM",          90, 132, 1980, 141, 4800,  60},
    {"b200",      "NVIDIA B200",             100, 148, 1965, 180, 7700, 126},
    {"rtx-5090",  "NVIDIA GeForce RTX 5090", 120, 170, 2407,  32, 1792,  96},
    {"gb10",      "NVIDIA GB10",             121,  48, 2418, 128,  273,  24},
};
// clang-format on

Card make_card(const DataSheet& sheet) {
  const std::optional<Profile> profile = built_in_profile(sheet.id);
  return {.id = std::string(sheet.id),
          .name = std::string(sheet.name),
          .compute_capability = sheet.compute_capability,
          .sm_count = sheet.sm_count,
          .clock_hz = sheet.boost_mhz * 1e6,
          .memory_bytes = static_cast<uint64_t>(sheet.memory_gib) << 30,
          .memory_bytes_per_s = sheet.memory_gb_per_s * 1e9,
          .l2_bytes = static_cast<int64_t>(sheet.l2_mib) << 20,
          .sm = sm_limits(sheet.compute_capability),
          .figures = profile ? profile->card.figures : Figures{},
          .measured = profile.has_value()};
}

// Lower case without punctuation, so that "RTX 4090" and "rtx4090" both find rtx-4090.
std::string plain_spelling(std::string_view id) {
  std::string plain;
  for (const unsigned char c : id) {
    if (c != '-' && c != '_' && c != ' ') plain += static_cast<char>(std::tolower(c));
  }
  return plain;
}

const Card* card_with_id(std::string_view id) {
  for (const Card& card : known_cards()) {
    if (plain_spelling(card.id) == plain_spelling(id)) return &card;
  }
  return nullptr;
}

// An id wins over a file of the same name, which "./" reaches.
bool names_a_file(std::string_view text) {
  std::error_code ignored;
  return card_with_id(text) == nullptr &&
         (text.find_first_of("./") != std::string_view::npos || std::filesystem::exists(text, ignored));
}

// The ids that contain `wanted`, or else those that the fewest edits reach.
std::string nearest_ids(const std::string& wanted) {
  std::string nearest;
  size_t least = SIZE_MAX;
  for (const Card& card : known_cards()) {
    const std::string id = plain_spelling(card.id);
    const size_t distance = id.find(wanted) != std::string::npos ? 0 : edit_distance(wanted, id);
    if (distance == least) nearest += ", " + card.id;
    if (distance < least) nearest = card.id;
    least = std::min(least, distance);
  }
  return nearest;
}

// Since Ampere the driver keeps 1 KB of each block's shared memory.
SmLimits ampere_or_later(int max_warps, int max_blocks, int shared_kib, int max_cluster_blocks) {
  return {.max_warps = max_warps,
          .max_blocks = max_blocks,
          .shared_bytes = shared_kib * kKiB,
          .shared_bytes_per_block = (shared_kib - 1) * kKiB,
          .reserved_shared_bytes = kKiB,
          .shared_granule_bytes = 128,
          .max_cluster_blocks = max_cluster_blocks};
}

}  // namespace

std::span<const Card> known_cards() {
  static const std::vector<Card> kCards = [] {
    std::vector<Card> cards;
    for (const DataSheet& sheet : kDataSheets) cards.push_back(make_card(sheet));
    const Card& reference = *std::ranges::find(cards, "h100-sxm", &Card::id);
    for (Card& card : cards) {
      if (!card.measured) card.figures = extrapolate(card, reference);
    }
    return cards;
  }();
  return kCards;
}

const Card& find_card(std::string_view id) {
  if (const Card* card = card_with_id(id)) return *card;
  throw UsageError("unknown card '{}' (nearest: {}); `ridge gpus` lists them all", id, nearest_ids(plain_spelling(id)));
}

Card resolve_card(std::string_view id_or_path) {
  if (!names_a_file(id_or_path)) return find_card(id_or_path);
  Profile profile = load_profile(id_or_path);
  if (!profile.is_gpu) throw InputError("{} is the profile of a CPU, and a GPU's is needed", id_or_path);
  return std::move(profile.card);
}

Profile resolve_profile(std::string_view id_or_path) {
  if (names_a_file(id_or_path)) return load_profile(id_or_path);
  const std::string& id = find_card(id_or_path).id;
  if (std::optional<Profile> profile = built_in_profile(id)) return std::move(*profile);
  throw UsageError("Ridge has no profile of {0}: its figures are extrapolated, and `ridge gpus {0}` shows them", id);
}

SmLimits sm_limits(int compute_capability) {
  switch (compute_capability) {
    case 75:
      return {.max_warps = 32,
              .max_blocks = 16,
              .shared_bytes = 64 * kKiB,
              .shared_bytes_per_block = 64 * kKiB,
              .shared_granule_bytes = 256};
    case 80:
      return ampere_or_later(64, 32, 164, 1);
    case 86:
      return ampere_or_later(48, 16, 100, 1);
    case 89:
      return ampere_or_later(48, 24, 100, 1);
    case 90:
    case 100:
      return ampere_or_later(64, 32, 228, 8);
    case 120:
    case 121:
      return ampere_or_later(48, 24, 100, 8);
    default:
      throw InputError("the limits of compute capability {}.{} are unknown", compute_capability / 10,
                       compute_capability % 10);
  }
}

int tensor_flops_per_sm_cycle(int compute_capability, bool geforce) {
  if (compute_capability < 70) return 0;
  if (compute_capability == 80) return 2048;
  if (compute_capability >= 90 && compute_capability < 100) return 4096;
  if (compute_capability >= 100 && compute_capability < 120) return 8192;
  return geforce ? 512 : 1024;
}

}  // namespace ridge::hardware
