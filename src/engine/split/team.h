#pragma once

#include <exception>
#include <memory>

#include "engine/split/protocol.h"
#include "engine/split/ranks.h"

namespace ridge::engine {

// Rank 0's hold on the other ranks, for the life of one model.
class Team {
 public:
  // Throws UsageError if they hold another.
  explicit Team(std::shared_ptr<Ranks> ranks) : ranks_(std::move(ranks)) {
    if (ranks_->taken.exchange(true)) throw UsageError("the ranks of a launcher hold one model at a time");
  }

  ~Team() {
    try {
      tell(Call::kClose);
    } catch (const std::exception& error) {
      link().fail(error.what());
    }
    ranks_->taken = false;
  }

  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  const Ranks& ranks() const { return *ranks_; }
  collectives::Link& link() const { return *ranks_->link(); }
  int size() const { return link().size(); }

  template <class... Values>
  void tell(Call call, const Values&... values) const {
    Message(call, values...).send_to_others(link());
  }

  // Runs rank 0's own part of a call that the others have started on. If that throws, they can never finish.
  template <class Work>
  auto in_step(const Work& work) const {
    try {
      return work();
    } catch (const std::exception& error) {
      link().check();
      link().fail(error.what());
      throw;
    }
  }

  // Every rank's reply, with that of `own` first. They all work at once.
  template <class Own, class... Values>
  auto ask(const Own& own, Call call, const Values&... values) const {
    tell(call, values...);
    std::vector<decltype(own())> replies;
    replies.push_back(in_step(own));
    for (int rank = 1; rank < size(); ++rank) replies.push_back(Message::receive(link(), rank).take<decltype(own())>());
    return replies;
  }

 private:
  std::shared_ptr<Ranks> ranks_;
};

}  // namespace ridge::engine
