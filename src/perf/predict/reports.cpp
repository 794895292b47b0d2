#include "perf/predict/reports.h"

#include <fmt/core.h>

#include <algorithm>

#include "perf/predict/layout_reports.h"
#include "report/numbers.h"
#include "report/page.h"

namespace ridge::perf {
namespace {

using report::Align;
using report::grouped;
using report::metric;
using report::rounded;

std::string bytes_text(uint64_t bytes) { return metric(static_cast<double>(bytes), "B"); }
std::string_view basis_of(const Target& target) { return target.card.measured ? "measured" : "extrapolated"; }
std::string speed_text(const std::optional<Speed>& speed) { return speed ? rounded(speed->tokens_per_s) : "-"; }

std::string subject_line(const Subject& subject) {
  if (subject.is_bare) return bytes_text(subject.weight_bytes) + " of weights";
  return fmt::format("{}B parameters in {}", rounded(subject.parameters / 1e9), bytes_text(subject.weight_bytes));
}

std::string conditions(const Question& question) {
  return fmt::format("{} at depth {}", report::counted(question.load.parallel, "sequence"), grouped(question.depth));
}

std::string place_text(const Prediction& prediction) {
  return fmt::format("On {} ({}){}", prediction.target.card.id, basis_of(prediction.target),
                     prediction.layouts.empty() ? "" : ": " + layout_text(prediction.layout));
}

std::string fit_text(const Prediction& prediction) {
  if (!prediction.fits) return "unknown; --memory gives the card's";
  const std::string sizes = fmt::format("{} of {}", bytes_text(prediction.memory.total()),
                                        bytes_text(prediction.target.free_bytes + prediction.target.driver_bytes));
  if (*prediction.fits) return "yes, in " + sizes;
  const int longest = prediction.longest_context.value_or(0);
  return fmt::format("no: it needs {}, and a margin. Try {}{}a smaller --quant", sizes,
                     longest > 0 ? fmt::format("-c {}, or ", longest) : "",
                     prediction.layout.cards > 1 ? "more --gpus, or " : "");
}

std::vector<report::Figure> figures_of(const Subject& subject, const Question& question, const Prediction& prediction) {
  const MemoryUse& memory = prediction.memory;
  const int parallel = question.load.parallel;
  const std::string if_fits = prediction.fits == false ? ", if it fitted" : "";
  std::vector<report::Figure> figures = {
      {"Memory", bytes_text(memory.total()),
       fmt::format("weights {}, cache {}, work {}, driver {}", bytes_text(memory.weights), bytes_text(memory.cache),
                   bytes_text(memory.work), bytes_text(memory.driver))}};
  if (const std::optional<int>& longest = prediction.longest_context) {
    figures.push_back({"Longest context", grouped(*longest) + " tokens",
                       *longest >= subject.model.trained_context ? "the model's own limit" : "all that fits"});
  }
  if (prediction.decode) {
    const double speed = prediction.decode->tokens_per_s;
    figures.push_back(
        {"Decode", rounded(speed) + " tokens/s",
         fmt::format("{} a token, for {}{}", metric(parallel / speed, "s"), conditions(question), if_fits)});
  }
  if (prediction.prefill && prediction.first_token_seconds) {
    figures.push_back({"Prefill", speed_text(prediction.prefill) + " tokens/s",
                       fmt::format("prompts of {} tokens{}", grouped(question.prompt), if_fits)});
    figures.push_back({"First token", metric(*prediction.first_token_seconds, "s"), "after one such prompt"});
  }
  figures.push_back({"Floor", metric(prediction.floor_seconds, "s") + " a token",
                     fmt::format("no engine passes {} tokens/s", rounded(parallel / prediction.floor_seconds))});
  return figures;
}

void add_layouts(const std::vector<Prediction>& predictions, report::Table& table) {
  if (predictions[0].layouts.empty()) return;
  table.columns.push_back({"layout"});
  if (predictions[0].fleet) table.columns.push_back({"cards in the fleet", Align::kRight});
  for (size_t row = 0; row < predictions.size(); ++row) {
    const Prediction& each = predictions[row];
    table.rows[row].push_back(layout_text(each.layout));
    if (each.fleet) table.rows[row].push_back(each.fleet->replicas > 0 ? grouped(each.fleet_cards()) : "none serves");
  }
}

report::Table ranking_of(const std::vector<Prediction>& predictions) {
  report::Table table{{{"card"}, {"fits"}}};
  for (const char* title :
       {"memory", "longest context", "decode tokens/s", "prefill tokens/s", "first token", "floor"}) {
    table.columns.push_back({title, Align::kRight});
  }
  table.columns.push_back({"basis"});
  for (const Prediction& each : predictions) {
    const bool runs = each.fits.value_or(true);
    table.rows.push_back({each.target.card.id,
                          !each.fits ? "?"
                          : runs     ? "yes"
                                     : "no",
                          bytes_text(each.memory.total()), each.longest_context ? grouped(*each.longest_context) : "-",
                          runs ? speed_text(each.decode) : "-", runs ? speed_text(each.prefill) : "-",
                          runs && each.first_token_seconds ? metric(*each.first_token_seconds, "s") : "-",
                          metric(each.floor_seconds, "s"), std::string(basis_of(each.target))});
  }
  add_layouts(predictions, table);
  return table;
}

// Kernels of one name and role together, in the order of their first launch.
report::Table kernels_of(const Prediction& prediction) {
  report::Table table{{{"step"}, {"node"}, {"kernel"}, {"runs", Align::kRight}, {"time in all", Align::kRight}}};
  for (const auto& [phase, speed] : {std::pair("prefill", &prediction.prefill), {"decode", &prediction.decode}}) {
    if (!*speed) continue;
    const std::vector<NamedKernel>& kernels = (*speed)->kernels;
    for (auto first = kernels.begin(); first != kernels.end(); ++first) {
      const auto alike = [&](const NamedKernel& other) {
        return other.role == first->role && other.predicted.kernel.name == first->predicted.kernel.name;
      };
      if (std::any_of(kernels.begin(), first, alike)) continue;
      double seconds = 0;
      for (const NamedKernel& other : kernels) seconds += alike(other) ? other.predicted.seconds : 0;
      table.rows.push_back({phase, first->role, first->predicted.kernel.name,
                            std::to_string(std::ranges::count_if(kernels, alike)), metric(seconds, "s")});
    }
  }
  return table;
}

std::vector<std::string> assumptions_of(const Subject& subject, const Question& question,
                                        const std::vector<Prediction>& predictions) {
  std::vector<std::string> notes = common_assumptions(subject, question);
  for (const Prediction& each : predictions) {
    for (const std::string& note : each.notes) {
      if (std::ranges::count(notes, note) == 0) notes.push_back(note);
    }
  }
  if (predictions.size() == 1) {
    std::ranges::copy(predictions[0].target.notes, std::back_inserter(notes));
    return notes;
  }
  notes.emplace_back(
      "A measured card's figures come from a probe. An extrapolated one reaches the share of its ratings that an H100 "
      "does, and every kernel's constants were fitted on an H100.");
  const auto past_hopper = [](const Prediction& each) { return each.target.card.compute_capability > 90; };
  if (std::ranges::any_of(predictions, past_hopper)) {
    notes.emplace_back("Blackwell cards run Ridge's sm_80 kernels, so they may rank below their ratings.");
  }
  // What holds for every card, such as a --bandwidth that replaced their own.
  for (const std::string& note : predictions[0].target.notes) {
    const auto has_it = [&](const Prediction& each) { return std::ranges::count(each.target.notes, note) > 0; };
    if (std::ranges::all_of(predictions, has_it)) notes.push_back(note);
  }
  for (const Prediction& each : predictions) {
    for (const std::string& warning : each.target.card.warnings) notes.push_back(each.target.card.id + ": " + warning);
  }
  return notes;
}

std::string table_text(const report::Table& table) {
  std::vector<std::vector<std::string>> lines(1);
  for (const report::Column& column : table.columns) lines[0].push_back(column.title);
  lines.insert(lines.end(), table.rows.begin(), table.rows.end());
  std::vector<size_t> widths(table.columns.size());
  for (const auto& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], line[i].size());
  }
  std::string text;
  for (const auto& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) {
      text += table.columns[i].align == Align::kRight ? fmt::format("{:>{}}  ", line[i], widths[i])
                                                      : fmt::format("{:<{}}  ", line[i], widths[i]);
    }
    text.erase(text.find_last_not_of(' ') + 1) += "\n";
  }
  return text;
}

