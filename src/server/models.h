#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/progress.h"
#include "hub/settings.h"
#include "server/loaded_model.h"

namespace ridge::server {

// Takes one line, without its newline, from any thread.
using Log = std::function<void(std::string_view line)>;

// Keeps a model loaded. It has to outlive every Generation of the model's service.
struct Lease {
  std::shared_ptr<const LoadedModel> model;
  int context = 0;  // the service's, or the smaller one that was asked for, which the caller then enforces

  const LoadedModel* operator->() const { return model.get(); }
  const LoadedModel& operator*() const { return *model; }
};

// What a request says about its model.
struct ModelWish {
  std::string name;  // may be empty if there is only one to choose from
  // How long it stays loaded once idle: 0 unloads it, and a negative time keeps it. A pinned model always stays.
  std::optional<std::chrono::milliseconds> keep_alive;
  int context = 0;                  // Ollama's num_ctx, or 0
  std::function<bool()> abandoned;  // asked while waiting; true ends the wait with Interrupted. May be empty
};

struct ModelStatus {
  ModelFacts facts;
  std::string device;
  int context = 0;
  std::optional<std::chrono::system_clock::time_point> expires;  // none if it stays
  engine::ServiceStats stats;
};

struct ModelsOptions {
  ModelSettings settings;
  // The one model that answers every request, whatever it names. Without one, those of the hub's cache load on demand.
  std::filesystem::path pinned_path;
  std::string pinned_name;
  hub::Settings hub;
  std::chrono::milliseconds keep_alive = std::chrono::minutes(5);
  int max_loaded = 3;
  Log log;
};

// The models that a server offers. Safe to use from several threads. A request's name is only ever compared with the
// names of offered(), never opened as a path; an unknown one is an http::Refusal with status 404 and kUnknownModel.
class Models {
 public:
  // Loads the pinned model, if there is one.
  explicit Models(ModelsOptions options);
  // No lease may be left.
  ~Models();

  // Loads the model if need be, which may first wait for others to fall idle. Throws what loading throws.
  Lease acquire(const ModelWish& wish);
  // Unloads the model once it is idle, and loads nothing.
  void unload(const std::string& name);

  std::vector<ModelFacts> offered() const;
  // The model that would answer to this name. Loads nothing; ModelFile::open(facts.path) tells more.
  ModelFacts find(const std::string& name) const;
  std::vector<ModelStatus> loaded() const;

  // Downloads [hf:]OWNER/REPO[:QUANT] or hf.co/OWNER/REPO[:QUANT], or Ollama's NAME[:TAG], and returns its full name.
  // The pinned model's name succeeds at once. `progress` may throw Interrupted.
  std::string pull(const std::string& name, const Progress& progress) const;

  const ModelSettings& settings() const;
  bool pinned() const;

 private:
  class Registry;
  std::unique_ptr<Registry> registry_;
};

}  // namespace ridge::server
