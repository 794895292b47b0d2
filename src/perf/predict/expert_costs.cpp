// The times of the kernels that multiply by stacks of matrices. Tokens are taken to pick their experts at random.

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cuda/describe.h"
#include "backends/cuda/kernels/expert_parameters.h"
#include "graph/inspect.h"
#include "graph/split.h"
#include "perf/predict/cost_terms.h"

namespace ridge::perf {
namespace {

using namespace backends::cuda;
using enum Constant;

// Of the experts that the launch's node picks from, the share that this card holds.
double held_share(const CostTerms& terms, const KernelLaunch& launch) {
  const graph::Node& node = terms.step.graph.nodes[launch.node];
  const auto* experts = std::get_if<graph::Experts>(&node.operation);
  if (experts == nullptr) return 1;
  return static_cast<double>(experts->down.matrix->shape[2]) / graph::routed_experts(terms.step.graph, node);
}

Formula expert_matvec(const CostTerms& terms, const KernelLaunch& launch, const KernelWork& work) {
  const auto params = parameters_of<ExpertMatvecParams>(launch);
  double slices = 0;  // of an SM
  for (double held = held_share(terms, launch); const Bank& bank : params.banks) {
    // The bank after the first is the shared expert, which every token takes.
    slices += std::exchange(held, 1) * params.tokens * bank.picks * bank.row_tiles * bank.slices / terms.sms();
  }
  const bool routes = params.phase == ExpertPhase::kUp;  // and so cannot fetch its weights early
  return {{terms.start(kExpertOverlapped, kExpertAlone), terms.cycles(kExpertRouted, routes)},
          {{terms.reading(kOne, work.own.weight_bytes)}, {terms.cycles(kExpertSlice, slices)}}};
}

Formula grouped_matmul(const CostTerms& terms, const KernelLaunch& launch, const KernelWork& work) {
  const auto params = parameters_of<GroupedParams>(launch);
  const graph::Node& node = terms.step.graph.nodes[launch.node];
  const auto rows = static_cast<double>(graph::runs_on_outputs(terms.step.graph, node) ? terms.step.shape.outputs
                                                                                       : terms.step.shape.rows());
  const auto* experts = std::get_if<graph::Experts>(&node.operation);
  const double picks_of_a_row = experts != nullptr ? held_share(terms, launch) * experts->routing.used : params.heads;
  const double held = experts != nullptr ? static_cast<double>(experts->down.matrix->shape[2]) : params.heads;
  const double members = held * (1 - std::pow(1 - picks_of_a_row / held, rows));
  const double picks = rows * picks_of_a_row;
  // A member's last tile is half full on average, and its last step of tokens likewise.
  const double tiles = std::max(members, picks / params.tile_tokens + members / 2);
  const double tokens = std::max(picks + members * kTileTokenStep / 2, members * kTileTokenStep);
  const double slices = 1.0 * params.row_tiles * params.staged.slices / terms.sms();  // of a warp, for each tile
  return {{terms.cycles(kGroupedStart)},
          {{terms.reading(kGroupedByte, work.own.weight_bytes)},
           terms.tensor_limit(slices * tokens * 2 * kTileRows * kSliceColumns),
           {terms.cycles(kGroupedSlice, slices * tiles), terms.cycles(kGroupedToken, slices * tokens),
            terms.cycles(kGroupedStore, tokens * params.row_tiles / terms.sms())}}};
}

}  // namespace

std::optional<Formula> expert_formula(const CostTerms& terms, const KernelLaunch& launch, const KernelWork& work) {
  if (launch.name.starts_with("expert_matvec")) return expert_matvec(terms, launch, work);
  if (launch.name.starts_with("grouped_matmul")) return grouped_matmul(terms, launch, work);
  if (launch.name != "route") return std::nullopt;
  return Formula{{terms.cycles(kRoute), terms.cycles(kRoutePick, parameters_of<RouteParams>(launch).routing.used)}};
}

}  // namespace ridge::perf
