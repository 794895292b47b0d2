#pragma once

#include "hardware/card.h"

namespace ridge::hardware {

// Dense operations of one SM in one cycle, never the sparse rating; 0 for a type that the card lacks. A compute
// capability newer than those known gets the rate of the nearest older one.
int flops_per_sm_cycle(const Card& card, NumberType type);

// SMs × operations a cycle × `clock_hz`.
double formula_flops_per_s(const Card& card, NumberType type, double clock_hz);

// Of the card's host link. Each doubles the rate.
int pcie_generation(int compute_capability);

// Figures for a card that nobody has probed: it reaches the same share of each published figure as `measured` does, and
// has the same latencies in cycles and the same overheads. Needs only the published fields of `card`.
Figures extrapolate(const Card& card, const Card& measured);

}  // namespace ridge::hardware
