#include "cli/chat/transcript.h"

#include <algorithm>
#include <climits>
#include <nlohmann/json.hpp>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/json_parsing.h"
#include "base/text_file.h"

namespace ridge::cli {
namespace {

using Document = nlohmann::ordered_json;

constexpr const char* kTranscriptFormat = "ridge-chat";
constexpr uint64_t kTranscriptVersion = 1;

Document parse_document(const std::string& text) {
  constexpr int kMaxDepth = 16;
  check_json_bounds(text, "it", {.depth = kMaxDepth});
  return parse_ordered_json(text, "it is not JSON");
}

std::optional<std::string> text_field(const Document& object, const char* key, std::string_view owner) {
  const auto field = object.find(key);
  if (field == object.end() || field->is_null()) return std::nullopt;
  if (!field->is_string()) throw InputError("{} \"{}\" is not a string", owner, key);
  return field->get<std::string>();
}

uint64_t count_field(const Document& object, const char* key) {
  const auto field = object.find(key);
  if (field == object.end()) return 0;
  if (!field->is_number_unsigned()) throw InputError("its \"{}\" is not a whole number", key);
  return field->get<uint64_t>();
}

Turn turn_from(const Document& entry, size_t number) {
  const std::string owner = fmt::format("turn {}'s", number);
  const auto required = [&](const char* key) {
    std::optional<std::string> text = text_field(entry, key, owner);
    if (!text) throw InputError("turn {} has no \"{}\"", number, key);
    return std::move(*text);
  };
  return {required("user"), text_field(entry, "reasoning", owner).value_or(""), required("assistant")};
}

Transcript transcript_from(const Document& document) {
  if (text_field(document, "format", "its") != kTranscriptFormat) {
    throw InputError(R"(it has no "format": "{}")", kTranscriptFormat);
  }
  if (const uint64_t version = count_field(document, "version"); version != kTranscriptVersion) {
    throw InputError("it has version {}, and this Ridge reads version {}", version, kTranscriptVersion);
  }
  const auto turns = document.find("turns");
  if (turns == document.end() || !turns->is_array()) throw InputError("it has no list of \"turns\"");
  Transcript transcript{text_field(document, "model", "its").value_or(""), text_field(document, "system", "its")};
  for (const Document& entry : *turns) transcript.turns.push_back(turn_from(entry, transcript.turns.size() + 1));
  // Someone may have deleted turns by hand.
  transcript.dropped_turns = std::min<uint64_t>(count_field(document, "dropped_turns"), turns->size());
  transcript.context = static_cast<int>(std::min<uint64_t>(count_field(document, "context"), INT_MAX));
  return transcript;
}

std::string dump_document(const Document& document, int indent) {
  return document.dump(indent, ' ', false, Document::error_handler_t::replace);
}

}  // namespace

Transcript read_transcript(const std::filesystem::path& path) {
  const std::string text = read_text_file(path, kMaxTranscriptBytes);
  try {
    return transcript_from(parse_document(text));
  } catch (const InputError& error) {
    throw InputError("{} is not a conversation that can be read, and is left as it is: {}", path.string(),
                     error.what());
  }
}

void write_transcript(const std::filesystem::path& path, const Transcript& transcript) {
  Document document;
  document["format"] = kTranscriptFormat;
  document["version"] = kTranscriptVersion;
  document["model"] = transcript.model;
  document["context"] = transcript.context;
  document["dropped_turns"] = transcript.dropped_turns;
  if (transcript.system) document["system"] = *transcript.system;
  Document& turns = document["turns"] = Document::array();
  for (const Turn& turn : transcript.turns) {
    Document& entry = turns.emplace_back();
    entry["user"] = turn.user;
    if (!turn.reasoning.empty()) entry["reasoning"] = turn.reasoning;
    entry["assistant"] = turn.assistant;
  }
  const std::string text = dump_document(document, 2) + "\n";
  if (std::ssize(text) > kMaxTranscriptBytes) {
    throw IoError("cannot write {}: a conversation may have {} bytes", path.string(), kMaxTranscriptBytes);
  }
  write_file_atomically(path, text, AtomicFile::Readers::kOwner);
}

std::string chat_request(const Transcript& transcript, size_t first) {
  Document request;
  Document& messages = request["messages"];
  const auto add = [&](const char* role, const std::string& content) {
    messages.emplace_back()["role"] = role;
    messages.back()["content"] = content;
  };
  if (transcript.system) add("system", *transcript.system);
  for (size_t index = first; index < transcript.turns.size(); ++index) {
    const Turn& turn = transcript.turns[index];
    add("user", turn.user);
    if (index + 1 == transcript.turns.size()) break;
    add("assistant", turn.assistant);
    if (!turn.reasoning.empty()) messages.back()["reasoning_content"] = turn.reasoning;
  }
  return dump_document(request, -1);
}

}  // namespace ridge::cli
