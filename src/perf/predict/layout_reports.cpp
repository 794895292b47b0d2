#include "perf/predict/layout_reports.h"

#include <fmt/core.h>

#include "report/numbers.h"

namespace ridge::perf {
namespace {

using report::Align;
using report::grouped;
using report::metric;
using report::rounded;

std::string size_text(uint64_t bytes) { return metric(static_cast<double>(bytes), "B"); }

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", grouped(count), noun, count == 1 ? "" : "s");
}

report::Table table_of(const char* first, std::initializer_list<const char*> figures) {
  report::Table table{{{first}}};
  for (const char* title : figures) table.columns.push_back({title, Align::kRight});
  return table;
}

std::vector<std::string> speed_row(const Prediction& each) {
  const auto speed = [](const std::optional<Speed>& phase) { return phase ? rounded(phase->tokens_per_s) : "-"; };
  const auto share = [](const std::optional<Speed>& phase) {
    return phase && phase->exchanging > 0 ? report::percent(phase->exchanging) : "-";
  };
  const char* fits = each.fits == true ? "yes" : "no";
  return {layout_text(each.layout), each.fits ? fits : "?", size_text(each.memory.total()),
          speed(each.decode),       share(each.decode),     speed(each.prefill),
          share(each.prefill)};
}

std::vector<std::string> fleet_row(const Prediction& each, const Fleet& fleet) {
  if (fleet.replicas == 0) return {layout_text(each.layout), "-", "-", "-", "-", "-", fleet.obstacle};
  return {layout_text(each.layout),
          grouped(fleet.replicas),
          grouped(each.fleet_cards()),
          rounded(fleet.capacity),
          metric(fleet.loaded.first_token_seconds, "s"),
          metric(fleet.loaded.per_token_seconds, "s"),
          ""};
}

}  // namespace

std::string layout_text(const Layout& layout) {
  if (!layout.link) return "one card";
  return fmt::format("{} cards, {} split, {}", layout.cards, name_of(layout.split), layout.link->name());
}

report::Table cards_table(const Prediction& prediction) {
  report::Table table = table_of("card", {"memory", "weights", "cache", "work", "driver"});
  const std::vector<MemoryUse>& cards = prediction.cards;
  for (size_t first = 0, last = 0; first < cards.size(); first = ++last) {
    const MemoryUse& use = cards[first];
    while (last + 1 < cards.size() && cards[last + 1] == use) ++last;
    table.rows.push_back({first == last ? std::to_string(first) : fmt::format("{}-{}", first, last),
                          size_text(use.total()), size_text(use.weights), size_text(use.cache), size_text(use.work),
                          size_text(use.driver)});
  }
  return table;
}

report::Table layouts_table(const Prediction& prediction) {
  report::Table table =
      prediction.fleet
          ? table_of("replica", {"replicas", "cards", "requests/s each", "first token", "per token"})
          : table_of("layout", {"fits", "a card", "decode tokens/s", "exchanging", "prefill tokens/s", "exchanging"});
  if (prediction.fleet) table.columns.push_back({""});
  for (const Prediction& each : prediction.layouts) {
    table.rows.push_back(each.fleet ? fleet_row(each, *each.fleet) : speed_row(each));
  }
  return table;
}

std::string recommendation(const Prediction& prediction) {
  const Prediction& best = prediction.layouts.at(prediction.recommended);
  if (best.fleet && best.fleet->replicas == 0) return "No fleet of these replicas can serve that, however large.";
  return fmt::format("Recommended: {}: {}.", layout_text(best.layout), prediction.reason);
}

std::string demand_text(const Question& question, const Demand& demand) {
  std::string text = fmt::format("{} requests/s, of {} tokens in and {} out", rounded(demand.requests_per_s),
                                 grouped(question.prompt), grouped(question.tokens));
  if (question.depth > 0) text += fmt::format(", after {} cached", grouped(question.depth));
  if (demand.first_token_seconds) text += "; first token within " + metric(*demand.first_token_seconds, "s");
  if (demand.per_token_seconds) text += "; each token within " + metric(*demand.per_token_seconds, "s");
  return text;
}

std::vector<report::Figure> fleet_figures(const Prediction& prediction, const Fleet& fleet, const Demand& demand) {
  if (fleet.replicas == 0) return {{"Fleet", "none", fleet.obstacle}};
  const auto latency = [&](const char* label, double Latency::* time) {
    return report::Figure{label, metric(fleet.loaded.*time, "s"),
                          fmt::format("or less for {}% of requests; {} on an idle replica", demand.percentile,
                                      metric(fleet.idle.*time, "s"))};
  };
  const double load = demand.requests_per_s / static_cast<double>(fleet.replicas) / fleet.most_rate;
  const Layout& layout = prediction.layout;
  const std::string split = layout.cards > 1 ? fmt::format("--split {} ", name_of(layout.split)) : "";
  return {
      {"Fleet", counted(fleet.replicas, "replica"),
       fmt::format("{} in all, at {} of their most", counted(prediction.fleet_cards(), "card"), report::percent(load))},
      {"Each serves", rounded(fleet.capacity) + " requests/s",
       fmt::format("with {}--parallel {} -c {} --cache-tokens {}", split, fleet.parallel, fleet.context,
                   fleet.cache_tokens)},
      latency("First token", &Latency::first_token_seconds),
      latency("Per token", &Latency::per_token_seconds)};
}

}  // namespace ridge::perf
