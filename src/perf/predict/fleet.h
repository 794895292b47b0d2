#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "perf/predict/queue.h"
#include "perf/predict/replica.h"

namespace ridge::perf {

// No replica is given more of the rate at which its queue would grow without end.
inline constexpr double kMostLoad = 0.9;
inline constexpr int kMaxFleetParallel = 1024;

// What a fleet has to serve.
struct Demand {
  double requests_per_s = 0;
  std::optional<double> first_token_seconds;
  std::optional<double> per_token_seconds;
  double percentile = 90;  // of requests, for each limit
  int parallel = 0;        // the most replies in a replica's batch; 0 takes the server's default
};

// Like replicas behind a balancer.
struct Fleet {
  int64_t replicas = 0;  // 0 if no number of them would do
  std::string obstacle;  // then why, as a clause

  // How to start each: --parallel, -c and --cache-tokens.
  int parallel = 0;
  int context = 0;
  int64_t cache_tokens = 0;

  double capacity = 0;   // the requests a second that one serves within the limits
  double most_rate = 0;  // and those that it serves at any latency
  Latency idle;          // of a request that is alone
  Latency loaded;        // at the demand
};

// The sizes of every request. `depth` tokens before its prompt come from the prefix cache.
struct RequestSize {
  int depth = 0;
  int prompt = 0;
  int tokens = 0;
};

// Throws UsageError for a demand or a size out of range.
void check(const Demand& demand, const RequestSize& size, const engine::LoadOptions& options);

// Fills in all but how to start a replica.
Fleet size_fleet(const Queue& queue, const Demand& demand);

Fleet size_fleet(const Subject& subject, const Target& target, engine::LoadOptions options, const Layout& layout,
                 const RequestSize& size, const Demand& demand);

}  // namespace ridge::perf
