#include "perf/predict/queue.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <random>

#include "engine/pacing.h"

namespace ridge::perf {
namespace {

// Requests are alike and served oldest first, so they end their prompts and their replies in the order of arrival.
class Simulation {
 public:
  Simulation(const Queue& queue, std::span<const double> arrivals)
      : queue_(queue),
        arrivals_(arrivals),
        pacer_(queue.parallel, queue.max_rows),
        served_(arrivals.size()),
        last_steps_(arrivals.size()) {}

  std::vector<Served> run() && {
    while (finished_ < arrivals_.size()) {
      if (finished_ == prompted_ && arrivals_[prompted_] > planned_) {
        planned_ = now_ = std::max(now_, arrivals_[prompted_]);
      }
      step();
    }
    return std::move(served_);
  }

 private:
  int decoding() const { return static_cast<int>(prompted_ - finished_); }

  // The requests that have come and have a place, and whose prompts have not ended.
  int64_t reading() const {
    const auto places = arrivals_.subspan(prompted_).first(
        std::min<size_t>(arrivals_.size() - prompted_, queue_.parallel - decoding()));
    return std::ranges::upper_bound(places, planned_) - places.begin();
  }

  // Steps that only decode are all alike, until a reply ends or another request is seen.
  int64_t steps_alike(double seconds) const {
    const int64_t to_end = last_steps_[finished_] - steps_;
    if (prompted_ == arrivals_.size() || decoding() == queue_.parallel) return to_end;
    const double to_next = std::ceil((arrivals_[prompted_] - now_) / seconds) + (queue_.plans_ahead ? 1 : 0);
    return static_cast<int64_t>(std::clamp(to_next, 1.0, static_cast<double>(to_end)));
  }

  void step() {
    const int64_t readers = reading();
    const auto rows = static_cast<int>(std::min<int64_t>(readers * queue_.prompt - read_, pacer_.rows() - decoding()));
    const bool gives_tokens = decoding() > 0 || read_ + rows >= queue_.prompt;
    const double seconds = queue_.step_seconds(decoding(), rows) / (gives_tokens ? 1 : queue_.stages);
    const int64_t count = rows > 0 ? 1 : steps_alike(seconds);
    pacer_.after_step(decoding() + rows, seconds, decoding() + readers > 1);
    steps_ += count;
    now_ += static_cast<double>(count) * seconds;
    planned_ = queue_.plans_ahead ? now_ - seconds : now_;
    for (read_ += rows; read_ >= queue_.prompt; read_ -= queue_.prompt, ++prompted_) {
      served_[prompted_].first_token = now_;
      last_steps_[prompted_] = steps_ + queue_.tokens - 1;
    }
    for (; finished_ < prompted_ && last_steps_[finished_] <= steps_; ++finished_) served_[finished_].last_token = now_;
    // A prompt that is under way was seen long ago, whatever rounding says.
    if (read_ > 0) planned_ = std::max(planned_, arrivals_[prompted_]);
  }

  const Queue& queue_;
  std::span<const double> arrivals_;
  engine::Pacer pacer_;
  std::vector<Served> served_;
  std::vector<int64_t> last_steps_;
  size_t finished_ = 0;  // requests before this one have ended
  size_t prompted_ = 0;  // and those from there to this one are decoding
  int read_ = 0;         // of that one's prompt
  int64_t steps_ = 0;
  double now_ = 0;
  double planned_ = 0;  // the next step has the requests that had come by then
};

// Fewer where each takes many steps, but enough to fill the batch many times over. A high percentile is worth more
// steps: it lies in the rare long queues, which a short sample misses.
size_t sample_size(const Queue& queue, double percentile = 50) {
  constexpr int kMost = 20'000, kLeast = 2'000, kBatches = 20;
  const int steps = percentile > 90 ? 2'000'000 : 100'000;
  const int affordable = steps / (queue.prompt / queue.max_rows + 1);
  return std::max(std::clamp(affordable, kLeast, kMost), kBatches * queue.parallel);
}

double percentile_of(std::vector<double> values, double percentile) {
  const auto place = values.begin() + std::lround(percentile / 100 * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

}  // namespace

std::vector<Served> serve(const Queue& queue, std::span<const double> arrivals) {
  return Simulation(queue, arrivals).run();
}

Latency latency_at(const Queue& queue, double rate, double percentile) {
  std::vector<double> arrivals(sample_size(queue, percentile));
  std::mt19937_64 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): an answer has to repeat
  double time = 0;
  for (double& arrival : arrivals) arrival = time -= std::log1p(-0x1p-53 * static_cast<double>(random() >> 11));
  // The sample has exactly the rate.
  for (double& arrival : arrivals) arrival *= static_cast<double>(arrivals.size()) / rate / time;

  const std::vector<Served> served = serve(queue, arrivals);
  std::vector<double> first_tokens, per_tokens;
  // The first find the server empty, and the last see it empty again.
  const size_t margin = arrivals.size() / 20;
  for (size_t i = margin; i + margin < arrivals.size(); ++i) {
    first_tokens.push_back(served[i].first_token - arrivals[i]);
    per_tokens.push_back((served[i].last_token - served[i].first_token) / std::max(queue.tokens - 1, 1));
  }
  return {percentile_of(std::move(first_tokens), percentile), percentile_of(std::move(per_tokens), percentile)};
}

double most_rate(const Queue& queue) {
  const std::vector<double> arrivals(sample_size(queue));
  return static_cast<double>(arrivals.size()) / serve(queue, arrivals).back().last_token;
}

}  // namespace ridge::perf
