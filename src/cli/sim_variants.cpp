#include "cli/sim_variants.h"

#include <algorithm>
#include <charconv>
#include <functional>

#include "base/ascii.h"
#include "base/error.h"
#include "cli/quantities.h"

namespace ridge::cli {
namespace {

using vgpu::tools::Run;
using vgpu::tools::Simulation;

constexpr size_t kMaxRuns = 16;

gpu::Dim3 parse_extent(std::string_view flag, const std::string& text) {
  std::array<uint32_t, 3> sizes = {1, 1, 1};
  const char* at = text.c_str();
  for (uint32_t& size : sizes) {
    while (*at == ' ') ++at;
    const auto [stop, error] = std::from_chars(at, text.data() + text.size(), size);
    if (error != std::errc() || size == 0) break;
    if (*stop == '\0') return {sizes[0], sizes[1], sizes[2]};
    if (*stop != ',' && *stop != 'x') break;
    at = stop + 1;
  }
  throw UsageError("{} takes one to three sizes from 1 to {}, as in 256 or 16,16, not '{}'", flag, UINT32_MAX, text);
}

// A file's name is never split.
std::vector<std::string> split(const std::vector<std::string>& texts, char separator) {
  std::vector<std::string> items;
  for (std::string_view rest : texts) {
    std::error_code ignored;
    const bool is_file = std::filesystem::exists(rest, ignored);
    for (size_t end = 0; !is_file && (end = rest.find(separator)) != std::string_view::npos;
         rest.remove_prefix(end + 1)) {
      items.emplace_back(rest.substr(0, end));
    }
    items.emplace_back(rest);
  }
  return items;
}

std::vector<std::string> card_names(const std::vector<std::string>& texts) {
  std::vector<std::string> names;
  for (const std::string& name : split(texts, ',')) {
    if (!equal_ignoring_case(name, "all")) {
      names.push_back(name);
      continue;
    }
    for (const hardware::Card& card : hardware::known_cards()) names.push_back(card.id);
  }
  return names;
}

int checked_registers(int registers) {
  if (registers >= 1 && registers <= hardware::kMaxRegistersPerThread) return registers;
  throw UsageError("--registers must be from 1 to {}, not {}", hardware::kMaxRegistersPerThread, registers);
}

// One thing that may differ between the runs on a card.
struct Setting {
  std::string flag;
  std::string label;  // before the value
  std::vector<std::string> values;
  std::function<void(Simulation&, const std::string&)> apply;
};

std::vector<Setting> settings_of(const SimVariants& variants) {
  std::vector<std::string> files = {variants.file};
  files.insert(files.end(), variants.other_files.begin(), variants.other_files.end());
  std::vector<std::string> registers;
  registers.reserve(variants.registers.size());
  for (const int count : variants.registers) registers.push_back(std::to_string(checked_registers(count)));
  std::vector<Setting> settings = {
      {"FILE with --against", "", files, [](Simulation& s, const std::string& text) { s.file = text; }},
      {"--kernel", "", variants.kernels, [](Simulation& s, const std::string& text) { s.kernel = text; }},
      {"--grid", "grid ", variants.grids,
       [](Simulation& s, const std::string& text) { s.grid = parse_extent("--grid", text); }},
      {"--block", "block ", variants.blocks,
       [](Simulation& s, const std::string& text) { s.block = parse_extent("--block", text); }},
      {"--shared", "shared ", variants.shared,
       [](Simulation& s, const std::string& text) { s.dynamic_shared_bytes = parse_shared_size(text); }},
      {"--registers", "registers ", registers,
       [](Simulation& s, const std::string& text) { s.registers = std::stoi(text); }},
      {"--cluster", "cluster ", variants.clusters,
       [](Simulation& s, const std::string& text) { s.cluster = parse_extent("--cluster", text); }},
  };
  for (size_t i = 0; i < variants.arguments.size(); ++i) {
    settings.push_back({fmt::format("argument {}", i), fmt::format("arg{}=", i), split({variants.arguments[i]}, '|'),
                        [](Simulation& s, const std::string& text) { s.arguments.push_back(text); }});
  }
  std::erase_if(settings, [](const Setting& setting) { return setting.values.empty(); });
  return settings;
}

size_t runs_on_each_card(const std::vector<Setting>& settings) {
  const Setting& longest = *std::ranges::max_element(settings, {}, [](const Setting& s) { return s.values.size(); });
  for (const Setting& setting : settings) {
    if (setting.values.size() == 1 || setting.values.size() == longest.values.size()) continue;
    throw UsageError("{} has {} values and {} has {}; each run takes the next of both, so give as many, or one",
                     longest.flag, longest.values.size(), setting.flag, setting.values.size());
  }
  return longest.values.size();
}

}  // namespace

std::vector<Run> plan_runs(const SimVariants& variants, const Simulation& common) {
  if (variants.cards.empty()) throw UsageError("--gpu is required; `ridge gpus` lists the cards");
  if (variants.grids.empty()) throw UsageError("--grid is required");
  if (variants.blocks.empty()) throw UsageError("--block is required");
  const std::vector<std::string> cards = card_names(variants.cards);
  const std::vector<Setting> settings = settings_of(variants);
  const size_t count = runs_on_each_card(settings);
  if (count * cards.size() > kMaxRuns) {
    throw UsageError("at most {} runs can be compared, and this asks for {}", kMaxRuns, count * cards.size());
  }
  std::vector<Run> runs;
  for (const std::string& id : cards) {
    const hardware::Card card = hardware::resolve_card(id);
    for (size_t i = 0; i < count; ++i) {
      Run& run = runs.emplace_back(Run{.label = cards.size() > 1 ? card.id : "", .simulation = common, .card = card});
      for (const auto& [flag, label, values, apply] : settings) {
        apply(run.simulation, values[i % values.size()]);
        if (values.size() > 1) run.label += fmt::format("{}{}{}", run.label.empty() ? "" : ", ", label, values[i]);
      }
    }
  }
  return runs;
}

}  // namespace ridge::cli
