#pragma once

#include "models/model.h"

namespace ridge::models {

// The model as it should run sequences of at most `context` tokens; 0 stands for the trained context. Only LongRoPE
// depends on that: it has other factors for sequences within the model's original context.
Model for_context(Model model, int context);

}  // namespace ridge::models