std::string figures_text(const std::vector<report::Figure>& figures) {
  std::string text;
  for (const auto& [label, value, note] : figures) text += fmt::format("{:<16} {:<18} {}\n", label, value, note);
  return text;
}

std::string layouts_text(const Question& question, const Prediction& prediction) {
  if (prediction.layouts.empty()) return "";
  std::string text = prediction.layout.cards > 1 ? "\n" + table_text(cards_table(prediction)) : "";
  if (question.demand && prediction.fleet) {
    text += fmt::format("\nFor {}\n\n{}", demand_text(question, *question.demand),
                        figures_text(fleet_figures(prediction, *prediction.fleet, *question.demand)));
  }
  return fmt::format("{}\n{}\n{}\n", text, table_text(layouts_table(prediction)), recommendation(prediction));
}

void add_layouts(const Question& question, const Prediction& prediction, report::Page& page) {
  if (prediction.layouts.empty()) return;
  if (prediction.layout.cards > 1) page.table(cards_table(prediction));
  if (question.demand && prediction.fleet) {
    page.section("Fleet")
        .text("For " + demand_text(question, *question.demand) + ".")
        .figures(fleet_figures(prediction, *prediction.fleet, *question.demand));
  }
  const bool served = !prediction.fleet || prediction.layouts.at(prediction.recommended).fleet_cards() != INT64_MAX;
  page.section("Layouts")
      .callout(recommendation(prediction), served ? report::Tone::kVerdict : report::Tone::kWarning)
      .table(layouts_table(prediction));
}

