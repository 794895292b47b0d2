#include "server/loaded_model.h"

#include <openssl/sha.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "engine/runtime.h"
#include "format/summary.h"
#include "models/convert/mix.h"

namespace ridge::server {
namespace {

std::string sha256_text(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  std::string hex;
  for (const unsigned char byte : digest) hex += fmt::format("{:02x}", byte);
  return hex;
}

std::string quantization_of(const format::ModelFile& file) {
  if (const models::Mix* mix = models::declared_mix(file)) return std::string(mix->name);
  const std::vector<format::TypeShare> shares = format::type_shares(file);
  return shares.empty() ? "" : std::string(quant::info(shares.front().type).name);
}

// A program keeps its progress callback, which throws once the user has asked to stop. That may end a load, but not the
// steps of a server that is draining.
std::unique_ptr<engine::Runtime> load_runtime(const format::ModelFile& file, const ModelSettings& settings) {
  models::Model model = models::load_model(file, settings.adapters);
  engine::LoadOptions options =
      engine::is_pooled(model) ? engine::embedding_options(model, settings.load) : settings.load;
  const auto loading = std::make_shared<std::atomic<bool>>(true);
  options.progress = [loading, progress = options.progress](std::string_view task, uint64_t done, uint64_t total) {
    if (*loading && progress) progress(task, done, total);
  };
  auto runtime = std::make_unique<engine::Runtime>(std::move(model), options);
  *loading = false;
  return runtime;
}

format::ModelFile open_file(const std::filesystem::path& path, const ModelSettings& settings) {
  const format::ModelFile file = format::ModelFile::open(path);
  return settings.pooling ? engine::with_pooling(file, *settings.pooling) : file;
}

}  // namespace

ModelFacts read_facts(std::string name, const format::ModelFile& file) {
  ModelFacts facts{.name = std::move(name), .path = file.path()};
  std::string identity;
  for (const std::filesystem::path& path : file.files()) {
    struct stat status = {};
    if (stat(path.c_str(), &status) != 0) continue;
    facts.bytes += status.st_size;
    facts.modified = std::max(facts.modified, std::chrono::system_clock::from_time_t(status.st_mtime));
    identity += fmt::format("{} {} {}\n", path.filename().string(), status.st_size, status.st_mtime);
  }
  facts.digest = sha256_text(identity);
  facts.format = file.source() == format::Source::kGguf ? "gguf" : "safetensors";
  facts.architecture = file.architecture();
  facts.quantization = quantization_of(file);
  facts.parameters = file.parameters();
  const int64_t context = file.metadata().find_integer(facts.architecture + ".context_length").value_or(0);
  facts.trained_context = static_cast<int>(std::clamp<int64_t>(context, 0, engine::kMaxContext));
  facts.embeds = facts.architecture == "bert" || file.metadata().find_integer(facts.architecture + ".pooling_type") > 0;
  return facts;
}

LoadedModel::LoadedModel(std::string name, const std::filesystem::path& path, const ModelSettings& settings)
    : file_(open_file(path, settings)),
      facts_(read_facts(std::move(name), file_)),
      tokenizer_(text::Tokenizer::load(file_)),
      chat_(text::ChatTemplate::from_model(file_, tokenizer_, settings.chat_template)),
      sampling_(settings.sampling ? settings.sampling(file_) : engine::default_sampling(file_)),
      deterministic_(settings.load.deterministic),
      runtime_(load_runtime(file_, settings)) {
  const bool pooled = engine::is_pooled(runtime_->model());
  service_ = std::make_unique<engine::Service>(*runtime_, pooled ? engine::ServiceOptions() : settings.service);
  if (!pooled) return;
  embedding_text_ = std::make_unique<engine::EmbeddingText>(runtime_->model(), tokenizer_);
  embedder_ = std::make_unique<engine::Embedder>(*runtime_, settings.service.max_queued);
}

LoadedModel::~LoadedModel() = default;

void LoadedModel::require_generation() const { engine::require_generation(runtime_->model()); }

int LoadedModel::vocabulary() const { return runtime_->model().vocabulary; }

const std::string& LoadedModel::device() const { return runtime_->description(); }

const std::vector<std::string>& LoadedModel::notes() const { return runtime_->notes(); }

}  // namespace ridge::server
