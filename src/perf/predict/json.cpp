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

Json one_json(const Subject& subject, const Question& question, const Prediction& prediction) {
  const Target& target = prediction.target;
  const MemoryUse& memory = prediction.memory;
  const auto speed = [](const std::optional<Speed>& each) { return each ? Json(each->tokens_per_s) : Json(); };
  const std::optional<double>& first_token = prediction.first_token_seconds;
  Json assumptions = common_assumptions(subject, question);
  for (const std::string& note : prediction.notes) assumptions.push_back(note);
  for (const std::string& note : target.notes) assumptions.push_back(note);
  Json object = {
      {"model", subject.name},
      {"parameters", subject.parameters},
      {"gpu", target.card.id},
      {"basis", target.card.measured ? "measured" : "extrapolated"},
      {"context", question.context()},
      {"depth", question.depth},
      {"parallel", question.load.parallel},
      {"prompt_tokens", question.prompt},
      {"fits", or_null(prediction.fits)},
      {"memory_bytes", memory.total()},
      {"memory",
       {{"weights", memory.weights}, {"cache", memory.cache}, {"work", memory.work}, {"driver", memory.driver}}},
      {"available_bytes", target.free_bytes != 0 ? Json(target.free_bytes + target.driver_bytes) : Json()},
      {"longest_context", or_null(prediction.longest_context)},
      {"decode_tokens_per_s", speed(prediction.decode)},
      {"prefill_tokens_per_s", speed(prediction.prefill)},
      {"time_to_first_token_ms", first_token ? Json(1e3 * *first_token) : Json()},
      {"floor_ms_per_token", 1e3 * prediction.floor_seconds},
      {"assumptions", assumptions}};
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
