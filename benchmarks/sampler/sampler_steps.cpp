// Times whole decode steps under each sampler, in turns on one load: sampler_steps MODEL DEVICE SEQUENCES TOKENS ROUNDS

#include <fmt/core.h>

#include <string>
#include <vector>

#include "engine/runtime.h"
#include "perf/bench.h"

namespace ridge {
namespace {

struct Row {
  std::string name;
  backends::Sampling sampling;
  engine::Request samplers;
};

std::vector<Row> rows() {
  const std::vector<std::pair<std::string, engine::Request>> samplers{
      {"the defaults", {}},
      {"penalties, DRY and a bias", {.penalties = {.repeat = 1.1F}, .biases = {{70, 1}}, .dry = {0.8F}}},
      {"top-n-sigma 1", {.shaping = {.top_n_sigma = 1}}},
      {"typical 0.9", {.shaping = {.typical_p = 0.9F}}},
      {"typical 0.9 and a penalty", {.penalties = {.repeat = 1.1F}, .shaping = {.typical_p = 0.9F}}},
      {"XTC", {.shaping = {.xtc_probability = 1}}},
      {"all of these",
       {.penalties = {.repeat = 1.1F},
        .biases = {{70, 1}},
        .dry = {0.8F},
        .shaping = {.top_n_sigma = 4, .typical_p = 0.9F, .xtc_probability = 1}}}};
  std::vector<Row> all{{"greedy"}, {"no filter", {0.8F}}, {"top-p alone", {0.8F, 0, 0.95F}}};
  for (const int top_k : {40, 0}) {
    for (const auto& [name, request] : samplers) {
      all.push_back({fmt::format("{}, top-k {}", name, top_k), {0.8F, top_k, 0.95F, 0.05F}, request});
    }
  }
  all.push_back({"top-k 1000", {0.8F, 1000, 0.95F, 0.05F}});
  for (const int version : {1, 2}) {
    all.push_back({fmt::format("Mirostat {}", version), {0.8F}, {.shaping = {.mirostat = version}}});
  }
  return all;
}

void measure(const std::string& path, const std::string& device, int sequences, int tokens, int rounds) {
  const models::Model model = models::build_model(format::ModelFile::open(path));
  engine::Runtime runtime(model, {.device = device, .context = 512, .parallel = sequences});
  const std::vector<Row> all = rows();
  std::vector<perf::Bench> sides;
  sides.reserve(all.size());
  for (const Row& row : all) sides.emplace_back(runtime, row.sampling, Progress()).use_samplers(row.samplers);
  const perf::Workload workload{.kind = perf::Workload::Kind::kDecode, .tokens = tokens, .parallel = sequences};
  const auto samples = perf::measure_in_turns(sides, workload, rounds);
  const auto step_us = [&](size_t row) { return 1e6 * sequences / perf::summarize(samples[row]).median; };
  for (size_t row = 0; row < all.size(); ++row) {
    fmt::print("{:<36}{:9.1f} us a step, {:+7.1f} beside greedy\n", all[row].name, step_us(row),
               step_us(row) - step_us(0));
  }
}

}  // namespace
}  // namespace ridge

int main(int argc, char** argv) {
  try {
    if (argc != 6) throw std::invalid_argument("usage: sampler_steps MODEL DEVICE SEQUENCES TOKENS ROUNDS");
    ridge::measure(argv[1], argv[2], std::stoi(argv[3]), std::stoi(argv[4]), std::stoi(argv[5]));
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
