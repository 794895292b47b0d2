#include "perf/predict/fleet.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/arithmetic.h"
#include "base/error.h"
#include "report/numbers.h"

namespace ridge::perf {
namespace {

using report::metric;

// The times of a replica's steps at the requests' mean depths. Some are planned, when first needed, and the others lie
// on straight lines between those.
class StepTable {
 public:
  StepTable(Replica& replica, const RequestSize& size, int parallel, int max_rows)
      : replica_(replica), size_(size), parallel_(parallel), max_rows_(max_rows) {
    constexpr int kFewestRows = 16;
    for (int count = 1; count < parallel; count *= 2) batches_.insert(batches_.end(), {count, count * 3 / 2});
    for (int count = kFewestRows; count < max_rows; count *= 2) rows_.push_back(count);
    rows_.insert(rows_.end(), {size.prompt, 2 * size.prompt, size.prompt % max_rows});
    settle(batches_, parallel);
    settle(rows_, static_cast<int>(std::min<int64_t>(max_rows, int64_t{size.prompt} * parallel)));
    seconds_.resize(batches_.size() * rows_.size(), -1);
  }

  double operator()(int decoding, int prompt_rows) {
    return between(batches_, decoding, [&](size_t batch) {
      return between(rows_, prompt_rows, [&](size_t rows) {
        double& seconds = seconds_[batch * rows_.size() + rows];
        if (seconds < 0) seconds = plan(batches_[batch], rows_[rows]);
        return seconds;
      });
    });
  }

 private:
  static void settle(std::vector<int>& points, int most) {
    points.insert(points.end(), {0, most});
    std::erase_if(points, [&](int point) { return point > most; });
    std::ranges::sort(points);
    points.erase(std::ranges::unique(points).begin(), points.end());
  }

  template <class At>
  static double between(const std::vector<int>& points, int wanted, const At& at) {
    const size_t above = std::ranges::lower_bound(points, wanted) - points.begin();
    if (points[above] == wanted) return at(above);
    return std::lerp(at(above - 1), at(above),
                     1.0 * (wanted - points[above - 1]) / (points[above] - points[above - 1]));
  }

  // A corner of the table may be larger than any step. It is then the largest step, scaled.
  double plan(int decoding, int prompt_rows) {
    const int wanted_rows = decoding + prompt_rows;
    if (wanted_rows == 0) return 0;
    if (prompt_rows > 0) decoding = std::min(decoding, parallel_ - 1);
    prompt_rows = std::min(prompt_rows, max_rows_ - decoding);
    const graph::StepShape::Span row{size_.depth + size_.prompt + size_.tokens / 2, 1};
    graph::StepShape shape{std::vector(decoding, row), decoding};
    for (int spans = std::min<int>(ceil_div(prompt_rows, size_.prompt), parallel_ - decoding); spans > 0; --spans) {
      const int rows = prompt_rows / spans;
      shape.spans.push_back({size_.depth + std::max(size_.prompt - rows, 0) / 2, rows});
      shape.outputs += rows >= size_.prompt ? 1 : 0;
      prompt_rows -= rows;
    }
    shape.outputs = std::max<int64_t>(shape.outputs, 1);
    return replica_.step_seconds(shape) * wanted_rows / static_cast<double>(shape.rows());
  }

