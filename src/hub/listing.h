#pragma once

#include <vector>

#include "hub/http.h"

namespace ridge::hub {

struct RemoteFile {
  std::string path;
  uint64_t size = 0;
  // The blob's name in the cache: the SHA-256 of an LFS file, or else Git's SHA-1. Empty if the hub withholds it.
  std::string hash;
};

// A repository's main branch. Every name in it is safe to use as a path below a folder: others are left out.
struct Listing {
  std::string commit;
  std::vector<RemoteFile> files;  // by path

  // Throws InputError if there is none, which only an index can lead to.
  const RemoteFile& file(const std::string& path) const;
};

Listing fetch_listing(HttpClient& http, const std::string& repository, const std::function<void()>& tick);

// The files of one page of the tree route.
std::vector<RemoteFile> read_tree_page(std::string_view body);

bool is_safe_path(std::string_view path);
bool is_commit_hash(std::string_view text);

}  // namespace ridge::hub
