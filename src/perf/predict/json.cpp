#include <map>
#include <nlohmann/json.hpp>

#include "perf/predict/reports.h"

namespace ridge::perf {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json terms_json(const Terms& terms) {
  Json object = Json::object();
  for (const auto& [constant, seconds] : terms) {
    if (seconds != 0) object[std::string(constant_name(constant))] = 1e6 * seconds;
  }
  return object;
}

// Launches that do the same work appear once, with their count.
void add_kernels(const std::optional<Speed>& speed, std::string_view phase, Json& list) {
  if (!speed) return;
  std::map<std::tuple<std::string, std::string, double, double>, size_t> places;
  for (const auto& [role, predicted] : speed->kernels) {
    const auto [place, is_new] =
        places.try_emplace({role, predicted.kernel.name, predicted.bytes, predicted.seconds}, list.size());
    if (!is_new) {
      Json& count = list[place->second]["count"];
      count = count.get<int>() + 1;
      continue;
    }
    Json resources = Json::array();
    for (const Terms& resource : predicted.formula.resources) resources.push_back(terms_json(resource));
    list.push_back({{"name", predicted.kernel.name},
                    {"role", role},
                    {"phase", phase},
                    {"count", 1},
                    {"time_us", 1e6 * predicted.seconds},
                    {"bytes", predicted.bytes},
                    {"serial", terms_json(predicted.formula.serial)},
                    {"resources", resources}});
  }
}

Json memory_json(const MemoryUse& memory) {
  return {{"weights", memory.weights}, {"cache", memory.cache}, {"work", memory.work}, {"driver", memory.driver}};
}

Json speed_json(const std::optional<Speed>& speed) { return speed ? Json(speed->tokens_per_s) : Json(); }

Json milliseconds(const std::optional<double>& seconds) { return seconds ? Json(1e3 * *seconds) : Json(); }

Json fleet_json(const Prediction& prediction, const Fleet& fleet) {
  const auto if_served = [&](const Json& value) { return fleet.replicas > 0 ? value : Json(); };
  const auto if_fits = [&](const Json& value) { return fleet.parallel > 0 ? value : Json(); };
  return {{"replicas", if_served(fleet.replicas)},
          {"gpus", if_served(prediction.fleet_cards())},
          {"obstacle", fleet.replicas > 0 ? Json() : Json(fleet.obstacle)},
          {"parallel", if_fits(fleet.parallel)},
          {"context", if_fits(fleet.context)},
          {"cache_tokens", if_fits(fleet.cache_tokens)},
          {"replica_requests_per_s", if_served(fleet.capacity)},
          {"replica_most_requests_per_s", if_fits(fleet.most_rate)},
          {"first_token_ms", if_served(1e3 * fleet.loaded.first_token_seconds)},
          {"per_token_ms", if_served(1e3 * fleet.loaded.per_token_seconds)},
          {"idle_first_token_ms", if_fits(1e3 * fleet.idle.first_token_seconds)},
          {"idle_per_token_ms", if_fits(1e3 * fleet.idle.per_token_seconds)}};
}

Json layout_json(const Question& question, const Prediction& prediction) {
  const Layout& layout = prediction.layout;
  Json object = {
      {"gpus", layout.cards}, {"split", layout.link ? Json(name_of(layout.split)) : Json()}, {"link", Json()}};
  if (layout.link) {
    object["link"] = {{"name", layout.link->name()},
                      {"bytes_per_s", layout.link->protocols.back().bytes_per_s},
                      {"hop_us", 1e6 * layout.link->protocols.front().hop_seconds}};
  }
  Json& cards = object["cards"] = Json::array();
  for (const MemoryUse& card : prediction.cards) cards.push_back(memory_json(card));
  const auto exchanges = [&](const std::optional<Speed>& speed, int tokens) {
    return speed ? Json(1e3 * speed->exchanging * tokens * question.load.parallel / speed->tokens_per_s) : Json();
  };
  object["communication"] = {{"decode_ms_per_step", exchanges(prediction.decode, 1)},
                             {"prefill_ms", exchanges(prediction.prefill, question.prompt)}};
  if (prediction.fleet) object["fleet"] = fleet_json(prediction, *prediction.fleet);
  return object;
}

void add_layouts(const Question& question, const Prediction& prediction, Json& object) {
  object.update(layout_json(question, prediction));
  const Json best = layout_json(question, prediction.layouts.at(prediction.recommended));
  object["recommended"] = {{"gpus", best["gpus"]}, {"split", best["split"]}, {"reason", prediction.reason}};
  Json& layouts = object["layouts"] = Json::array();
  for (const Prediction& each : prediction.layouts) {
    layouts.push_back(layout_json(question, each));
    layouts.back().update({{"fits", or_null(each.fits)},
                           {"memory_bytes", each.memory.total()},
                           {"decode_tokens_per_s", speed_json(each.decode)},
                           {"prefill_tokens_per_s", speed_json(each.prefill)},
                           {"time_to_first_token_ms", milliseconds(each.first_token_seconds)}});
  }
}

Json one_json(const Subject& subject, const Question& question, const Prediction& prediction) {
  const Target& target = prediction.target;
  const MemoryUse& memory = prediction.memory;
  Json assumptions = common_assumptions(subject, question);
  for (const std::string& note : prediction.notes) assumptions.push_back(note);
  for (const std::string& note : target.notes) assumptions.push_back(note);
  Json object = {{"model", subject.name},
                 {"parameters", subject.parameters},
                 {"gpu", target.card.id},
                 {"basis", target.card.measured ? "measured" : "extrapolated"},
                 {"context", question.context()},
                 {"depth", question.depth},
                 {"parallel", question.load.parallel},
                 {"prompt_tokens", question.prompt},
                 {"fits", or_null(prediction.fits)},
                 {"memory_bytes", memory.total()},
                 {"memory", memory_json(memory)},
                 {"available_bytes", target.free_bytes != 0 ? Json(target.free_bytes + target.driver_bytes) : Json()},
                 {"longest_context", or_null(prediction.longest_context)},
                 {"decode_tokens_per_s", speed_json(prediction.decode)},
                 {"prefill_tokens_per_s", speed_json(prediction.prefill)},
                 {"time_to_first_token_ms", milliseconds(prediction.first_token_seconds)},
                 {"floor_ms_per_token", 1e3 * prediction.floor_seconds},
                 {"assumptions", assumptions}};
  if (!prediction.layouts.empty()) add_layouts(question, prediction, object);
  if (question.want_kernels) {
    Json& kernels = object["kernels"] = Json::array();
    add_kernels(prediction.prefill, "prefill", kernels);
    add_kernels(prediction.decode, "decode", kernels);
  }
  return object;
}

}  // namespace

std::string prediction_json(const Subject& subject, const Question& question,
                            const std::vector<Prediction>& predictions) {
  Json list = Json::array();
  for (const Prediction& prediction : predictions) list.push_back(one_json(subject, question, prediction));
  return (list.size() == 1 ? list[0] : list).dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace ridge::perf
