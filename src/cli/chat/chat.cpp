#include "cli/chat/chat.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/spelling.h"
#include "base/text_file.h"
#include "base/utf8.h"
#include "cli/chat/reply_view.h"
#include "cli/draft_arguments.h"
#include "cli/line_editor.h"

namespace ridge::cli {
namespace {

constexpr const char* kBlanks = " \t\n";

// A message may quote a file or a template.
void tell(const std::string& text) { std::fputs((printable(text) + "\n").c_str(), stderr); }

std::string count_of_turns(size_t count) { return fmt::format("{} turn{}", count, count == 1 ? "" : "s"); }

// "/usr/bin" and "/* a comment" are text.
bool is_slash_word(std::string_view word) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  return word.size() > 1 && word[0] == '/' && std::ranges::all_of(word.substr(1), is_letter);
}

std::filesystem::path history_file() {
  try {
    return make_chats_folder() / "history";
  } catch (const IoError&) {
    return {};  // the first turn says so
  }
}

double tokens_per_second(int64_t tokens, double seconds) {
  return seconds > 0 ? static_cast<double>(tokens) / seconds : 0;
}

}  // namespace

std::span<const Chat::SlashCommand> Chat::slash_commands() {
  static constexpr std::array<SlashCommand, 10> kCommands{{
      {"/system", "[TEXT]", "Show or set the system message; none removes it", &Chat::set_system},
      {"/file", "FILE", "Send a text file with the next message", &Chat::attach},
      {"/retry", "", "Answer the last message again", &Chat::retry},
      {"/undo", "", "Take back the last message and its reply", &Chat::undo},
      {"/save", "FILE", "Write the conversation to a file", &Chat::save},
      {"/load", "FILE", "Go on from a saved conversation", &Chat::load},
      {"/clear", "", "Start a new conversation", &Chat::clear},
      {"/stats", "", "Show the context in use, and the speeds", &Chat::print_stats},
      {"/help", "", "Show this", &Chat::print_help},
      {"/exit", "", "Leave, as Ctrl-D does", &Chat::leave},
  }};
  return kCommands;
}

Chat::Chat(const Speaker& speaker, Options options)
    : model_(std::move(options.model)),
      saves_(options.saves),
      responder_(speaker, options.saves ? options.cache_bytes : 0),
      file_(std::move(options.file)),
      transcript_{.model = model_} {
  if (options.resumed) adopt(std::move(*options.resumed), file_.path());
  if (options.system) transcript_.system = options.system;
}

void Chat::converse() {
  is_typed_ = true;
  tell("/help lists the commands and keys. /exit or Ctrl-D leaves.");
  LineEditor editor(saves_ ? history_file() : "");
  while (!left_ && !interrupt_requested()) {
    tell("");
    const std::optional<std::string> line = editor.read();
    if (!line) return tell("");
    try {
      handle(utf8::sanitize(*line));
    } catch (const InputError& error) {
      tell(fmt::format("ridge: {}", error.what()));
    } catch (const IoError& error) {
      if (std::ferror(stdout) != 0) throw;
      tell(fmt::format("ridge: {}", error.what()));
    }
    clear_interrupt();  // Ctrl-C ends a reply, and only at an empty prompt the chat
  }
}

void Chat::handle(const std::string& line) {
  const size_t end = line.find_last_not_of(kBlanks) + 1;
  if (end == 0) return;
  const std::string word = line.substr(0, line.find_first_of(kBlanks));
  if (!is_slash_word(word)) return say(line + std::exchange(attached_, {}));
  const size_t start = std::min(line.find_first_not_of(kBlanks, word.size()), end);
  const std::string argument = line.substr(start, end - start);
  std::vector<std::string> names;
  for (const SlashCommand& command : slash_commands()) {
    names.emplace_back(command.name);
    if (!equal_ignoring_case(word == "/bye" ? "/exit" : word, command.name)) continue;
    if (argument.empty() != command.argument.empty() && !command.argument.starts_with('[')) {
      throw InputError("{} takes {}", command.name, argument.empty() ? command.argument : "nothing after it");
    }
    return (this->*command.action)(argument);
  }
  throw InputError("there is no command {}; /help lists them, and a space before it sends it as text.{}", word,
                   suggestion(word, names));
}

void Chat::say(const std::string& text) {
  Transcript next = transcript_;
  next.turns.push_back({.user = text});
  answer(std::move(next), 0);
}

void Chat::answer(Transcript next, int attempt) {
  if (!responder_.reply(next, attempt))
    return tell("Stopped before the reply began, so the conversation is as it was.");
  if (is_typed_) clear_interrupt();  // or one more Ctrl-C would end the process before the turn is saved
  transcript_ = std::move(next);
  keep();
  responder_.save_cache();
}

