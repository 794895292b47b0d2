#include "engine/request.h"

namespace ridge::engine {
namespace {

// SplitMix64's step and output function.
constexpr uint64_t kGoldenGamma = 0x9e3779b97f4a7c15;
uint64_t mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace

DraftStats& DraftStats::operator+=(const DraftStats& other) {
  steps += other.steps;
  drafted += other.drafted;
  accepted += other.accepted;
  saved_seconds += other.saved_seconds;
  return *this;
}

float draw_for(uint64_t seed, int position) {
  return static_cast<float>(mix(mix(seed) + kGoldenGamma * (position + 1)) >> 40) * 0x1p-24F;
}

}  // namespace ridge::engine
