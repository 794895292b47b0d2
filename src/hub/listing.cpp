#include "hub/listing.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_parsing.h"

namespace ridge::hub {
namespace {

using nlohmann::json;

constexpr size_t kMaxAnswerBytes = size_t{32} << 20;
constexpr int kMaxAnswerDepth = 100;
constexpr int kMaxPages = 200;
constexpr size_t kMaxFiles = 200'000;
constexpr size_t kMaxPathBytes = 1024;
constexpr uint64_t kMaxFileBytes = uint64_t{1} << 46;  // so that no sum of sizes overflows

bool is_hex(std::string_view text, size_t size) {
  return text.size() == size && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

struct Answer {
  std::string body;
  std::string link;
};

Answer fetch_answer(HttpClient& http, const std::string& path, const std::function<void()>& tick) {
  std::string body;
  std::string link;
  const auto receive = [&](uint64_t /*offset*/, std::string_view piece) {
    if (body.append(piece).size() > kMaxAnswerBytes) {
      throw IoError("the hub's answer is longer than the limit of {} MiB", kMaxAnswerBytes >> 20);
    }
  };
  const auto attempt = [&] {
    body.clear();
    link = http.get({.path = path, .receive = receive, .tick = tick});
  };
  with_retries(attempt, [] { return 0; }, tick);
  return {std::move(body), std::move(link)};
}

// Gives read(document).
template <class Read>
auto read_answer(std::string_view body, const Read& read) {
  check_json_bounds(body, "the hub's answer", {.depth = kMaxAnswerDepth});
  try {
    return read(json::parse(body));
  } catch (const json::exception&) {
    throw NetworkError("the answer is not that of a Hugging Face hub; check HF_ENDPOINT and any proxy");
  }
}

// The query of the next page's address. The rest of it is not used, so that the token stays with the endpoint.
std::string next_query(std::string_view link) {
  const size_t relation = link.find("rel=\"next\"");
  const size_t end = link.rfind('>', relation);
  const size_t begin = link.rfind('?', end);
  if (std::max({relation, end, begin}) == std::string_view::npos) return "";
  return std::string(link.substr(begin, end - begin));
}

RemoteFile read_entry(const json& entry) {
  const bool is_lfs = entry.contains("lfs") && entry["lfs"].is_object();
  const json& blob = is_lfs ? entry["lfs"] : entry;
  const double size = blob.at("size");
  if (size < 0 || size > kMaxFileBytes) throw IoError("the hub lists a file of {} bytes", size);
  RemoteFile file{entry.at("path"), static_cast<uint64_t>(size), blob.value("oid", "")};
  if (!is_hex(file.hash, is_lfs ? 64 : 40)) file.hash.clear();
  return file;
}

std::string checked(std::string commit) {
  if (!is_commit_hash(commit)) throw IoError("the hub names no valid commit");
  return commit;
}

std::vector<RemoteFile> fetch_files(HttpClient& http, const std::string& repository, std::string_view revision,
                                    const std::function<void()>& tick) {
  std::vector<RemoteFile> files;
  std::string query = "?recursive=true";
  for (int page = 0; !query.empty(); ++page) {
    if (page == kMaxPages) throw IoError("the list of files has more than the limit of {} pages", kMaxPages);
    const Answer answer =
        fetch_answer(http, fmt::format("/api/models/{}/tree/{}{}", repository, revision, query), tick);
    std::ranges::move(read_tree_page(answer.body), std::back_inserter(files));
    if (files.size() > kMaxFiles) throw IoError("it has more than the limit of {} files", kMaxFiles);
    query = next_query(answer.link);
  }
  std::ranges::stable_sort(files, {}, &RemoteFile::path);
  return files;
}

}  // namespace

bool is_commit_hash(std::string_view text) { return is_hex(text, 40); }

bool is_safe_path(std::string_view path) {
  if (path.size() > kMaxPathBytes) return false;
  if (std::ranges::any_of(path, [](unsigned char c) { return c < ' ' || c == 0x7F || c == '\\'; })) return false;
  const std::string enclosed = fmt::format("/{}/", path);
  return std::ranges::none_of(std::initializer_list<const char*>{"//", "/./", "/../"},
                              [&](const char* part) { return enclosed.find(part) != std::string::npos; });
}

const RemoteFile& Listing::file(const std::string& path) const {
  const auto found = std::ranges::lower_bound(files, path, {}, &RemoteFile::path);
  if (found == files.end() || found->path != path) throw InputError("its index names {}, which it does not hold", path);
  return *found;
}

std::vector<RemoteFile> read_tree_page(std::string_view body) {
  return read_answer(body, [](const json& entries) {
    std::vector<RemoteFile> files;
    for (const json& entry : entries) {
      if (entry.at("type") != "file") continue;
      if (RemoteFile file = read_entry(entry); is_safe_path(file.path)) files.push_back(std::move(file));
    }
    return files;
  });
}

Listing fetch_listing(HttpClient& http, const std::string& repository, const std::function<void()>& tick) {
  const auto read_commit = [](const json& model) { return model.at("sha").get<std::string>(); };
  const std::string commit =
      checked(read_answer(fetch_answer(http, "/api/models/" + repository, tick).body, read_commit));
  try {
    return {commit, fetch_files(http, repository, commit, tick)};
  } catch (const NotFoundError&) {
    // A mirror that holds only the main branch may still describe the model by an older commit.
    std::vector<RemoteFile> files = fetch_files(http, repository, "main", tick);
    if (files.empty()) throw;
    const RemoteFile& smallest = *std::ranges::min_element(files, {}, &RemoteFile::size);
    const std::string path = fmt::format("/{}/resolve/main/{}", repository, escape_path(smallest.path));
    with_retries([&] { http.get({.path = path, .tick = tick, .head = true}); }, [] { return 0; }, tick);
    return {checked(http.header("X-Repo-Commit")), std::move(files)};
  }
}

}  // namespace ridge::hub
