#pragma once

#include <functional>
#include <future>
#include <vector>

#include "collectives/collectives.h"

namespace ridge::test {

// Runs work(link) on a thread for each rank, and throws what rank 0 threw, or else the first that did.
inline void on_ranks(int ranks, const std::function<void(const std::shared_ptr<collectives::Link>&)>& work) {
  std::vector<std::future<void>> results;
  for (const auto& link : collectives::link_threads(ranks)) {
    results.push_back(std::async(std::launch::async, [link, &work] {
      try {
        work(link);
      } catch (const std::exception& error) {
        link->fail(error.what());
        throw;
      }
    }));
  }
  for (auto& result : results) result.get();
}

}  // namespace ridge::test
