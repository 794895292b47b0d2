#pragma once

#include "gpu/device.h"
#include "hardware/card.h"

namespace ridge::gpu {

// What a driver would report of the card. It counts as virtual.
Properties properties_of(const hardware::Card& card);

// With what the driver reports, and no figures. The SM's other limits are those of its compute capability.
hardware::Card card_of(const Properties& properties);

}  // namespace ridge::gpu
