#include "engine/service.h"

#include <gmock/gmock.h>

#include <future>
#include <thread>

#include "engine/page_store.h"
#include "recorded_models.h"

namespace ridge::engine {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

struct Answer {
  std::vector<std::pair<Token, float>> tokens;
  int cached = 0;
  std::vector<Update> updates;
};

// Of an order with one reply.
Answer await(Generation& generation) {
  Answer answer;
  while (answer.updates.empty() || !answer.updates.back().finish) {
    for (Update& update : generation.next(1s)) {
      if (!update.finish) answer.tokens.emplace_back(update.token, update.logprob);
      answer.updates.push_back(std::move(update));
    }
  }
  answer.cached = generation.cached_tokens();
  return answer;
}

ServiceStats once_idle(const Service& service) {
  while (service.stats().running + service.stats().queued > 0) std::this_thread::sleep_for(1ms);
  return service.stats();
}

class ServiceTest : public testing::Test {
 protected:
  static Order order(int length, Token salt = 0, int max_tokens = 6) {
    Request request{.max_tokens = max_tokens, .sampling = {.temperature = 1}, .seed = 3};
    for (int i = 0; i < length; ++i) request.prompt.push_back((i * i + salt) % 61);
    return {.replies = {request}};
  }

  static LoadOptions shared(int parallel, const std::string& device = "cpu") {
    return {.device = device,
            .backend = {.threads = 1},
            .context = 256,
            .parallel = parallel,
            .deterministic = true,
            .cache_tokens = 512};
  }

  // On a server of its own.
  Answer fresh(const Order& asked, const ServiceOptions& options = {}, const std::string& device = "cpu") {
    Runtime runtime(model_, shared(1, device));
    Service service(runtime, options);
    return await(*service.start(asked));
  }

  std::vector<fs::path> pages() const { return {fs::directory_iterator(disk_.cache_dir), {}}; }
  // The page whose key is this byte and then zeros.
  bool stored(uint8_t key) const { return fs::exists(disk_.cache_dir / fmt::format("{:02x}{:062}.page", key, 0)); }

