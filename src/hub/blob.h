#pragma once

#include "hub/cache.h"
#include "hub/listing.h"

namespace ridge::hub {

// How many of the file's bytes are not in the cache yet.
uint64_t missing_bytes(const BlobPlace& place, const RemoteFile& file);

// Makes the folder, and throws IoError unless its disk has room. `variable` moves it to another.
void require_space(const std::filesystem::path& folder, uint64_t bytes, std::string_view variable);

// Downloads `url_path` to the file's blob, under its lock. Bytes gather in HASH.incomplete, which a later call resumes,
// and get the blob's name only once their size and hash are right. `report` gets the bytes so far, and may throw.
void fetch_blob(HttpClient& http, const std::string& url_path, const BlobPlace& place, const RemoteFile& file,
                const std::function<void(uint64_t)>& report);

}  // namespace ridge::hub
