#pragma once

#include <functional>
#include <span>
#include <vector>

namespace ridge::perf {

// One server under requests of one size, which it schedules as engine::plan_step does.
struct Queue {
  int prompt = 1;  // tokens to read of each request
  int tokens = 1;  // in each reply; the step that ends the prompt gives the first
  int parallel = 1;
  int max_rows = 1;          // of a step; at least `parallel`
  bool plans_ahead = false;  // whether a step is planned as the one before it starts, as on a GPU
  // Of a step with a row for each of so many replies, and so many rows of prompts.
  std::function<double(int decoding, int prompt_rows)> step_seconds;
  int stages = 1;  // of a pipeline, which overlaps the steps that give no token
};

// The moments of a request's tokens.
struct Served {
  double first_token = 0;
  double last_token = 0;
};

// `arrivals` is in order.
std::vector<Served> serve(const Queue& queue, std::span<const double> arrivals);

struct Latency {
  double first_token_seconds = 0;  // from arriving
  double per_token_seconds = 0;    // a reply's time after its first token, over its other tokens
};

// What `percentile` percent of requests stay within, when `rate` arrive in a second at random. The seed is fixed.
Latency latency_at(const Queue& queue, double rate, double percentile);

// Requests a second, when there are always some waiting.
double most_rate(const Queue& queue);

}  // namespace ridge::perf
