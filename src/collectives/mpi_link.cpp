#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "collectives/link.h"
#include "collectives/open_mpi.h"

namespace ridge::collectives {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int kData = 0, kBeat = 1;  // tags

constexpr size_t kMostMessageBytes = 1 << 30;  // MPI counts in an int
constexpr auto kBeatPeriod = 50ms;
constexpr auto kStoppingTimeout = 800ms;

int number_in(const char* variable, int fallback) {
  const char* text = std::getenv(variable);
  return text == nullptr ? fallback : static_cast<int>(std::strtol(text, nullptr, 10));
}

// MPI moves bytes only while it is asked how far it is. A rank that waits for long is idle, and leaves its core alone.
void pause_after(Clock::duration waited, size_t bytes) {
  constexpr auto kSpin = 1ms, kIdle = 200ms;
  if (waited < kSpin + std::chrono::nanoseconds(bytes)) return std::this_thread::yield();
  std::this_thread::sleep_for(waited < kIdle ? 50us : 1000us);
}

// Once it has failed it never calls MPI again, since requests may be left whose memory is gone. Its silence then tells
// the others.
class MpiLink final : public Link {
 public:
  explicit MpiLink(MpiOptions options) : options_(std::move(options)) {
    int provided = 0;
    if (mpi_.init_thread(nullptr, nullptr, Mpi::kThreadSerialized, &provided) != 0 ||
        provided < Mpi::kThreadSerialized) {
      throw DeviceError("Open MPI did not start with support for threads");
    }
    call(mpi_.set_errhandler, mpi_.world, mpi_.errors_return);
    call(mpi_.comm_rank, mpi_.world, &rank_);
    call(mpi_.comm_size, mpi_.world, &size_);
    peers_.resize(rank_ == 0 ? size_ - 1 : 1);
    for (int rank = rank_ == 0 ? 1 : 0; Peer & peer : peers_) {
      peer.rank = rank++;
      listen(peer);
    }
    check();
    watcher_ = std::jthread([this](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(kBeatPeriod / 2)) {
        const std::lock_guard lock(mutex_);
        keep_watch(Clock::now());
      }
    });
  }

  ~MpiLink() override {
    watcher_ = {};
    for (Peer& peer : peers_) {
      call(mpi_.cancel, &peer.heard);
      done(std::span(&peer.heard, 1));
    }
    call(mpi_.finalize);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void transfer(std::span<const Outgoing> sends, std::span<const Incoming> receives) override {
    std::unique_lock lock(mutex_);
    requests_.clear();
    size_t bytes = 0;
    for (const Incoming& receive : receives) bytes += post(mpi_.irecv, receive.bytes, receive.from);
    for (const Outgoing& send : sends) bytes += post(mpi_.isend, send.bytes, send.to);
    for (const Clock::time_point start = Clock::now(); failure_.empty() && !done(requests_);) {
      const Clock::time_point now = Clock::now();
      keep_watch(now);  // the watcher may seldom find the mutex free
      lock.unlock();
      if (!fetch_ahead()) pause_after(now - start, bytes);
      lock.lock();
    }
    if (!failure_.empty()) throw DeviceError("{}", failure_);
  }

  void fail(const std::string& cause) override {
    const std::lock_guard lock(mutex_);
    if (!failure_.empty()) return;
    if (rank_ != 0) tell_first_rank(cause);
    failure_ = cause;
  }

  std::string failure() const override {
    const std::lock_guard lock(mutex_);
    return failure_;
  }

 private:
  // A beat is empty, and a rank's last one gives the cause of its failure.
  using Beat = std::array<char, 1024>;

  struct Peer {
    int rank = 0;
    Mpi::Handle heard = nullptr, said = nullptr;
    Beat beat{};
    Clock::duration silence{};
  };

  template <class Function, class... Arguments>
  void call(Function function, Arguments... arguments) {
    const int status = failure_.empty() ? function(arguments...) : 0;
    if (status == 0) return;
    std::array<char, Mpi::kMaxErrorString + 1> text{};
    int length = 0;
    mpi_.error_string(status, text.data(), &length);
    failure_ = fmt::format("MPI failed: {}", text.data());
  }

  template <class Start, class Byte>
  size_t post(Start start, std::span<Byte> bytes, int peer) {
    for (size_t offset = 0; offset < bytes.size(); offset += kMostMessageBytes) {
      const auto count = static_cast<int>(std::min(bytes.size() - offset, kMostMessageBytes));
      call(start, bytes.data() + offset, count, mpi_.byte, peer, kData, mpi_.world, &requests_.emplace_back());
    }
    return bytes.size();
  }

  bool done(std::span<Mpi::Handle> requests) {
    int all = 0;
    call(mpi_.testall, static_cast<int>(requests.size()), requests.data(), &all, nullptr);
    return all != 0;
  }

  void listen(Peer& peer) {
    call(mpi_.irecv, peer.beat.data(), static_cast<int>(sizeof(Beat)) - 1, mpi_.byte, peer.rank, kBeat, mpi_.world,
         &peer.heard);
  }

  // Time in which this process did not run counts against nobody, so a whole job can be suspended.
  void keep_watch(Clock::time_point now) {
    if (now - watched_ < kBeatPeriod) return;
    const auto passed = std::min<Clock::duration>(now - std::exchange(watched_, now), 4 * kBeatPeriod);
    const bool stopping = options_.stopping && options_.stopping();
    for (Peer& peer : peers_) {
      if (peer.said == nullptr || done(std::span(&peer.said, 1))) {
        call(mpi_.isend, nullptr, 0, mpi_.byte, peer.rank, kBeat, mpi_.world, &peer.said);
      }
      for (peer.silence += passed; done(std::span(&peer.heard, 1)); listen(peer)) {
        peer.silence = {};
        if (peer.beat[0] != '\0') failure_ = fmt::format("rank {}: {}", peer.rank, peer.beat.data());
      }
      if (failure_.empty() && peer.silence > (stopping ? kStoppingTimeout : options_.timeout)) {
        failure_ = fmt::format("rank {} is lost: it has not answered for {:.1f} s", peer.rank, peer.silence / 1.0s);
      }
    }
  }

  void tell_first_rank(const std::string& cause) {
    const auto length = static_cast<int>(cause.copy(last_beat_.data(), sizeof(Beat) - 1));
    Mpi::Handle request = nullptr;
    call(mpi_.isend, last_beat_.data(), length, mpi_.byte, 0, kBeat, mpi_.world, &request);
    const Clock::time_point deadline = Clock::now() + kStoppingTimeout;
    while (!done(std::span(&request, 1)) && Clock::now() < deadline) std::this_thread::sleep_for(1ms);
  }

  Mpi mpi_;
  MpiOptions options_;
  int rank_ = 0, size_ = 1;
  mutable std::mutex mutex_;  // for MPI, and for all that follows
  std::string failure_;
  std::vector<Peer> peers_;
  std::vector<Mpi::Handle> requests_;
  Beat last_beat_{};
  Clock::time_point watched_;
  std::jthread watcher_;
};

}  // namespace

Launch this_launch() {
  return {number_in("OMPI_COMM_WORLD_SIZE", 1), std::max(number_in("OMPI_COMM_WORLD_LOCAL_RANK", 0), 0)};
}

std::shared_ptr<Link> link_processes(const MpiOptions& options) { return std::make_shared<MpiLink>(options); }

}  // namespace ridge::collectives
