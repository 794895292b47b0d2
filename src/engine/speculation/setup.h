#pragma once

#include <memory>

#include "backends/open.h"
#include "engine/placement.h"
#include "engine/speculation/speculator.h"

namespace ridge::engine {

inline constexpr backends::Lever kAdaptiveDrafts{"adaptive-drafts",
                                                 "verify only the drafts that pay; without it, always the most"};

inline constexpr backends::Lever kTimedDrafts{"timed-drafts",
                                              "let the clock choose drafts even where that changes rounding"};

// The drafter that the options ask for, or null. It comes before the model's placement, which gets the memory that is
// left, and it may change the model's graph and add to its storage. Throws InputError for a draft model of another
// vocabulary, or a model without the head that is asked for.
std::unique_ptr<Drafter> load_drafter(models::Model& model, const backends::OpenedDevice& device,
                                      const LoadOptions& options);

enum class GpuShare { kNone, kPart, kWhole };  // of the model

std::unique_ptr<Speculator> make_speculator(std::unique_ptr<Drafter> drafter, const models::Model& model,
                                            const backends::ProgramOptions& limits, GpuShare gpu,
                                            const LoadOptions& options);

}  // namespace ridge::engine
