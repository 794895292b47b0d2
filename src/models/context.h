#pragma once

#include "models/model.h"

namespace ridge::models {

// As build_model(file), for sequences of at most `context` tokens; 0 stands for the trained context. Only a model with
// LongRoPE scaling depends on it.
Model build_model(const format::ModelFile& file, int context);

}  // namespace ridge::models
