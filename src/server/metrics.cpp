#include "server/metrics.h"

#include <unistd.h>

#include <fstream>

#include "base/utf8.h"
#include "server/http/json.h"

namespace ridge::server {
namespace {

struct Figure {
  std::string_view key;   // in the JSON
  std::string_view name;  // a counter's ends in _total
  std::string_view help;
  double (*read)(const ModelStatus&);
};

template <auto member>
double stat(const ModelStatus& model) {
  return static_cast<double>(model.stats.*member);
}

template <auto member>
double draft_stat(const ModelStatus& model) {
  return static_cast<double>(model.stats.drafts.*member);
}

using Stats = engine::ServiceStats;
using Drafts = engine::DraftStats;
constexpr Figure kFigures[] = {
    {"context", "ridge_context_tokens", "The longest sequence",
     [](const ModelStatus& model) { return static_cast<double>(model.context); }},
    {"running", "ridge_replies_running", "Replies in the batch", stat<&Stats::running>},
    {"queued", "ridge_replies_queued", "Replies that wait for a place", stat<&Stats::queued>},
    {"pages", "ridge_cache_pages", "Pages of the key-value cache", stat<&Stats::pages>},
    {"pages_in_use", "ridge_cache_pages_in_use", "Pages that replies hold", stat<&Stats::pages_in_use>},
    {"pages_cached", "ridge_cache_pages_cached", "Pages that only the prefix cache holds", stat<&Stats::pages_cached>},
    {"disk_bytes", "ridge_cache_disk_bytes", "The size of the prefix cache on disk", stat<&Stats::disk_bytes>},
    {"prompt_tokens", "ridge_prompt_tokens_total", "Prompt tokens, cached or not", stat<&Stats::prompt_tokens>},
    {"cached_tokens", "ridge_cached_tokens_total", "Prompt tokens from the prefix cache", stat<&Stats::cached_tokens>},
    {"generated_tokens", "ridge_generated_tokens_total", "Tokens generated", stat<&Stats::generated_tokens>},
    {"preemptions", "ridge_preemptions_total", "Replies set aside for lack of pages", stat<&Stats::preemptions>},
    {"steps", "ridge_steps_total", "Steps of the engine", stat<&Stats::steps>},
    {"busy_seconds", "ridge_busy_seconds_total", "Time spent in steps", stat<&Stats::busy_seconds>},
    {"limit_seconds", "ridge_limit_seconds_total", "The least time that the hardware could take for those steps",
     stat<&Stats::limit_seconds>},
    {"drafted_tokens", "ridge_drafted_tokens_total", "Drafts that steps have verified", draft_stat<&Drafts::drafted>},
    {"accepted_tokens", "ridge_accepted_tokens_total", "Drafts that were right", draft_stat<&Drafts::accepted>},
    {"draft_saved_seconds", "ridge_draft_saved_seconds", "Time that drafts have saved, summed over replies",
     draft_stat<&Drafts::saved_seconds>},
};

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
}

std::string label(std::string_view text) {
  std::string escaped;
  for (const char c : utf8::sanitize(text)) {
    if (c == '\\' || c == '"' || c == '\n') escaped += '\\';
    escaped += c == '\n' ? 'n' : c;
  }
  return escaped;
}

std::string gauge(std::string_view name, std::string_view help, int64_t value) {
  return heading(name, "gauge", help) + fmt::format("{} {}\n", name, value);
}

int64_t resident_bytes() {
  int64_t size = 0;
  int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

}  // namespace

void Metrics::Histogram::add(double seconds) {
  for (size_t i = 0; i < kBounds.size(); ++i) at_most[i] += seconds <= kBounds[i] ? 1 : 0;
  ++count;
  sum += seconds;
}

std::string Metrics::Histogram::text(std::string_view name, std::string_view route) const {
  std::string text;
  for (size_t i = 0; i < kBounds.size(); ++i) {
    text += fmt::format("{}_bucket{{route=\"{}\",le=\"{}\"}} {}\n", name, route, kBounds[i], at_most[i]);
  }
  return text + fmt::format(
                    "{0}_bucket{{route=\"{1}\",le=\"+Inf\"}} {2}\n"
                    "{0}_sum{{route=\"{1}\"}} {3}\n"
                    "{0}_count{{route=\"{1}\"}} {2}\n",
                    name, route, count, sum);
}

void Metrics::record(const http::Record& record) {
  const std::string route = record.route.empty() ? "other" : label(record.route);
  const std::scoped_lock lock(mutex_);
  ++requests_[{route, record.status}];
  durations_[route].add(record.seconds);
  if (record.first_token_seconds) first_tokens_[route].add(*record.first_token_seconds);
}

std::string Metrics::prometheus(const std::vector<ModelStatus>& models, int connections) const {
  std::string text =
      gauge("process_resident_memory_bytes", "Resident memory, mapped weights included", resident_bytes()) +
      gauge("ridge_http_connections", "Open connections", connections) +
      gauge("ridge_models_loaded", "Models in memory", std::ssize(models));
  for (const Figure& figure : kFigures) {
    text += heading(figure.name, figure.name.ends_with("_total") ? "counter" : "gauge", figure.help);
    for (const ModelStatus& model : models) {
      text += fmt::format("{}{{model=\"{}\"}} {}\n", figure.name, label(model.facts.name), figure.read(model));
    }
  }

  const std::scoped_lock lock(mutex_);
  text += heading("ridge_http_requests_total", "counter", "Requests that have ended; status 499 if the client left");
  for (const auto& [key, count] : requests_) {
    text += fmt::format("ridge_http_requests_total{{route=\"{}\",status=\"{}\"}} {}\n", key.first, key.second, count);
  }
  const auto add_histograms = [&](std::string_view name, std::string_view help, const auto& histograms) {
    text += heading(name, "histogram", help);
    for (const auto& [route, histogram] : histograms) text += histogram.text(name, route);
  };
  add_histograms("ridge_http_request_seconds", "From a request's headers to the end of its reply", durations_);
  add_histograms("ridge_first_token_seconds", "From a request's headers to its first token", first_tokens_);
  return text;
}

std::string stats_json(const std::vector<ModelStatus>& models) {
  std::string items;
  for (const ModelStatus& model : models) {
    items += fmt::format(R"({}{{"name":{},"device":{})", items.empty() ? "" : ",", http::json_string(model.facts.name),
                         http::json_string(model.device));
    for (const Figure& figure : kFigures) items += fmt::format(R"(,"{}":{})", figure.key, figure.read(model));
    items += '}';
  }
  return fmt::format(R"({{"models":[{}]}})", items);
}

}  // namespace ridge::server
