#include <algorithm>
#include <functional>

#include "collectives/collectives.h"

namespace ridge::collectives {
namespace {

// Up to here a sum takes one round, in which all ranks get all terms. Past it two rounds move fewer bytes.
constexpr int64_t kMostCopiedValues = 16384;

class LinkCollectives final : public backends::Collectives {
 public:
  explicit LinkCollectives(std::shared_ptr<Link> link)
      : link_(std::move(link)), rank_(link_->rank()), ranks_(link_->size()) {}

  void sum(const float* term, float* total, int64_t count) override {
    const bool in_parts = ranks_ > 2 && count > kMostCopiedValues;
    const auto part_of = [&](auto* values, int rank) {
      return in_parts ? std::span(values + count * rank / ranks_, values + count * (rank + 1) / ranks_)
                      : std::span(values, values + count);
    };
    const std::span<float> own = part_of(total, rank_);
    terms_.resize(std::max(terms_.size(), own.size() * ranks_));
    const auto term_of = [&](int rank) { return std::span(terms_).subspan(rank * own.size(), own.size()); };
    with_others([&](int rank) { return part_of(term, rank); }, term_of);
    for (int rank = 0; rank < ranks_; ++rank) {
      const float* next = rank == rank_ ? part_of(term, rank_).data() : term_of(rank).data();
      if (rank == 0) {
        std::copy_n(next, own.size(), own.begin());
      } else {
        std::transform(own.begin(), own.end(), next, own.begin(), std::plus<>());
      }
    }
    if (in_parts) with_others([&](int /*rank*/) { return own; }, [&](int rank) { return part_of(total, rank); });
  }

  void send(const float* values, int64_t count, int to) override {
    link_->send(to, std::as_bytes(std::span(values, count)));
  }

  void receive(float* values, int64_t count, int from) override {
    link_->receive(from, std::as_writable_bytes(std::span(values, count)));
  }

  void read_ahead(std::span<const std::byte> bytes) override { link_->read_ahead(bytes); }

 private:
  template <class Sent, class Received>
  void with_others(const Sent& sent_to, const Received& received_from) {
    sends_.clear();
    receives_.clear();
    for (int step = 1; step < ranks_; ++step) {
      const int rank = (rank_ + step) % ranks_;
      sends_.push_back({rank, std::as_bytes(sent_to(rank))});
      receives_.push_back({rank, std::as_writable_bytes(received_from(rank))});
    }
    link_->transfer(sends_, receives_);
  }

  std::shared_ptr<Link> link_;
  int rank_, ranks_;
  std::vector<float> terms_;
  std::vector<Link::Outgoing> sends_;
  std::vector<Link::Incoming> receives_;
};

}  // namespace

std::shared_ptr<backends::Collectives> over_link(std::shared_ptr<Link> link) {
  return std::make_shared<LinkCollectives>(std::move(link));
}

}  // namespace ridge::collectives
