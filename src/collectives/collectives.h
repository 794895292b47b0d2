#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/common/collectives.h"
#include "collectives/link.h"

namespace ridge::collectives {

// In host memory. Terms are added in the order of the ranks, so a sum's bits do not depend on its size.
std::shared_ptr<backends::Collectives> over_link(std::shared_ptr<Link> link);

// Between cards, each rank on one of its own. When the link fails, the work that waits for other ranks ends, with
// results of no meaning.
std::shared_ptr<backends::Collectives> over_nccl(std::shared_ptr<Link> link);

// Why NCCL cannot be loaded; empty if it can.
std::string nccl_problem();

// What tells each NVIDIA card of this machine from every other in the world, by index. Empty without a driver.
std::vector<std::string> card_identities();

}  // namespace ridge::collectives
