#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <typeindex>
#include <vector>

#include "engine/embedding_text.h"
#include "engine/load_options.h"
#include "engine/sampler_settings.h"
#include "engine/service.h"
#include "format/model_file.h"
#include "models/adapter.h"
#include "text/chat/chat_template.h"

namespace ridge::server {

// What a model's files say, without loading it.
struct ModelFacts {
  std::string name;            // what clients call it
  std::filesystem::path path;  // never shown to a client
  uint64_t bytes = 0;
  std::chrono::system_clock::time_point modified;
  std::string digest;  // 64 hex digits of the files' names, sizes and times
  std::string format;  // "gguf" or "safetensors"
  std::string architecture;
  std::string quantization;  // such as Q4_K_M or BF16
  int64_t parameters = 0;
  int trained_context = 0;
  bool embeds = false;  // or ranks, and so generates no text
};

ModelFacts read_facts(std::string name, const format::ModelFile& file);

// How the server loads every model.
struct ModelSettings {
  engine::LoadOptions load;
  engine::ServiceOptions service;
  std::string chat_template;  // Jinja to use instead of the model's own, or empty
  // The sampling of a request that says nothing; engine::default_sampling() if empty.
  std::function<backends::Sampling(const format::ModelFile&)> sampling;
  engine::SamplerSettings samplers;  // likewise
  std::vector<models::AdapterChoice> adapters;
  std::optional<models::Pooling> pooling;  // in place of the model's own
};

// A model on its devices, with everything that a request needs. Safe to use from several threads.
class LoadedModel {
 public:
  LoadedModel(std::string name, const std::filesystem::path& path, const ModelSettings& settings);
  ~LoadedModel();

  const std::string& name() const { return facts_.name; }
  const ModelFacts& facts() const { return facts_; }
  const format::ModelFile& file() const { return file_; }
  const text::Tokenizer& tokenizer() const { return tokenizer_; }
  const text::ChatTemplate& chat() const { return chat_; }
  const backends::Sampling& sampling() const { return sampling_; }
  bool deterministic() const { return deterministic_; }
  engine::Service& service() const { return *service_; }
  // Null for a model that generates text. With an embedder, the service stays idle.
  engine::Embedder* embedder() const { return embedder_.get(); }
  const engine::EmbeddingText& embedding_text() const { return *embedding_text_; }
  // Throws InputError if the model generates no text.
  void require_generation() const;

  int vocabulary() const;  // the number of logits, which may exceed the tokenizer's size
  // Where it runs, for people.
  const std::string& device() const;
  const std::vector<std::string>& notes() const;

  // One T for each loaded model, such as an index of its vocabulary. The first caller's `make` returns it, as a
  // std::shared_ptr<T>, while the others wait. `make` may ask for another type.
  template <class T, class Make>
  std::shared_ptr<T> shared(const Make& make) const {
    const std::scoped_lock lock(shared_mutex_);
    std::shared_ptr<const void>& slot = shared_[typeid(T)];
    if (!slot) slot = std::shared_ptr<T>(make());
    return std::const_pointer_cast<T>(std::static_pointer_cast<const T>(slot));
  }

 private:
  format::ModelFile file_;
  ModelFacts facts_;
  text::Tokenizer tokenizer_;
  text::ChatTemplate chat_;
  backends::Sampling sampling_;
  bool deterministic_;
  mutable std::recursive_mutex shared_mutex_;
  mutable std::map<std::type_index, std::shared_ptr<const void>> shared_;
  std::unique_ptr<engine::Runtime> runtime_;
  std::unique_ptr<engine::Service> service_;
  std::unique_ptr<engine::EmbeddingText> embedding_text_;
  std::unique_ptr<engine::Embedder> embedder_;
};

}  // namespace ridge::server