  test::RecordedModel recorded_{"qwen2", quant::Type::kBF16};
  models::Model model_ = models::build_model(recorded_.as_folder());
  test::TempDir folder_;
  ServiceOptions disk_{.cache_dir = folder_.path() / "pages"};
};

TEST_F(ServiceTest, CallersOnManyThreadsGetWhatEachGetsAlone) {
  Runtime runtime(model_, shared(3));
  Service service(runtime, {});
  const auto order_of = [](int i) { return order(40 + 23 * i, i % 2, 20); };
  std::vector<std::future<Answer>> answers;
  answers.reserve(8);
  for (int i = 0; i < 8; ++i) answers.push_back(std::async([&, i] { return await(*service.start(order_of(i))); }));
  for (int i = 0; i < 8; ++i) EXPECT_EQ(answers[i].get().tokens, fresh(order_of(i)).tokens) << i;
  const ServiceStats stats = once_idle(service);
  EXPECT_EQ(stats.pages_in_use, 0);
  EXPECT_GT(stats.pages_cached, 0);
  EXPECT_EQ(stats.generated_tokens, 8 * 20);
}

TEST_F(ServiceTest, TheQueueIsBoundedAndALeaverFreesItsPlace) {
  Runtime runtime(model_, shared(1));
  Service service(runtime, {.max_queued = 1});
  std::promise<void> release;
  Order held = order(100, 0, 100);
  held.replies[0].mask = [released = release.get_future().share()](std::span<const Token>) {
    released.wait();
    return std::span<const uint32_t>();
  };
  auto running = service.start(held);
  const auto queued = service.start(order(70, 1));
  EXPECT_THROW(service.start(order(5)), Overloaded);
  running.reset();
  release.set_value();
  EXPECT_EQ(await(*queued).tokens, fresh(order(70, 1)).tokens);
  const ServiceStats stats = once_idle(service);
  EXPECT_EQ(stats.pages_in_use, 0);
  EXPECT_LE(stats.generated_tokens, 1 + 6);
}

TEST_F(ServiceTest, ABadRequestFailsAlone) {
  Runtime runtime(model_, shared(2));
  Service service(runtime, {});
  EXPECT_THAT([&] { service.start(order(300)); },
              testing::ThrowsMessage<ContextOverflow>(testing::ContainsRegex("300.*256")));
  Order broken = order(10);
  broken.replies[0].mask = [](std::span<const Token>) -> std::span<const uint32_t> { throw InputError("too deep"); };
  const auto failing = service.start(broken);
  EXPECT_EQ(await(*service.start(order(20))).tokens.size(), 6U);
  const Update last = await(*failing).updates.back();
  EXPECT_THAT([&] { last.throw_if_failed("the reply"); },
              testing::ThrowsMessage<InputError>(testing::StrEq("the reply failed: too deep")));
}

TEST_F(ServiceTest, ScoresThePromptAsTransformersDoes) {
  const test::RecordedModel exact("qwen2");
  Runtime runtime(models::build_model(exact.as_folder()), {.device = "reference", .parallel = 2, .cache_tokens = 0});
  Service service(runtime, {});
  const Order scored{.replies = {{.prompt = exact.tokens}}, .top_logprobs = 3, .score_prompt = true};
  await(*service.start(scored));
  const Answer answer = await(*service.start(scored));
  ASSERT_EQ(answer.tokens.size(), exact.tokens.size() - 1);
  for (size_t i = 0; i + 1 < exact.rows.size(); ++i) {
    const Update& update = answer.updates[exact.rows[i]];
    std::vector<float> expected = exact.logprobs[i];
    EXPECT_NEAR(update.logprob, expected[exact.tokens[exact.rows[i] + 1]], 1e-3);
    EXPECT_NEAR(update.alternatives.at(2).logprob, expected[update.alternatives[2].token], 1e-3);
    std::ranges::sort(expected, std::greater());
    EXPECT_NEAR(update.alternatives[2].logprob, expected[2], 1e-3);
  }
}

TEST_F(ServiceTest, APrefixSurvivesARestartOnEveryDevice) {
  std::vector<std::string> devices = test::fast_devices();
  devices.emplace_back("reference");
  for (const std::string& device : devices) {
    const Answer first = fresh(order(140), disk_, device);
    const Answer second = fresh(order(140), disk_, device);
    EXPECT_EQ(first.cached, 0) << device;
    EXPECT_EQ(second.cached, 128) << device;
    EXPECT_EQ(second.tokens, first.tokens) << device;
  }
}

TEST_F(ServiceTest, StoredPagesAreTiedToTheTenantAndTheWeights) {
  model_ = models::build_model(recorded_.as_gguf());
  fresh(order(140), disk_);
  Order other = order(140);
  other.tenant = "another key";
  EXPECT_EQ(fresh(other, disk_).cached, 0);
  model_ = models::build_model(recorded_.as_gguf([](format::ModelFile::Contents& contents) {
    test::change_tensor(contents, "blk.0.attn_norm.weight", [](std::vector<float>& values) { values[3] += 1; });
  }));
  EXPECT_EQ(fresh(order(140), disk_).cached, 0);
  model_ = models::build_model(recorded_.as_gguf(
      [](format::ModelFile::Contents& contents) { contents.metadata.set_f32("qwen2.rope.freq_base", 777); }));
  EXPECT_EQ(fresh(order(140), disk_).cached, 0);
  model_ = models::build_model(recorded_.as_gguf());
  EXPECT_EQ(fresh(order(140), disk_).cached, 128);
}

TEST_F(ServiceTest, ADamagedPageIsComputedAndStoredAgain) {
  const Answer first = fresh(order(70), disk_);
  ASSERT_EQ(pages().size(), 1U);
  const std::string sound = test::read_bytes(pages()[0]);
  std::string flipped = sound;
  flipped[flipped.size() / 2] ^= 1;
  int warnings = 0;
  disk_.warn = [&warnings](const std::string&) { ++warnings; };
  for (const std::string& damaged : {flipped, sound.substr(0, sound.size() - 1), std::string()}) {
    test::write_bytes(pages()[0], damaged);
    const Answer again = fresh(order(70), disk_);
    EXPECT_EQ(again.cached, 0);
    EXPECT_EQ(again.tokens, first.tokens);
    EXPECT_TRUE(test::read_bytes(pages().at(0)) == sound);
  }
  EXPECT_EQ(warnings, 3);
}

TEST_F(ServiceTest, TheFolderKeepsTheStartOfTheLatestPromptWithinItsLimit) {
  fresh(order(70, 1), disk_);
  disk_.cache_dir_bytes = 2 * fs::file_size(pages().at(0));
  test::write_bytes(disk_.cache_dir / "notes.page", "not a page");
  fresh(order(240), disk_);
  EXPECT_EQ(pages().size(), 3U);
  EXPECT_TRUE(fs::exists(disk_.cache_dir / "notes.page"));
  EXPECT_EQ(fresh(order(240), disk_).cached, 128);
}

TEST_F(ServiceTest, ReadsPagesOfFormatVersion1) {
  fs::copy(test::source_path("tests/fixtures/page_cache_v1"), disk_.cache_dir);
  const Answer stored = fresh(order(70), disk_, "reference");
  const Answer computed = fresh(order(70), {}, "reference");
  EXPECT_EQ(stored.cached, 64);
  EXPECT_NEAR(stored.tokens.at(0).second, computed.tokens.at(0).second, 1e-4);
}

TEST_F(ServiceTest, AnOrderThatCanNeverBeAdmittedIsNotWorthRetrying) {
  Runtime runtime(model_, shared(1));
  Service service(runtime, {.max_queued = 1});
  Order three = order(10);
  three.replies.resize(3, three.replies[0]);
  EXPECT_THAT([&] { service.start(three); }, testing::ThrowsMessage<InputError>(testing::ContainsRegex("3.*2")));
}

TEST_F(ServiceTest, AReplyThatHasEndedIsCountedAndHoldsNoPlace) {
  Runtime runtime(model_, shared(1));
  Service service(runtime, {.max_queued = 0});
  for (int round = 1; round <= 200; ++round) {
    await(*service.start(order(2, 0, 1)));
    ASSERT_EQ(service.stats().generated_tokens, round);
  }
}

TEST_F(ServiceTest, AMaskThatIsTooShortFailsAlone) {
  Runtime runtime(model_, shared(2));
  Service service(runtime, {});
  Order broken = order(10);
  broken.replies[0].mask = [word = ~0U](std::span<const Token>) { return std::span(&word, 1); };
  EXPECT_THAT(await(*service.start(broken)).updates.back().failure, testing::HasSubstr("mask"));
  EXPECT_EQ(await(*service.start(order(20))).tokens.size(), 6U);
}

TEST_F(ServiceTest, StoresThatShareAFolderLeaveItWithinItsLimit) {
  constexpr uint64_t kFileBytes = 64 + 100;
  {
    PageStore first(disk_.cache_dir, 4 * kFileBytes, {}), second(disk_.cache_dir, 4 * kFileBytes, {});
    for (uint8_t page = 0; page < 8; ++page) {
      const PageKey key{page};
      (page % 2 == 0 ? first : second).write(key, PageStore::Stamp::clock::now(), std::vector<std::byte>(100));
      while (!stored(page)) std::this_thread::sleep_for(1ms);
    }
  }
  EXPECT_LE(pages().size(), 4U);
  EXPECT_TRUE(stored(7));
}

TEST_F(ServiceTest, AFolderThatIsDeletedComesBack) {
  {
    PageStore store(disk_.cache_dir, 1000, {});
    fs::remove_all(disk_.cache_dir);
    store.write({1}, PageStore::Stamp::clock::now(), std::vector<std::byte>(100));
  }
  EXPECT_TRUE(stored(1));
  EXPECT_EQ(fs::status(disk_.cache_dir).permissions(), fs::perms::owner_all);
}

}  // namespace
}  // namespace ridge::engine