report::BarChart speed_bars(const std::vector<Prediction>& predictions, const std::string& title,
                            std::optional<Speed> Prediction::* speed) {
  report::BarChart chart{title, {"Speed", "tokens/s"}, {}, {{title}}};
  for (const Prediction& each : predictions) {
    if (each.fits == false || !(each.*speed)) continue;
    chart.categories.push_back(each.target.card.id);
    chart.series[0].values.push_back((each.*speed)->tokens_per_s);
  }
  return chart;
}

report::BarChart memory_bars(const Prediction& prediction) {
  const auto& [weights, cache, work, driver] = prediction.memory;
  return {"Memory by part",
          {"Memory", "B", report::Prefix::kMetric},
          {"Weights", "Cache", "Work", "Driver"},
          {{"Memory", {1.0 * weights, 1.0 * cache, 1.0 * work, 1.0 * driver}}}};
}

}  // namespace

std::string prediction_text(const Subject& subject, const Question& question,
                            const std::vector<Prediction>& predictions) {
  std::string text = fmt::format("{}: {}\n", subject.name, subject_line(subject));
  if (predictions.size() == 1) {
    const Prediction& prediction = predictions[0];
    text += fmt::format("{}\n\n{:<16} {}\n", place_text(prediction), "Fits", fit_text(prediction));
    text += figures_text(figures_of(subject, question, prediction)) + layouts_text(question, prediction);
  } else {
    text += fmt::format("For {}, with prompts of {} tokens\n\n{}", conditions(question), grouped(question.prompt),
                        table_text(ranking_of(predictions)));
    if (question.demand) text += fmt::format("\nEach fleet serves {}.\n", demand_text(question, *question.demand));
  }
  for (const Prediction& each : predictions) {
    if (question.want_kernels)
      text += fmt::format("\nKernels on {}\n{}", each.target.card.id, table_text(kernels_of(each)));
  }
  text += "\nAssumptions\n";
  for (const std::string& note : assumptions_of(subject, question, predictions)) text += "- " + note + "\n";
  return text;
}

std::string prediction_html(const Subject& subject, const Question& question,
                            const std::vector<Prediction>& predictions) {
  report::Page page("ridge predict", subject.name, subject_line(subject) + "; " + conditions(question));
  if (predictions.size() == 1) {
    const Prediction& prediction = predictions[0];
    page.section(place_text(prediction))
        .callout("Fits: " + fit_text(prediction) + ".",
                 prediction.fits == false ? report::Tone::kWarning : report::Tone::kVerdict)
        .figures(figures_of(subject, question, prediction))
        .bars(memory_bars(prediction));
    add_layouts(question, prediction, page);
  } else {
    page.section("Ranking").table(ranking_of(predictions));
    if (question.demand) page.text("Each fleet serves " + demand_text(question, *question.demand) + ".");
    for (const auto& [title, speed] : {std::pair("Decode", &Prediction::decode), {"Prefill", &Prediction::prefill}}) {
      if (const auto chart = speed_bars(predictions, title, speed); !chart.categories.empty()) page.bars(chart);
    }
  }
  for (const Prediction& each : predictions) {
    if (question.want_kernels) page.section("Kernels on " + each.target.card.id).table(kernels_of(each));
  }
  return page.section("Assumptions").list(assumptions_of(subject, question, predictions)).html();
}

}  // namespace ridge::perf
