#pragma once

#include <string>
#include <vector>

#include "perf/predict/prediction.h"
#include "report/page.h"

// What the text and the page say of splits and fleets.
namespace ridge::perf {

// "one card", or "4 cards, tensor split, nvlink".
std::string layout_text(const Layout& layout);

// Cards that hold the same share a row.
report::Table cards_table(const Prediction& prediction);
report::Table layouts_table(const Prediction& prediction);
// A sentence.
std::string recommendation(const Prediction& prediction);

// "20 requests/s of ...": what was asked.
std::string demand_text(const Question& question, const Demand& demand);
// The answer, or why there is none.
std::vector<report::Figure> fleet_figures(const Prediction& prediction, const Fleet& fleet, const Demand& demand);

}  // namespace ridge::perf
