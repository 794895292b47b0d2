#include "gpu/card_properties.h"

#include "base/error.h"

namespace ridge::gpu {
namespace {

hardware::SmLimits sm_limits_of(const Properties& properties) {
  hardware::SmLimits sm;
  try {
    sm = hardware::sm_limits(properties.compute_capability);
  } catch (const InputError&) {
    sm = hardware::known_cards().back().sm;  // a card newer than the table is most like its newest
  }
  sm.shared_bytes = properties.shared_bytes_per_sm;
  sm.shared_bytes_per_block = properties.shared_bytes_per_block;
  return sm;
}

}  // namespace

Properties properties_of(const hardware::Card& card) {
  return {.name = card.name,
          .compute_capability = card.compute_capability,
          .sm_count = card.sm_count,
          .shared_bytes_per_sm = card.sm.shared_bytes,
          .shared_bytes_per_block = card.sm.shared_bytes_per_block,
          .l2_bytes = card.l2_bytes,
          .memory_bytes = card.memory_bytes,
          .rated_bytes_per_s = card.memory_bytes_per_s,
          .clock_hz = card.clock_hz,
          .is_virtual = true};
}

hardware::Card card_of(const Properties& properties) {
  return {.id = properties.name,
          .name = properties.name,
          .compute_capability = properties.compute_capability,
          .sm_count = properties.sm_count,
          .clock_hz = properties.clock_hz,
          .memory_bytes = properties.memory_bytes,
          .memory_bytes_per_s = properties.rated_bytes_per_s,
          .l2_bytes = properties.l2_bytes,
          .sm = sm_limits_of(properties)};
}

}  // namespace ridge::gpu
