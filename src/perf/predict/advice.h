#pragma once

#include <optional>

#include "perf/predict/prediction.h"

namespace ridge::perf {

// Predicts every layout that the question leaves open, and gives the one that it names, or else the best, with all of
// them in Prediction::layouts. Nothing if the target cannot have the question's link. Throws as predict() does.
std::optional<Prediction> advise(const Subject& subject, const Target& target, const Question& question);

}  // namespace ridge::perf
