#include "hub/headers.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "base/scratch_folder.h"
#include "format/bytes.h"
#include "format/outline.h"
#include "format/readers.h"
#include "hub/listing.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

// A vocabulary of 260,000 tokens makes a header of about 12 MB.
constexpr uint64_t kMaxHeaderBytes = 256 << 20;

// Writes each file's header, and then a hole up to its real size, so that the usual readers open it and check it.
class HeaderFetch {
 public:
  HeaderFetch(const Settings& settings, const ModelName& name, const Progress& progress)
      : name_(name),
        tick_([&progress] {
          if (progress) progress("reading headers", 0, 0);
        }),
        http_(settings),
        listing_(fetch_listing(http_, name.repository, tick_)) {
    for (const RemoteFile& file : listing_.files) paths_.push_back(file.path);
  }

  format::ModelFile run() {
    const bool is_folder = name_.variant.empty() && is_safetensors_model(paths_);
    const fs::path path = is_folder ? fetch_folder() : fetch_gguf();
    try {
      return format::open_outline(path);
    } catch (const InputError& error) {
      throw InputError("{}", without_folder(error.what()));
    }
  }

 private:
  // Ends a transfer from a server that sends the whole file whatever the range.
  struct Enough : std::exception {};

  fs::path fetch_gguf() {
    constexpr uint64_t kFirstBytes = 1 << 20;
    const Paths shards = choose_gguf(paths_, name_.variant).files;
    for (const std::string& path : shards) {
      const RemoteFile& remote = listing_.file(path);
      std::string start;
      do {
        extend(remote, start, std::max<uint64_t>(3 * start.size(), kFirstBytes));
      } while (start.size() < remote.size && !format::holds_gguf_header(start));
      write(remote, start);
    }
    return folder_.path() / shards.front();
  }

  fs::path fetch_folder() {
    constexpr uint64_t kFirstBytes = 64 << 10;
    fetch_whole("config.json");
    const bool single = has_path(paths_, kSingleWeights);
    for (const std::string& path : single ? Paths{kSingleWeights} : indexed_shards(fetch_whole(kWeightIndex))) {
      const RemoteFile& remote = listing_.file(path);
      std::string start;
      extend(remote, start, kFirstBytes);
      // The reader refuses a length that is wrong.
      const uint64_t length = start.size() > sizeof(uint64_t) ? format::load<uint64_t>(start) : 0;
      if (length < remote.size) extend(remote, start, sizeof(uint64_t) + length);
      write(remote, start);
    }
    return folder_.path();
  }

  fs::path fetch_whole(const std::string& path) {
    const RemoteFile& remote = listing_.file(path);
    std::string bytes;
    extend(remote, bytes, remote.size);
    return write(remote, bytes);
  }

  // Makes `start` the file's first `bytes` bytes, or all of it.
  void extend(const RemoteFile& remote, std::string& start, uint64_t bytes) {
    const uint64_t wanted = std::min(bytes, remote.size);
    if (wanted > kMaxHeaderBytes) {
      throw InputError("the header of {} is longer than the limit of {} MiB", remote.path, kMaxHeaderBytes >> 20);
    }
    const auto receive = [&](uint64_t offset, std::string_view piece) {
      const uint64_t end = offset + piece.size();
      if (offset <= start.size() && start.size() < end)
        start.append(piece, start.size() - offset, wanted - start.size());
      if (end > wanted) throw Enough();
    };
    const std::string url =
        fmt::format("/{}/resolve/{}/{}", name_.repository, listing_.commit, escape_path(remote.path));
    const auto attempt = [&] {
      try {
        if (start.size() < wanted) http_.get({url, start.size(), wanted - start.size(), receive, tick_});
      } catch (const Enough&) {
        return;
      }
      if (start.size() < wanted)
        throw IoError("{} is shorter than the {} bytes that the hub lists", remote.path, remote.size);
    };
    with_retries(attempt, [&] { return start.size(); }, tick_);
  }

  fs::path write(const RemoteFile& remote, std::string_view start) const {
    const fs::path path = folder_.path() / remote.path;
    fs::create_directories(path.parent_path());
    if (!(std::ofstream(path, std::ios::binary) << start).flush()) {
      throw IoError("cannot write {}: {}", path.string(), std::strerror(errno));
    }
    fs::resize_file(path, remote.size);
    return path;
  }

  std::string without_folder(std::string message) const {
    const std::string folder = folder_.path().string();
    for (size_t at = 0; (at = message.find(folder, at)) != std::string::npos; at += name_.repository.size()) {
      message.replace(at, folder.size(), name_.repository);
    }
    return message;
  }

  const ModelName& name_;
  std::function<void()> tick_;
  HttpClient http_;
  Listing listing_;
  Paths paths_;
  ScratchFolder folder_;  // the mappings outlive their files
};

}  // namespace

format::ModelFile open_headers(const std::string& model, const Progress& progress) {
  const std::optional<ModelName> name = hub_name(model);
  if (!name) return format::open_outline(model);
  const Settings settings = Settings::from_environment();
  const std::optional<CachedModel> cached = find_held(settings, *name);
  if (cached && cached->certain) return format::open_outline(cached->path);
  if (name->origin == Origin::kOllama) {
    throw InputError("{} is not on this machine, and only Hugging Face's models are read in part; 'ridge pull' gets it",
                     name->text());
  }
  const std::string failed =
      fmt::format("{}cannot read the headers of {}",
                  has_name_prefix(model) ? "" : "there is no such file or folder, and ", name->text());
  try {
    if (settings.offline) throw NetworkError("HF_HUB_OFFLINE is set");
    return HeaderFetch(settings, *name, progress).run();
  } catch (const NetworkError& error) {
    if (cached) return format::open_outline(cached->path);
    throw NetworkError("{}: {}", failed, error.what());
  } catch (const IoError& error) {
    throw IoError("{}: {}", failed, error.what());
  } catch (const InputError& error) {
    throw InputError("{}: {}", failed, error.what());
  } catch (const fs::filesystem_error& error) {
    throw IoError("{}: {}. TMPDIR sets where they are held meanwhile", failed, error.what());
  }
}

}  // namespace ridge::hub
