#pragma once

#include <memory>

#include "engine/speculation/drafter.h"

namespace ridge::engine {

// Finds the longest earlier occurrence of a sequence's last tokens, and drafts what followed it. It scores its guess at
// every token, drafted or not, so it knows its acceptance without spending a step on it.
std::unique_ptr<Drafter> make_lookup_drafter();

}  // namespace ridge::engine
