#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <numeric>
#include <random>

#include "engine/disk_cache.h"
#include "engine/pool_sizes.h"
#include "rig.h"
#include "support/files.h"

namespace ridge::engine {
namespace {

std::vector<Token> counting(int length, Token first = 0) {
  std::vector<Token> tokens(length);
  for (int i = 0; i < length; ++i) tokens[i] = (first + i) % HashingProgram::kPoison;
  return tokens;
}

std::vector<Token> operator+(std::vector<Token> a, const std::vector<Token>& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// Requests as a server makes them: each on a sequence of its own, which goes when the request ends.
class Clients {
 public:
  explicit Clients(Rig& rig, int capacity = 1000) : rig_(rig), prefixes(rig.engine.cache_prefixes(capacity)) {}

  SequenceId send(const std::vector<Token>& prompt, int max_tokens, const std::string& tenant = "",
                  const std::vector<int>& boundaries = {}) {
    const SequenceId id = rig_.engine.create(tenant, boundaries);
    rig_.engine.start(id, {.prompt = prompt, .max_tokens = max_tokens});
    open[id] = {prompt, prompt.size()};
    return id;
  }

  // Checks every token against a model that has no cache.
  void step() {
    for (const Event& event : rig_.engine.step()) {
      auto& [tokens, prompt_length] = open.at(event.sequence);
      if (event.kind == Event::Kind::kFinished) {
        leave(event.sequence);
        continue;
      }
      wrong += event.token != rig_.program.expected(tokens, draw_for(0, event.position), prompt_length) ? 1 : 0;
      tokens.push_back(event.token);
    }
  }

  void leave(SequenceId id) {
    reused[id] = rig_.engine.reused_tokens(id);
    transcripts.push_back(open.at(id).first);
    rig_.engine.remove(id);
    open.erase(id);
  }

  void drain() {
    for (int steps = 0; rig_.engine.busy() && steps < 20'000; ++steps) step();
    wrong += static_cast<int>(open.size());
  }

  // The prompt tokens that one more request reuses.
  int ask(const std::vector<Token>& prompt, const std::string& tenant = "", const std::vector<int>& boundaries = {}) {
    const SequenceId id = send(prompt, 5, tenant, boundaries);
    drain();
    EXPECT_EQ(wrong, 0);
    return reused.at(id);
  }

 private:
  Rig& rig_;

 public:
  PrefixCache& prefixes;
  std::map<SequenceId, std::pair<std::vector<Token>, size_t>> open;
  std::map<SequenceId, int> reused;
  std::vector<std::vector<Token>> transcripts{{}};
  int wrong = 0;
};

RC_GTEST_PROP(PrefixCache, AnyTrafficGivesTheTokensOfAModelWithoutOne, (uint32_t seed)) {
  Rig rig = random_rig();
  Clients clients(rig, within(0, 12));
  std::mt19937 random(seed);
  const auto below = [&](size_t bound) { return static_cast<int>(random() % bound); };
  for (int round = 0; round < 60; ++round) {
    std::vector<Token> prompt = clients.transcripts[below(clients.transcripts.size())];
    if (below(2) == 0) prompt.resize(below(prompt.size() + 1));
    const std::vector boundaries{below(prompt.size() + 1), static_cast<int>(prompt.size())};
    prompt = prompt + counting(below(3) == 0 ? 1 : 1 + below(140), below(2));
    prompt.resize(std::min<size_t>(prompt.size(), rig.engine.context() - 1));
    for (int copies = 1 + below(2); copies > 0; --copies)
      clients.send(prompt, below(40), below(5) == 0 ? "b" : "a", boundaries);
    for (int steps = below(60); steps > 0; --steps) clients.step();
    if (!clients.open.empty() && below(3) == 0)
      clients.leave(std::next(clients.open.begin(), below(clients.open.size()))->first);
  }
  clients.drain();
  RC_ASSERT(clients.wrong == 0);
  int64_t taken = 0;
  for (const PagePool& pool : rig.engine.pools()) taken += pool.size() - pool.free_pages();
  RC_ASSERT(taken == clients.prefixes.spare_pages());
}

TEST(PrefixCache, ResumesAtTheFirstTokenThatDiffers) {
  Rig rig({kFull}, {}, 0);
  Clients clients(rig);
  EXPECT_EQ(clients.ask(counting(300)), 0);
  const size_t rows = rig.rows();
  EXPECT_EQ(clients.ask(counting(300)), 299);
  EXPECT_EQ(rig.rows() - rows, 5U);
  EXPECT_EQ(clients.ask(counting(150) + counting(50, 7)), 150);
  EXPECT_EQ(clients.ask(clients.transcripts[1] + counting(9)), 304);
  EXPECT_EQ(clients.ask(counting(300), "another key"), 0);
}

TEST(PrefixCache, NeverReusesGeneratedRowsWhereTheyDiffer) {
  Rig rig({kFull}, {}, 0, true, {.generated_rows_differ = true});
  Clients clients(rig);
  clients.ask(counting(126));
  EXPECT_EQ(clients.ask(clients.transcripts[1] + counting(9)), 126);
}

TEST(PrefixCache, RequestsThatArriveTogetherComputeTheirCommonStartOnce) {
  Rig rig({kFull}, {.max_rows = 2048, .max_spans = 4, .max_outputs = 4}, 0);
  Clients clients(rig);
  for (int i = 0; i < 4; ++i) clients.send(counting(640) + counting(10, i), 1);
  clients.drain();
  EXPECT_EQ(clients.wrong, 0);
  EXPECT_EQ(rig.rows(), 640U + 4 * 10);
}

TEST(PrefixCache, TheLeastRecentlyUsedPrefixLosesItsEndFirst) {
  Rig rig({kFull}, {.max_context = 256}, 6);
  Clients clients(rig);
  clients.ask(counting(250, 1));
  clients.ask(counting(250, 2));
  clients.ask(counting(250, 3));
  EXPECT_EQ(clients.prefixes.pages_held("", counting(250, 1)), 2);
  EXPECT_EQ(clients.prefixes.pages_held("", counting(250, 2)), 3);
}

TEST(PrefixCache, APreemptedRequestResumesFromIt) {
  Rig rig({kFull}, {.max_rows = 64, .max_spans = 2, .max_outputs = 2, .max_context = 320}, 3);
  Clients clients(rig);
  clients.send(counting(250, 1), 20);
  clients.send(counting(250, 2), 20);
  clients.drain();
  EXPECT_EQ(clients.wrong, 0);
  EXPECT_EQ(rig.engine.preemptions(), 1);
  EXPECT_LT(rig.rows(), 2U * 269 + 64);
}

TEST(PrefixCache, AnEditedLastMessageResumesFromACheckpoint) {
  for (const graph::Cache& cache : {sliding(70), kRecurrent}) {
    Rig rig({cache, kFull}, {.max_rows = 128}, 20);
    Clients clients(rig);
    const std::vector boundaries{30, 200, 400, 600, 810};
    clients.ask(counting(1000), "", boundaries);
    EXPECT_EQ(clients.ask(counting(900) + counting(50, 3), "", boundaries), 810);
    EXPECT_EQ(clients.ask(counting(30) + counting(50, 3)), 30);
  }
}

TEST(PrefixCache, APreemptedRequestLosesOnlyThePagesThatOthersTake) {
  for (const bool pipelined : {false, true}) {
    Rig rig({kFull}, {.max_rows = 64, .max_spans = 2, .max_outputs = 2, .max_context = 1024}, 0, pipelined);
    Clients clients(rig);
    clients.send(counting(60, 1), 200);  // grows from 1 page to 5
    clients.send(counting(840, 2), 200);
    clients.drain();
    EXPECT_EQ(clients.wrong, 0);
    EXPECT_EQ(rig.engine.preemptions(), 1);
    EXPECT_LT(rig.rows(), 259U + 1023 + 4 * 64) << pipelined;
  }
}

TEST(PrefixCache, TokensThatAWaitingRequestLostAreNotCountedAsReused) {
  Rig rig({kFull}, {.max_spans = 2, .max_outputs = 2, .max_context = 512}, 0);
  Clients clients(rig);
  clients.ask(counting(400));
  clients.send(counting(500, 1), 5);
  EXPECT_EQ(clients.ask(counting(400)), 0);
  EXPECT_EQ(rig.rows(), 404U + 504 + 404);
}

TEST(PrefixCache, ALongChatKeepsItsLatestCheckpoints) {
  Rig rig({kRecurrent, kFull}, {}, 3);
  Clients clients(rig);
  std::vector<int> boundaries;
  for (int turn = 1; turn <= 12; ++turn) {
    boundaries.push_back(64 * turn);
    EXPECT_EQ(clients.ask(counting(64 * turn) + counting(9, 500), "", boundaries), 64 * (turn - 1));
  }
}

TEST(PrefixCache, SeveralRepliesShareOneReadingOfAPromptWithoutBoundaries) {
  for (const graph::Cache& cache : {sliding(70), kRecurrent}) {
    Rig rig({cache, kFull}, {.max_rows = 128, .max_spans = 3, .max_outputs = 3}, 12);
    Clients clients(rig);
    for (int reply = 0; reply < 3; ++reply) clients.send(counting(500), 1);
    clients.drain();
    EXPECT_EQ(clients.wrong, 0);
    EXPECT_EQ(rig.rows(), 499U + 3);
  }
}

TEST(PoolSizes, WindowsAndStatesDoNotGrowWithTheContext) {
  const std::vector caches{kFull, sliding(128), kRecurrent};
  backends::ProgramOptions program{.max_rows = 512, .max_spans = 8, .max_context = 65536};
  size_pools(caches, {.cache_tokens = 1 << 20, .checkpoints = 2}, 0, 0, program);
  // Eight windows that may straddle four pages, one step's rows, and two checkpoints of three pages.
  EXPECT_THAT(program.pages, testing::ElementsAre(16384, 11 + 7 * 4 + 2 * 3, 8 + 2));
  size_pools(caches, {.checkpoints = 0, .draft_tokens = 4}, 0, 0, program);
  EXPECT_THAT(program.pages, testing::ElementsAre(8 * 1024, 11 + 7 * 4, 8 + 8));
}

TEST(PoolSizes, CheckpointsTakeASixteenthOfTheMemoryAtMost) {
  const std::vector<graph::Cache> caches{{.kind = graph::CacheKind::kRecurrent, .layers = 10, .state_values = 25}};
  backends::ProgramOptions program{.max_spans = 8};
  size_pools(caches, {}, 0, 16 * 3000, program);
  EXPECT_THAT(program.pages, testing::ElementsAre(8 + 3));
}

TEST(PoolSizes, EverySequenceRunsAtOnceWithinItsWindow) {
  const std::vector caches{sliding(100), kRecurrent};
  backends::ProgramOptions limits{.max_rows = 512, .max_spans = 8, .max_context = 2048};
  size_pools(caches, {.checkpoints = 0}, 0, 0, limits);
  HashingProgram program(caches, limits);
  Engine engine(program, {caches, limits, HashingProgram::kVocabulary});
  for (int i = 0; i < 8; ++i) engine.start(engine.create(), {.prompt = counting(300 + 100 * i), .max_tokens = 200});
  engine.run({});
  EXPECT_EQ(engine.preemptions(), 0);
  EXPECT_EQ(program.steps[50].spans.size(), 8U);
}

// One run of a server with a cache folder. Gives the tokens that its one request reuses.
int ask_after_restart(Rig& rig, const std::filesystem::path& folder, const std::vector<Token>& prompt,
                      const std::vector<int>& boundaries, bool to_the_end = false) {
  Clients clients(rig);
  PageStore store(folder, 1 << 20, {});
  DiskCache disk(clients.prefixes, store, "model");
  while (!disk.restore("", prompt, {})) {
  }
  const int reused = clients.ask(prompt, "", boundaries);
  for (disk.save_later("", clients.transcripts.back(), to_the_end); disk.has_unsaved();) disk.save_next();
  return reused;
}

class CachesOnDisk : public testing::TestWithParam<std::vector<graph::Cache>> {
 protected:
  int ask(const std::vector<Token>& prompt) {
    Rig rig(GetParam(), {.max_rows = 128}, 20);
    return ask_after_restart(rig, folder_.path(), prompt, {30, 128, 210});
  }

  test::TempDir folder_;
};

TEST_P(CachesOnDisk, AnEditedChatResumesAtAMessageBoundaryAfterARestart) {
  EXPECT_EQ(ask(counting(230)), 0);
  EXPECT_EQ(ask(counting(220) + counting(20, 7)), 210);
  // The windows of two checkpoints can make up a third.
  EXPECT_THAT(ask(counting(200) + counting(20, 7)), testing::AnyOf(128, 192));
  EXPECT_EQ(ask(counting(50) + counting(170, 7)), 30);
}

TEST_P(CachesOnDisk, AnyOneFileMayBeLostOrDamaged) {
  ask(counting(230));
  const std::vector<std::filesystem::path> files(std::filesystem::directory_iterator(folder_.path()), {});
  for (const std::filesystem::path& file : files) {
    test::write_bytes(file, "damaged");
    ask(counting(230));
    std::filesystem::remove(file);
    EXPECT_THAT(ask(counting(230)), testing::AnyOf(0, 30, 128, 192, 210));
  }
  EXPECT_EQ(ask(counting(230)), 210);
}

INSTANTIATE_TEST_SUITE_P(Kinds, CachesOnDisk,
                         testing::Values(std::vector{kRecurrent}, std::vector{sliding(70), kFull},
                                         std::vector{kFull, kRecurrent, sliding(10)}));

TEST(DiskCache, AChatOnFullAttentionIsStoredToItsLastToken) {
  const test::TempDir folder;
  Rig first({kFull}, {}, 0), second({kFull}, {}, 0);
  ask_after_restart(first, folder.path(), counting(100), {}, true);
  std::vector<Token> next = counting(100);
  for (int i = 0; i < 5; ++i) next.push_back(first.program.expected(next, draw_for(0, 99 + i)));
  EXPECT_EQ(ask_after_restart(second, folder.path(), next + counting(9), {}), 104);
}

TEST(DiskCache, ReadsCheckpointsOfFormatVersion1) {
  const test::TempDir folder;
  std::filesystem::copy(test::source_path("tests/fixtures/checkpoint_cache_v1"), folder.path());
  Rig rig({kFull, kRecurrent, sliding(40)}, {}, 20);
  EXPECT_EQ(ask_after_restart(rig, folder.path(), counting(90), {80}), 80);
}

TEST(Scheduler, AShortPromptPassesAnyNumberOfLongOnes) {
  Rig rig({kFull}, {.max_rows = 64, .max_spans = 8, .max_outputs = 8, .max_context = 1024}, 200, false);
  for (int i = 0; i < 7; ++i) rig.start(1000, 1);
  const SequenceId short_one = rig.start(20, 1);
  EXPECT_THAT(rig.engine.step(), testing::Contains(testing::Field(&Event::sequence, short_one)));
  EXPECT_EQ(rig.program.steps[0].spans[0].rows, 44);
}

}  // namespace
}  // namespace ridge::engine
