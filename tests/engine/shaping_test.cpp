#include "engine/shaping.h"

#include <gmock/gmock.h>

#include "backends/open.h"
#include "backends/reference/operations.h"
#include "base/error.h"
#include "engine/runtime.h"
#include "recorded_models.h"
#include "rig.h"

namespace ridge::engine {
namespace {

std::vector<Request> shaped_requests() {
  std::vector<Request> requests;
  for (const Shaping& shaping :
       {Shaping{.mirostat = 1, .mirostat_tau = 2, .mirostat_eta = 1},
        Shaping{.mirostat = 2, .mirostat_tau = 3, .mirostat_eta = 1},
        Shaping{.typical_p = 0.5F, .xtc_probability = 0.5F, .xtc_threshold = 0.01F}, Shaping{}}) {
    requests.push_back({.prompt = {3, 4},
                        .max_tokens = 6,
                        .sampling = {1.5F},
                        .seed = requests.size(),
                        .want_logits = true,
                        .shaping = shaping});
  }
  return requests;
}

// Runs them together, and expects each token to be the reference's from the same logits. Sequence 0 ends early.
void expect_the_references_replies(Engine& engine) {
  const std::vector<Request> requests = shaped_requests();
  for (const Request& request : requests) engine.start(engine.create(), request);
  std::vector<std::optional<float>> limits(requests.size());
  std::vector<int> counts(requests.size());
  const auto check = [&](const Event& event) {
    if (event.kind != Event::Kind::kToken) return;
    const Request& request = requests[event.sequence];
    std::optional<float>& limit = limits[event.sequence];
    const auto more = more_samplers(request.shaping, xtc_draw_for(request.seed, event.position), limit);
    const backends::Sampled expected = backends::reference::sample(
        event.logits, {.sampling = request.sampling, .draw = draw_for(request.seed, event.position), .more = &more});
    EXPECT_EQ(event.token, expected.token) << "sequence " << event.sequence << " at " << event.position;
    EXPECT_NEAR(event.logprob, expected.logprob, 1e-4);
    learn_surprise(request.shaping, expected.drawn_probability, limit);
    ++counts[event.sequence];
  };
  engine.run(check, [&] {
    if (counts[0] == 4) engine.cancel(0);
  });
  EXPECT_THAT(counts, testing::ElementsAre(4, 6, 6, 6));
}

std::vector<std::string> shaping_devices() {
  std::vector<std::string> devices = test::fast_devices();
  try {
    backends::open_device("virtual:t4", {});
    devices.emplace_back("virtual:t4");
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): this build has no kernels
  }
  return devices;
}

TEST(Shaping, EveryDeviceKeepsEachRepliesLimitAndDraws) {
  const test::RecordedModel recorded("qwen2", quant::Type::kBF16);
  const models::Model model = models::build_model(recorded.as_folder());
  for (const std::string& device : shaping_devices()) {
    SCOPED_TRACE(device);
    Runtime runtime(model, {.device = device, .context = 64, .parallel = 4});
    expect_the_references_replies(runtime.engine());
  }
}

// Gives random logits, and takes no MoreSamplers.
class PlainProgram final : public backends::Program {
 public:
  static constexpr int kVocabulary = 300;

  void submit(const backends::Step& step) override {
    result_ = {};
    for (const backends::Output& output : step.outputs) {
      EXPECT_EQ(output.more, nullptr);
      for (int id = 0; id < kVocabulary; ++id) result_.logits.push_back(std::normal_distribution<float>(0, 2)(random_));
      const backends::Sampled sampled =
          backends::reference::sample(std::span(result_.logits).last(kVocabulary), output);
      result_.tokens.push_back(sampled.token);
      result_.logprobs.push_back(sampled.logprob);
    }
  }
  backends::StepResult collect() override { return result_; }
  void copy_page(int /*cache*/, int32_t /*from*/, int32_t /*to*/) override {}
  void release_page(int /*cache*/, int32_t /*page*/) override {}

 private:
  std::mt19937 random_;
  backends::StepResult result_;
};

TEST(Shaping, TheHostSamplesForAProgramThatCannot) {
  PlainProgram program;
  const backends::ProgramOptions limits = Rig::with_pages({kFull}, {.max_spans = 4, .max_outputs = 4}, 0);
  Engine engine(program, {{kFull}, limits, PlainProgram::kVocabulary});
  expect_the_references_replies(engine);
}

}  // namespace
}  // namespace ridge::engine
