#include "engine/runtime.h"
#include "format/outline.h"
#include "server/completion_prompt.h"
#include "server/dialects/common_fields.h"
#include "server/dialects/dialects.h"
#include "server/dialects/ollama/request.h"
#include "server/dialects/stream.h"

namespace ridge::server::dialects {
namespace {

// Clients compare /api/version with Ollama's releases to learn what they may ask. This one has all three dialects.
constexpr std::string_view kOllamaVersion = "0.14.0";

std::string parameter_size(int64_t parameters) {
  const auto count = static_cast<double>(parameters);
  if (count >= 1e9) return fmt::format("{:.1f}B", count / 1e9);
  return count >= 1e6 ? fmt::format("{:.2f}M", count / 1e6) : fmt::format("{:.0f}K", count / 1e3);
}

Json details_json(const ModelFacts& facts) {
  return Json::object({{"parent_model", ""},
                       {"format", facts.format},
                       {"family", facts.architecture},
                       {"families", Json::list({facts.architecture})},
                       {"parameter_size", parameter_size(facts.parameters)},
                       {"quantization_level", facts.quantization}});
}

Json model_json(const ModelFacts& facts) {
  return Json::object({{"name", facts.name},
                       {"model", facts.name},
                       {"modified_at", rfc3339(facts.modified)},
                       {"size", facts.bytes},
                       {"digest", facts.digest},
                       {"details", details_json(facts)}});
}

Json scalar_json(const format::Metadata& metadata, const std::string& key, format::ValueType type) {
  switch (type) {
    case format::ValueType::kString:
      return metadata.string(key);
    case format::ValueType::kBool:
      return metadata.find_bool(key);
    case format::ValueType::kF32:
      return static_cast<float>(metadata.number(key));
    default:
      return metadata.number(key);
  }
}

// Clients size their history by the context length, so it is the one that is served.
Json model_info(const format::Metadata& metadata, const ModelFacts& facts, int context) {
  const std::string context_key = facts.architecture + ".context_length";
  const std::string_view count_key = "general.parameter_count";
  Json info = Json::object({{count_key, facts.parameters}, {context_key, context}});
  for (const auto& [key, value] : metadata.entries()) {
    if (value.array || key == context_key || key == count_key || key.starts_with("tokenizer.chat_template")) continue;
    info.add(key, scalar_json(metadata, key, value.type));
  }
  return info;
}

Json capabilities_json(const text::Capabilities& capabilities) {
  Json list = Json::list({"completion", "tools"});
  if (capabilities.thinking) list.push("thinking");
  if (capabilities.insert) list.push("insert");
  return list;
}

// As the lines of a Modelfile, without their first word.
std::string parameters_text(const format::ModelFile& file, const ModelSettings& settings, int context) {
  const backends::Sampling sampling = settings.sampling ? settings.sampling(file) : engine::default_sampling(file);
  return fmt::format("num_ctx {}\ntemperature {}\ntop_k {}\ntop_p {}\nmin_p {}", context, sampling.temperature,
                     sampling.top_k, sampling.top_p, sampling.min_p);
}

Json status_json(std::string_view status) { return Json::object({{"status", status}}); }

}  // namespace

void ollama_tags(Models& models, const http::Request& /*request*/, http::Response& response) {
  Json list = Json::list();
  for (const ModelFacts& facts : models.offered()) list.push(model_json(facts));
  send_json(response, Json::object({{"models", list}}));
}

void ollama_show(Models& models, const http::Request& request, http::Response& response) {
  const ModelFacts facts = models.find(read_ollama_model(Field::parse(request.body)).name);
  const format::ModelFile file = models.pinned() ? models.acquire({})->file() : format::open_outline(facts.path);
  const ModelSettings& settings = models.settings();
  const std::string_view own_template = file.metadata().find_string("tokenizer.chat_template").value_or("");
  const int context = served_context(models, facts);
  send_json(response,
            Json::object({{"modelfile", "FROM " + facts.name + "\n"},
                          {"parameters", parameters_text(file, settings, context)},
                          {"template", settings.chat_template.empty() ? own_template : settings.chat_template},
                          {"details", details_json(facts)},
                          {"model_info", model_info(file.metadata(), facts, context)},
                          {"capabilities", facts.embeds ? Json::list({"embedding"})
                                                        : capabilities_json(find_capabilities(models, facts))},
                          {"modified_at", rfc3339(facts.modified)}}));
}

void ollama_ps(Models& models, const http::Request& /*request*/, http::Response& response) {
  // Ollama's command line shows an expiry this far off as "Forever".
  const auto never = std::chrono::system_clock::now() + std::chrono::years(100);
  Json list = Json::list();
  for (const ModelStatus& status : models.loaded()) {
    const bool on_gpu = status.device.find("cuda") != std::string::npos;
    list.push(model_json(status.facts)
                  .add({{"expires_at", rfc3339(status.expires.value_or(never))},
                        {"size_vram", on_gpu ? status.facts.bytes : 0},
                        {"context_length", status.context}}));
  }
  send_json(response, Json::object({{"models", list}}));
}

void ollama_pull(Models& models, const http::Request& request, http::Response& response) {
  const Field body = Field::parse(request.body);
  const std::string name = read_ollama_model(body).name;
  if (name.empty()) body["model"].refuse("is missing");
  const bool streamed = body["stream"].bool_or(true);
  // It opens at the first progress, so that a wrong name still gets an error status.
  std::optional<Stream> stream;
  const auto put = [&](const Json& line) {
    if (!stream) {
      stream.emplace(response, http::kJsonLines, status_json("pulling").text() + "\n");
      stream->put_line(status_json("pulling manifest"));
    }
    stream->put_line(line);
    stream->flush();
  };
  models.pull(name, [&](std::string_view file, uint64_t done, uint64_t total) {
    if (response.gone()) throw Interrupted();
    if (!streamed) return response.promise_json();
    // Clients draw a bar for each `digest`.
    put(status_json(fmt::format("pulling {}", file)).add({{"digest", file}, {"total", total}, {"completed", done}}));
  });
  streamed ? put(status_json("success")) : send_json(response, status_json("success"));
}

void ollama_version(Models& /*models*/, const http::Request& /*request*/, http::Response& response) {
  send_json(response, Json::object({{"version", kOllamaVersion}, {"ridge_version", RIDGE_VERSION}}));
}

}  // namespace ridge::server::dialects
