#include "cli/hub_terminal.h"

#include "base/error.h"
#include "base/utf8.h"
#include "cli/dispatch.h"
#include "text/jinja/printing.h"

namespace ridge::cli {

std::string json_string(const std::string& text) {
  return to_json(text::jinja::Value::string(utf8::sanitize(text))).bytes();
}

hub::Observer terminal_observer() {
  return {.progress = terminal_progress(), .downloading = [](const hub::ModelName& name, uint64_t bytes) {
            clear_progress();
            fmt::print(stderr, "Downloading {} ({})\n", name.text(), hub::size_text(bytes));
          }};
}

hub::ModelName require_hub_name(const std::string& text) {
  const std::optional<hub::ModelName> name = hub::parse_name(text);
  if (!name)
    throw UsageError("'{}' is no name on the hub; write hf:OWNER/REPO, hf:OWNER/REPO:QUANT or ollama:NAME:TAG", text);
  return *name;
}

std::string model_json(const hub::CachedModel& model) {
  return fmt::format(R"({{"name": {}, "path": {}, "bytes": {}}})", json_string(model.name.text()),
                     json_string(model.path), model.bytes);
}

}  // namespace ridge::cli
