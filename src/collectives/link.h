#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace ridge::collectives {

// One rank's way to the others, for bytes in host memory. Messages between two ranks keep their order, and each is
// received with the size that it was sent with.
class Link {
 public:
  struct Outgoing {
    int to;
    std::span<const std::byte> bytes;
  };
  struct Incoming {
    int from;
    std::span<std::byte> bytes;
  };

  virtual ~Link() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Does them all at once, and may wait for the receivers. Throws DeviceError once the link has failed. One thread at a
  // time.
  virtual void transfer(std::span<const Outgoing> sends, std::span<const Incoming> receives) = 0;

  // Any thread may call these two. A failure is final, and the first cause stays. The other ranks fail soon after.
  virtual void fail(const std::string& cause) = 0;
  virtual std::string failure() const = 0;

  // Throws DeviceError if the link has failed.
  void check() const;
  void send(int to, std::span<const std::byte> bytes) { transfer({{{to, bytes}}}, {}); }
  void receive(int from, std::span<std::byte> bytes) { transfer({}, {{{from, bytes}}}); }

  // Memory for the transfers to bring into the cache as they wait, in place of any named before. It may be freed
  // meanwhile. The rank that comes first to an exchange so gets a head start on the next.
  void read_ahead(std::span<const std::byte> bytes) { ahead_ = bytes; }

 protected:
  // Fetches a little of that, or returns false if none is left.
  bool fetch_ahead();

 private:
  std::span<const std::byte> ahead_;
};

// The ends of a link among the threads of this process.
std::vector<std::shared_ptr<Link>> link_threads(int size);

// Where mpirun has put this process. Without a launcher it is the only one.
struct Launch {
  int size = 1;
  int local_rank = 0;  // among those on its machine
};
Launch this_launch();

struct MpiOptions {
  std::chrono::milliseconds timeout{5000};  // of silence, after which a rank counts as lost
  // Whether the launcher has asked this process to stop. That is also how it reports a rank's death, a second before
  // it kills the rest, so a much shorter silence then counts.
  std::function<bool()> stopping;
};

// Loads Open MPI and joins the launcher's other processes, which a process can do once. Throws DeviceError if the
// library is missing. Rank 0 and each of the others keep watch on one another, whatever their threads are doing.
std::shared_ptr<Link> link_processes(const MpiOptions& options);

}  // namespace ridge::collectives