void Chat::keep() {
  try {
    if (saves_) file_.save(transcript_);
  } catch (const IoError& error) {
    throw IoError("the conversation is not saved: {}", error.what());
  }
}

void Chat::adopt(Transcript transcript, const std::filesystem::path& source) {
  transcript_ = std::move(transcript);
  tell(fmt::format("Continuing {} from {}", count_of_turns(transcript_.turns.size()), source.string()));
  if (const std::string earlier = std::exchange(transcript_.model, model_); earlier != model_ && !earlier.empty()) {
    tell(fmt::format("note: it was held with {}", earlier));
  }
  if (!transcript_.turns.empty()) {
    const Turn& last = transcript_.turns.back();
    tell(fmt::format("  you: {}\n  model: {}", excerpt(last.user), excerpt(last.assistant)));
  }
  responder_.expect_saved_cache();
}

void Chat::set_system(const std::string& text) {
  if (text.empty()) return tell(transcript_.system.value_or("There is no system message."));
  transcript_.system = equal_ignoring_case(text, "none") ? std::nullopt : std::optional(text);
  keep();
  tell(transcript_.system ? "The system message is set." : "The system message is removed.");
}

void Chat::attach(const std::string& name) {
  constexpr int64_t kMaxFileBytes = 16 << 20;
  const std::filesystem::path path = typed_path(name);
  const std::string text = read_text_file(path, kMaxFileBytes);
  if (text.empty()) throw InputError("{} is empty", path.string());
  attached_ += fmt::format("\n\n{}:\n{}", path.filename().string(), text);
  tell(fmt::format("{} ({} bytes) goes with the next message.", path.string(), text.size()));
}

void Chat::retry(const std::string& /*argument*/) {
  if (transcript_.turns.empty()) throw InputError("there is no reply to try again");
  Transcript next = transcript_;
  next.turns.back() = {.user = transcript_.turns.back().user};
  answer(std::move(next), ++retries_);
}

void Chat::undo(const std::string& /*argument*/) {
  if (!std::exchange(attached_, {}).empty()) return tell("The next message goes without files.");
  if (transcript_.turns.empty()) throw InputError("there is no turn to take back");
  tell(fmt::format("Took back turn {}: {}", transcript_.turns.size(), excerpt(transcript_.turns.back().user)));
  transcript_.turns.pop_back();
  if (transcript_.dropped_turns >= transcript_.turns.size()) transcript_.dropped_turns = 0;  // some may fit again
  keep();
}

void Chat::save(const std::string& name) {
  const std::filesystem::path path = typed_path(name);
  // Only another conversation may be replaced.
  if (std::error_code error; std::filesystem::is_regular_file(path, error)) read_transcript(path);
  write_transcript(path, transcript_);
  tell(fmt::format("Saved {} to {}", count_of_turns(transcript_.turns.size()), path.string()));
}

void Chat::load(const std::string& name) {
  const std::filesystem::path path = typed_path(name);
  adopt(read_transcript(path), path);
  file_ = {};
  keep();
}

void Chat::clear(const std::string& /*argument*/) {
  transcript_ = {.model = model_, .system = transcript_.system};
  file_ = {};
  attached_.clear();
  tell("This is a new conversation.");
}

void Chat::print_stats(const std::string& /*argument*/) {
  const Responder::Totals& totals = responder_.totals();
  tell(fmt::format("conversation  {}, {} dropped from the context", count_of_turns(transcript_.turns.size()),
                   transcript_.dropped_turns));
  if (saves_ && !file_.path().empty()) tell(fmt::format("saved in      {}", file_.path().string()));
  if (totals.replies == 0) return;
  tell(fmt::format("context       {} of {} tokens at the last reply", totals.context_tokens, responder_.context()));
  tell(fmt::format("prompts       {} tokens computed at {:.1f} tokens/s, and {} reused", totals.computed_tokens,
                   tokens_per_second(totals.computed_tokens, totals.prefill_seconds), totals.reused_tokens));
  tell(fmt::format("replies       {}, with {} tokens at {:.1f} tokens/s", totals.replies, totals.generated_tokens,
                   tokens_per_second(totals.decoded_tokens, totals.decode_seconds)));
  if (const std::string drafts = describe_drafts(totals.drafts, totals.decode_seconds); !drafts.empty()) tell(drafts);
}

void Chat::print_help(const std::string& /*argument*/) {
  for (const SlashCommand& command : slash_commands()) {
    tell(fmt::format("  {:<16}{}", fmt::format("{} {}", command.name, command.argument), command.help));
  }
  tell(R"(
Alt-Enter or a final \ starts another line, and """ opens and closes several.
Up and Down recall messages, and Ctrl-R searches them.
Ctrl-C stops a reply, or drops what is typed.)");
}

void Chat::leave(const std::string& /*argument*/) { left_ = true; }

}  // namespace ridge::cli
