#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "engine/reply.h"
#include "engine/runtime.h"

namespace ridge::engine {

// Replies to one user's turns, on a runtime that has nothing else to do. Each starts from what earlier prompts and
// replies have in common with its prompt, wherever the conversation has been edited, and on any kind of cache.
class ChatCache {
 public:
  struct Options {
    std::filesystem::path folder;  // for load() and save(); as the server's --cache-dir
    uint64_t folder_bytes = uint64_t{4} << 30;
    std::function<void(const std::string&)> warn;  // on any thread, when the folder cannot do its job
  };

  // At most one for each runtime, which outlives it.
  ChatCache(Runtime& runtime, Options options);
  // Waits for what save() has queued.
  ~ChatCache();

  // request.prompt is the whole conversation. Without end tokens it takes the tokenizer's. `boundaries` are the
  // ascending lengths at which messages end; by default, after each end token.
  Reply reply(const text::Tokenizer& tokenizer, Request request, const ReplyOptions& options,
              std::vector<int> boundaries = {});

  // The first call of either hashes the model's weights, and throws IoError if the folder cannot be written.
  // Reads what the folder has of this prompt, ahead of its reply.
  void load(std::span<const Token> prompt);
  // Stores the cache of the last prompt and its reply. Another thread writes the files.
  void save();

 private:
  struct Disk;
  Disk& disk();

  Runtime& runtime_;
  Options options_;
  PrefixCache& prefixes_;
  std::unique_ptr<Disk> disk_;
  std::vector<Token> last_;
};

// How many pages a PrefixCache on this runtime should keep.
int prefix_capacity(Runtime& runtime);

}  // namespace ridge::engine
