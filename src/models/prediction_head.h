#pragma once

#include "models/model.h"

namespace ridge::models {

// The model's multi-token prediction head, as a model of one layer. It receives the model's last hidden state at one
// position, embeds the token at the next, and gives the logits of the token after that.
//
// From then on the model's graph carries that hidden state for every row. Throws InputError if it has no such head.
Model take_prediction_head(Model& model);

}  // namespace ridge::models
