#pragma once

#include <cstdint>
#include <optional>

#include "cli/chat/transcript.h"
#include "cli/speaker.h"
#include "engine/chat_cache.h"
#include "text/chat/chat_model.h"

namespace ridge::cli {

// The model's side of a chat.
class Responder {
 public:
  struct Totals {
    int replies = 0;
    int64_t computed_tokens = 0;  // of prompts
    int64_t reused_tokens = 0;
    int64_t generated_tokens = 0;
    int64_t decoded_tokens = 0;  // each reply's but its first, which comes out of the prefill
    double prefill_seconds = 0;
    double decode_seconds = 0;
    engine::DraftStats drafts;
    int context_tokens = 0;  // after the last reply
  };

  // The cache on disk takes up to `disk_bytes`, which may be 0.
  Responder(const Speaker& speaker, uint64_t disk_bytes);

  // Shows a reply to the last turn and writes it there, after dropping turns if the context is full. Each `attempt`
  // has a seed of its own. False if Ctrl-C came before the first token.
  bool reply(Transcript& transcript, int attempt);
  // The next reply looks on the disk for the cache of its prompt.
  void expect_saved_cache() { looks_on_disk_ = true; }
  void save_cache();

  const Totals& totals() const { return totals_; }
  int context() const { return speaker_.runtime.engine().context(); }

 private:
  text::PreparedPrompt fit(Transcript& transcript) const;
  std::optional<text::PreparedPrompt> prepare_within(const Transcript& transcript, size_t first, int tokens) const;
  engine::Reply stream(engine::Request request, const text::PreparedPrompt& prompt, Turn& turn);
  void use_disk(const std::function<void()>& action);

  const Speaker& speaker_;
  std::optional<text::ChatModel> model_;
  engine::ChatCache cache_;
  bool has_disk_;
  bool looks_on_disk_ = false;
  Totals totals_;
};

}  // namespace ridge::cli
