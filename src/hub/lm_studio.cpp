#include "hub/lm_studio.h"

#include "base/ascii.h"
#include "base/error.h"
#include "base/text_file.h"
#include "format/diagnosis.h"
#include "format/hugging_face/json_object.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> repositories_in(const fs::path& folder) {
  std::vector<std::string> names;
  for (const fs::path& publisher : children(folder)) {
    for (const fs::path& repository : children(publisher)) {
      std::string name = (publisher.filename() / repository.filename()).string();
      if (is_repository_name(name)) names.push_back(std::move(name));
    }
  }
  return names;
}

CachedModel described(const fs::path& folder, const std::string& repository, const GgufModel& model) {
  return {{repository, model.variant, Origin::kLmStudio},
          folder / repository / model.files[0],
          total_size(folder / repository, model.files)};
}

}  // namespace

fs::path lm_studio_folder(const fs::path& home) {
  constexpr int64_t kMaxPointerBytes = 4096;
  std::error_code absent;
  fs::path own = fs::exists(home / ".cache/lm-studio", absent) ? home / ".cache/lm-studio" : home / ".lmstudio";
  try {
    if (const fs::path pointer = home / ".lmstudio-home-pointer"; fs::exists(pointer, absent)) {
      const std::string text = read_text_file(pointer, kMaxPointerBytes);
      own = text.substr(0, text.find_last_not_of(" \n") + 1);
    }
    if (!fs::exists(own / "settings.json", absent)) return own / "models";
    return format::JsonObject::read(own / "settings.json").string("downloadsFolder").value_or(own / "models");
  } catch (const Error&) {
    return own / "models";  // another program's broken file should stop no command
  }
}

std::vector<CachedModel> lm_studio_models(const fs::path& folder) {
  std::vector<CachedModel> models;
  for (const std::string& repository : repositories_in(folder)) {
    for (const GgufModel& model : gguf_models(files_below(folder / repository))) {
      if (model.is_whole()) models.push_back(described(folder, repository, model));
    }
  }
  return models;
}

CachedModel find_lm_studio_model(const fs::path& folder, const ModelName& name) {
  for (const std::string& repository : repositories_in(folder)) {
    if (!equal_ignoring_case(repository, name.repository)) continue;
    return format::naming_file(name.text(), [&] {
      return described(folder, repository, choose_gguf(files_below(folder / repository), name.variant));
    });
  }
  throw InputError("{} is not in {}; 'ridge list' shows what is", name.text(), folder.string());
}

}  // namespace ridge::hub
