// What the ranks other than 0 do.

#include <optional>

#include "engine/split/seat.h"
#include "models/context.h"
#include "models/prediction_head.h"

namespace ridge::engine {
namespace {

// A rank's part of one Runtime.
class Follower {
 public:
  Follower(const Ranks& ranks, models::Model model, LoadOptions options, const Settings& settings)
      : ranks_(ranks),
        link_(*ranks.link()),
        model_(models::for_context(std::move(model), settings.context)),
        options_(std::move(options)) {
    for (graph::Cache& cache : model_.graph.caches) {
      if (cache.kind != graph::CacheKind::kRecurrent) cache.type = settings.cache_type;
    }
    options_.hidden_states = settings.hidden_states;
    options_.backend.disabled = {settings.disabled.begin(), settings.disabled.end()};
    seat_ = take_seat(ranks, model_, options_);
    reply(seat_);
  }

  void answer(Call call, Message& message) {
    switch (call) {
      case Call::kConnect:
        return connect(message);
      case Call::kFreeBytes:
        return reply(backend_->free_bytes());
      case Call::kCut:
        return cut(message);
      case Call::kMemoryNeed:
        return reply(backend_->memory_need(share_.graph, message.take<backends::ProgramOptions>()));
      case Call::kLoad:
        return load(message.take<backends::ProgramOptions>());
      case Call::kLimits:
        return reply(backend_->limits());
      case Call::kStep:
        return step(message);
      default:
        return answer_on_page(call, message);
    }
  }

 private:
  template <class Value>
  void reply(const Value& value) {
    Message(value).send(link_, 0);
  }

  void connect(Message& message) {
    const auto over_nccl = message.take<bool>();
    const auto threads = message.take<std::vector<int>>();
    backend_ = open_seat(ranks_, seat_, options_, over_nccl, threads.at(link_.rank())).backend;
    reply(facts_of(*backend_));
  }

  void cut(Message& message) {
    const auto plan = message.take<SplitPlan>();
    if (message.take<bool>()) models::take_prediction_head(model_);
    share_ = share_of(model_, options_, plan, link_.rank());
  }

  void load(backends::ProgramOptions options) {
    options.progress = [this](std::string_view /*task*/, uint64_t /*done*/, uint64_t /*total*/) { link_.check(); };
    program_ = load_share(*backend_, share_, options);
    reply(facts_of(*program_, share_.graph));
  }

  void step(Message& message) {
    backends::Step step;
    std::vector<int32_t> output_rows;
    message.take(step.tokens, step.spans, output_rows, step.generated);
    for (const int32_t row : output_rows) step.outputs.push_back({.row = row});
    program_->submit(step);
    program_->collect();
  }

  void answer_on_page(Call call, Message& message) {
    const auto cache = message.take<int>();
    const auto page = message.take<int32_t>();
    if (call == Call::kCopyPage) return program_->copy_page(cache, page, message.take<int32_t>());
    if (call == Call::kReleasePage) return program_->release_page(cache, page);
    if (call == Call::kWritePage) return program_->write_page(cache, page, message.take<std::vector<std::byte>>());
    std::vector<std::byte> bytes(program_->page_bytes(cache));
    program_->read_page(cache, page, bytes);
    link_.send(0, bytes);
  }

  const Ranks& ranks_;
  collectives::Link& link_;
  models::Model model_;
  LoadOptions options_;
  Seat seat_;
  graph::Share share_;
  std::unique_ptr<backends::Backend> backend_;
  std::unique_ptr<backends::Program> program_;
};

Settings read_settings(Message& message) {
  const auto protocol = message.take<int32_t>();
  if (protocol != kRankProtocol) {
    throw InputError("it runs another version of Ridge, which speaks protocol {} and not {}", kRankProtocol, protocol);
  }
  return message.take<Settings>();
}

// A rank that has left is silent, and rank 0 would take it for lost while a slower one still ends its steps.
void leave(collectives::Link& link) {
  Message(Call::kQuit).send(link, 0);
  Message::receive(link, 0);
}

}  // namespace

void Ranks::follow(const std::function<models::Model()>& load_model,
                   const std::function<LoadOptions()>& options) const {
  // It outlives a failure, since a card's work may end only once the link has failed.
  std::optional<Follower> follower;
  try {
    while (true) {
      Message message = Message::receive(*link_, 0);
      const auto call = message.take<Call>();
      if (call == Call::kQuit) return leave(*link_);
      if (call == Call::kOpen) {
        const Settings settings = read_settings(message);
        follower.emplace(*this, load_model(), options(), settings);
      } else if (call == Call::kClose) {
        follower.reset();
      } else {
        follower.value().answer(call, message);
      }
    }
  } catch (const std::exception& error) {
    link_->fail(error.what());
  }
}

}  // namespace ridge::engine
