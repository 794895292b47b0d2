#include "engine/speculation/model_drafter.h"

#include <algorithm>
#include <cmath>
#include <list>

#include "base/affixes.h"
#include "engine/speculation/acceptance.h"

namespace ridge::engine {
namespace {

// Drafting stops where the drafter itself gives its drafts so far less probability than this.
constexpr double kLeastConfidence = 0.3;

class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(std::unique_ptr<backends::Program> program, const Engine::Options& options, int vocabulary, double cost)
      : program_(std::move(program)),
        engine_(*program_, options),
        own_vocabulary_(options.vocabulary),
        vocabulary_(vocabulary),
        cost_(cost),
        needs_checkpoints_(std::ranges::any_of(
            options.caches, [](const graph::Cache& cache) { return cache.kind != graph::CacheKind::kFull; })) {}

  double expected_cost() const override { return cost_; }

  Outlook outlook(SequenceId id, const Sequence& sequence, int most) override {
    most = std::min(most, engine_.context() - sequence.length());
    if (most <= 0) return {};
    const int read = engine_.cached_tokens(twin_of(id, sequence).id);
    return {acceptance_.chances(id, sequence, most), std::max(sequence.length() - 1 - read, 0)};
  }

  void draft(std::span<Wish> wishes) override {
    std::map<SequenceId, Drafting> drafting;
    for (Wish& wish : wishes) {
      wish.count = std::min(wish.count, engine_.context() - wish.sequence->length());
      if (wish.count <= 0) continue;
      const SequenceId id = twin_of(wish.id, *wish.sequence).id;
      const std::span<const Token> tokens = wish.sequence->tokens;
      const auto common = static_cast<int>(common_length(tokens, engine_.tokens(id)));
      Request request = request_for(wish, needs_checkpoints_ ? 1 : wish.count);
      // One model may have padded its vocabulary further than the other.
      for (const Token token : tokens.subspan(common)) request.prompt.push_back(std::min(token, own_vocabulary_ - 1));
      engine_.roll_back(id, common);
      engine_.start(id, std::move(request));
      drafting[id].wish = &wish;
    }
    run(drafting);
    if (!needs_checkpoints_) return;
    // After the first draft, the caches hold exactly the tokens that are certain.
    for (auto& [id, own] : drafting) {
      engine_.checkpoint(id);
      if (!own.stopped && own.wish->count > 1) engine_.start(id, request_for(*own.wish, own.wish->count - 1));
    }
    run(drafting);
  }

  void verified(SequenceId id, int drafted, int accepted) override { acceptance_.add(id, drafted, accepted); }

  // Its twin stays, for the next turn of the same conversation.
  void forget(SequenceId id) override {
    acceptance_.forget(id);
    if (auto twin = twins_.extract(id)) idle_.push_back(std::move(twin.mapped()));
    for (; std::ssize(idle_) > engine_.parallel(); idle_.pop_front()) engine_.remove(idle_.front().id);
  }

 private:
  // The sequence of this engine that follows one of the other.
  struct Twin {
    SequenceId id = 0;
    std::string tenant;
  };
  struct Drafting {
    Wish* wish = nullptr;
    double logprob = 0;
    bool stopped = false;
  };

  const Twin& twin_of(SequenceId id, const Sequence& sequence) {
    if (const auto known = twins_.find(id); known != twins_.end()) return known->second;
    const std::string tenant = sequence.sharing ? sequence.sharing->tenant : "";
    const auto shared = [&](const Twin& twin) {
      return twin.tenant == tenant ? static_cast<int>(common_length(sequence.tokens, engine_.tokens(twin.id))) : 0;
    };
    const auto best = std::ranges::max_element(idle_, {}, shared);
    if (best == idle_.end() || shared(*best) < kLeastResumedTokens) return twins_[id] = {engine_.create(), tenant};
    const Twin& twin = twins_[id] = {engine_.fork(best->id), tenant};
    engine_.roll_back(twin.id, shared(*best));
    return twin;
  }

  Request request_for(const Wish& wish, int count) const {
    const Request& theirs = wish.sequence->job->request;
    Request request{.max_tokens = count, .sampling = theirs.sampling, .seed = theirs.seed, .dry = theirs.dry};
    if (own_vocabulary_ <= vocabulary_) request.mask = theirs.mask;
    request.penalties = theirs.penalties;
    // Mirostat's limit follows the whole reply, which a request for a few drafts has not seen.
    if (theirs.shaping.mirostat == 0) request.shaping = theirs.shaping;
    // Here the reply so far is part of the prompt.
    if (std::exchange(request.penalties.reply_only, false)) {
      const int reply = wish.sequence->length() - wish.sequence->prompt_length;
      request.penalties.window = std::min(window_tokens(request.penalties.window), reply);
    }
    std::ranges::copy_if(theirs.biases, std::back_inserter(request.biases),
                         [this](const LogitBias& bias) { return bias.token < own_vocabulary_; });
    return request;
  }

  void run(std::map<SequenceId, Drafting>& drafting) {
    while (engine_.busy()) {
      for (const Event& event : engine_.step()) {
        Drafting& own = drafting.at(event.sequence);
        own.stopped |= event.kind == Event::Kind::kFinished && event.finish == Finish::kFailed;
        if (event.kind != Event::Kind::kToken) continue;
        if (event.token < vocabulary_) own.wish->drafts.push_back(event.token);
        own.logprob += event.logprob;
        own.stopped = event.token >= vocabulary_ || (!own.wish->exactly && own.logprob < std::log(kLeastConfidence));
        if (own.stopped) engine_.cancel(event.sequence);
      }
    }
  }

  std::unique_ptr<backends::Program> program_;
  Engine engine_;
  int own_vocabulary_;
  int vocabulary_;
  double cost_;
  bool needs_checkpoints_;
  Acceptance acceptance_;
  std::map<SequenceId, Twin> twins_;
  std::list<Twin> idle_;  // the oldest first
};

}  // namespace

std::unique_ptr<Drafter> make_model_drafter(std::unique_ptr<backends::Program> program, const Engine::Options& options,
                                            int vocabulary, double cost) {
  return std::make_unique<ModelDrafter>(std::move(program), options, vocabulary, cost);
}

}  // namespace ridge::engine