  Replica& replica_;
  RequestSize size_;
  int parallel_;
  int max_rows_;
  std::vector<int> batches_;
  std::vector<int> rows_;
  std::vector<double> seconds_;
};

// Empty if the latency is within the demand's limits.
std::string excess_of(const Latency& latency, const Demand& demand) {
  if (latency.first_token_seconds > demand.first_token_seconds.value_or(HUGE_VAL)) {
    return "the first token takes " + metric(latency.first_token_seconds, "s");
  }
  if (latency.per_token_seconds > demand.per_token_seconds.value_or(HUGE_VAL)) {
    return "each token takes " + metric(latency.per_token_seconds, "s");
  }
  return "";
}

// A server's pool, with room for so many whole requests.
engine::LoadOptions with_pool(engine::LoadOptions options, int parallel, int request_tokens) {
  options.parallel = parallel;
  const int64_t pool = std::max<int64_t>(options.context, parallel * round_up(request_tokens, graph::kPageTokens));
  options.cache_tokens = std::min<int64_t>(pool, engine::kMaxCacheTokens);
  return options;
}

}  // namespace

void check(const Demand& demand, const RequestSize& size, const engine::LoadOptions& options) {
  constexpr int kLongest = 1 << 20, kMostSteps = 1 << 14;
  if (size.prompt < 1 || size.tokens < 1) throw UsageError("a fleet's requests need -p and -n of 1 or more");
  const int tokens = size.depth + size.prompt + size.tokens;
  if (tokens > kLongest) throw UsageError("a fleet's requests may have {} tokens, not {}", kLongest, tokens);
  if (options.context != 0 && options.context < tokens) {
    throw UsageError("these requests need a context of {}, and -c is {}", tokens, options.context);
  }
  if (options.batch_rows > 0 && size.prompt / options.batch_rows > kMostSteps) {
    throw UsageError("-b {} cuts a fleet's prompt into more than {} steps", options.batch_rows, kMostSteps);
  }
  if (demand.parallel > kMaxFleetParallel) {
    throw UsageError("--parallel takes up to {} for a fleet, not {}", kMaxFleetParallel, demand.parallel);
  }
  if (std::isnan(demand.percentile) || demand.percentile < 50 || demand.percentile > 99) {
    throw UsageError("--percentile takes 50 to 99, not {}", demand.percentile);
  }
}

Fleet size_fleet(const Queue& queue, const Demand& demand) {
  constexpr double kIdleLoad = 1e-6, kPrecision = 1.002;
  const auto at = [&](double rate) { return latency_at(queue, rate, demand.percentile); };
  Fleet fleet{.most_rate = most_rate(queue)};
  double low = kIdleLoad * fleet.most_rate, high = kMostLoad * fleet.most_rate;
  fleet.idle = at(low);
  if (const std::string excess = excess_of(fleet.idle, demand); !excess.empty()) {
    fleet.obstacle = "even on an idle replica " + excess;
    return fleet;
  }
  if (excess_of(at(high), demand).empty()) low = high;
  while (high > low * kPrecision) {
    const double middle = std::sqrt(low * high);
    (excess_of(at(middle), demand).empty() ? low : high) = middle;
  }
  fleet.capacity = low;
  // A sample's latency does not fall quite evenly with the rate, so the count is tried.
  for (fleet.replicas = std::llround(std::ceil(demand.requests_per_s / low));;
       fleet.replicas += 1 + fleet.replicas / 100) {
    const double rate = demand.requests_per_s / static_cast<double>(fleet.replicas);
    fleet.loaded = rate <= kIdleLoad * fleet.most_rate ? fleet.idle : at(rate);
    if (excess_of(fleet.loaded, demand).empty()) return fleet;
  }
}

Fleet size_fleet(const Subject& subject, const Target& target, engine::LoadOptions options, const Layout& layout,
                 const RequestSize& size, const Demand& demand) {
  const int request_tokens = size.depth + size.prompt + size.tokens;
  options.context = std::max(options.context, request_tokens);
  options.parallel = demand.parallel;
  const backends::ProgramOptions steps = step_limits(subject, target, options);
  const auto replica_for = [&](int parallel) {
    return Replica(subject, target, with_pool(options, parallel, request_tokens), request_tokens + steps.max_rows,
                   layout);
  };
  const auto fits = [&](int parallel) {
    return target.free_bytes == 0 ||
           replica_for(parallel).accepted_context(with_pool(options, parallel, request_tokens)) != 0;
  };
  if (!fits(1)) return {.obstacle = "the model and one request do not fit in a replica"};
  int parallel = steps.max_spans;
  if (!fits(parallel)) {
    const auto counts = std::views::iota(1, parallel);
    parallel = static_cast<int>(std::ranges::partition_point(counts, fits) - counts.begin());
  }

  Replica replica = replica_for(parallel);
  StepTable table(replica, size, parallel, steps.max_rows);
  const bool plans_ahead = !target.is_cpu && layout.cards == 1 && options.enabled(engine::kPipelining);
  Fleet fleet = size_fleet(
      {size.prompt, size.tokens, parallel, steps.max_rows, plans_ahead, std::ref(table), replica.stages()}, demand);
  fleet.parallel = parallel;
  fleet.context = options.context;
  fleet.cache_tokens = with_pool(options, parallel, request_tokens).cache_tokens.value_or(0);
  return fleet;
}

}  // namespace ridge::perf
