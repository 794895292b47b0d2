// The files that Ridge writes and reads again.

#include "cli/chat/transcript.h"
#include "engine/page_store.h"
#include "fuzz/files.h"
#include "hardware/occupancy.h"
#include "hardware/profile.h"
#include "models/convert/importance.h"
#include "support/files.h"

namespace ridge::fuzz {
namespace {

void run_conversation(std::string_view input) {
  const std::filesystem::path path = file_of(input, "chat.json");
  const cli::Transcript transcript = cli::read_transcript(path);
  const std::string request = cli::chat_request(transcript, transcript.dropped_turns);
  expect(is_json(request), "a conversation makes a request");
  const auto reads_back = [&] {
    cli::write_transcript(path, transcript);
    const cli::Transcript again = cli::read_transcript(path);
    expect(cli::chat_request(again, again.dropped_turns) == request, "a conversation is read as it was written");
  };
  expect(succeeds(reads_back), "a conversation that was written can be read");
}

Seeds conversation_seeds() { return {test_file("fixtures/chat/conversation_v1.json")}; }

void run_profile(std::string_view input) {
  const hardware::Profile profile = hardware::parse_profile(input, "input");
  expect(is_json(hardware::profile_text(profile)), "a profile is written as JSON");
  if (!profile.is_gpu) return;
  const double fraction = hardware::occupancy(profile.card.sm, {.threads = 256}).fraction;
  expect(fraction >= 0 && fraction <= 1, "a profile's card has an occupancy");
}

Seeds profile_seeds() {
  return {test_file("fixtures/profiles/v1-cpu.json"), test_file("fixtures/profiles/v1-gpu.json")};
}

constexpr size_t kPageHeaderBytes = 64;
constexpr size_t kPageBytes = 48;

std::string stored_page(std::string_view contents) {
  const std::filesystem::path folder = fresh_folder();
  const auto bytes = std::as_bytes(std::span(contents));
  engine::PageStore(folder, 1 << 20, {}).write({}, {}, {bytes.begin(), bytes.end()});
  return test::read_bytes(std::filesystem::directory_iterator(folder)->path());
}

// libFuzzer learns checksums from comparisons, so a changed page can be sound too.
void run_cache_page(std::string_view input) {
  static const engine::PageStore kStore(fresh_folder(), 1 << 20, {});
  const std::string_view contents = input.substr(std::min(kPageHeaderBytes, input.size()), kPageBytes);
  const bool is_sound = contents.size() == kPageBytes && input.starts_with(stored_page(contents));
  file_of(input, fmt::format("{:064}.page", 0));
  std::string page(kPageBytes, '\0');
  expect(kStore.read({}, std::as_writable_bytes(std::span(page))) == is_sound, "only a sound page is read");
  expect(!is_sound || page == contents, "a page is read as it was written");
}

Seeds cache_page_seeds() { return {stored_page(std::string(kPageBytes, 'a'))}; }

void run_importance(std::string_view input) {
  const std::filesystem::path path = file_of(input, "in.dat");
  const models::Importance importance = models::read_importance(path);
  for (const auto& [name, entry] : importance.entries) {
    const format::Tensor matrix{name, quant::Type::kF32, {std::ssize(entry.sums), 1}};
    for (const float weight : importance.weights_for(matrix))
      expect(weight >= 0 && std::isfinite(weight), "a weight is finite");
  }
  const std::filesystem::path other = path.parent_path() / (input.starts_with("GGUF") ? "out.dat" : "out.gguf");
  models::write_importance(importance, other);
  expect(models::read_importance(other).entries.size() == importance.entries.size(), "each format holds every entry");
}

Seeds importance_seeds() {
  const models::Importance importance{{{"a.weight", {{1, 2, 3, 4}, {2, 0}}}, {"b.weight", {{5}, {1}}}}, {"text"}, 3, 8};
  Seeds seeds;
  for (const char* name : {"seed.dat", "seed.gguf"}) {
    const std::filesystem::path path = fresh_folder() / name;
    models::write_importance(importance, path);
    seeds.push_back(test::read_bytes(path));
  }
  return seeds;
}

}  // namespace

std::vector<Target> stored_targets() {
  return {{"conversation", run_conversation, conversation_seeds, "cli/chat/transcript.cpp base/text_file.cpp", 1024},
          {"profile", run_profile, profile_seeds, "hardware/profile_json.cpp", 8192, 200},
          {"cache_page", run_cache_page, cache_page_seeds, "engine/page_store.cpp", 256},
          {"importance", run_importance, importance_seeds, "models/convert/importance.cpp", 1024}};
}

}  // namespace ridge::fuzz
