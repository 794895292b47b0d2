#include <array>
#include <thread>

#include "collectives/collectives.h"
#include "collectives/library.h"
#include "gpu/driver.h"

namespace ridge::collectives {
namespace {

// As nccl.h of NCCL 2 declares them.
struct Nccl {
  using Handle = void*;
  struct UniqueId {
    std::array<std::byte, 128> bytes;
  };

  static constexpr int kSum = 0, kFloat32 = 7;
  static constexpr int kSuccess = 0, kInProgress = 7;

  Nccl() {
    const Library library("libnccl.so.2", "NCCL", RTLD_LOCAL);
    library.bind(error_string, "ncclGetErrorString");
    library.bind(unique_id, "ncclGetUniqueId");
    library.bind(init_rank, "ncclCommInitRank");
    library.bind(abort, "ncclCommAbort");
    library.bind(async_error, "ncclCommGetAsyncError");
    library.bind(all_reduce, "ncclAllReduce");
    library.bind(send, "ncclSend");
    library.bind(receive, "ncclRecv");
  }

  const char* (*error_string)(int);
  int (*unique_id)(UniqueId*);
  int (*init_rank)(Handle* communicator, int ranks, UniqueId, int rank);
  int (*abort)(Handle);
  int (*async_error)(Handle, int*);
  int (*all_reduce)(const void*, void*, size_t count, int type, int operation, Handle communicator, Handle stream);
  int (*send)(const void*, size_t count, int type, int to, Handle communicator, Handle stream);
  int (*receive)(void*, size_t count, int type, int from, Handle communicator, Handle stream);
};

class NcclCollectives final : public backends::Collectives {
 public:
  explicit NcclCollectives(std::shared_ptr<Link> link) : link_(std::move(link)) {}

  bool on_card() const override { return true; }

  void connect(void* stream) override {
    stream_ = stream;
    check(nccl_.init_rank(&communicator_, link_->size(), share_id(), link_->rank()));
    watcher_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
  }

  void sum(const float* term, float* total, int64_t count) override {
    check(nccl_.all_reduce(term, total, count, Nccl::kFloat32, Nccl::kSum, communicator(), stream_));
  }

  void send(const float* values, int64_t count, int to) override {
    check(nccl_.send(values, count, Nccl::kFloat32, to, communicator(), stream_));
  }

  void receive(float* values, int64_t count, int from) override {
    check(nccl_.receive(values, count, Nccl::kFloat32, from, communicator(), stream_));
  }

 private:
  // NCCL would wait for ever for a rank that failed to open its card, so all say first that they are here.
  Nccl::UniqueId share_id() {
    Nccl::UniqueId id{};
    if (link_->rank() != 0) {
      link_->send(0, id.bytes);
      link_->receive(0, id.bytes);
      return id;
    }
    for (int rank = 1; rank < link_->size(); ++rank) link_->receive(rank, id.bytes);
    check(nccl_.unique_id(&id));
    for (int rank = 1; rank < link_->size(); ++rank) link_->send(rank, id.bytes);
    return id;
  }

  std::string describe(int status) const {
    return fmt::format("NCCL failed: {}. NCCL_DEBUG=WARN says more, and --disable nccl does without it",
                       nccl_.error_string(status));
  }

  void check(int status) const {
    if (status == Nccl::kSuccess) return;
    link_->check();
    throw DeviceError("{}", describe(status));
  }

  Nccl::Handle communicator() const {
    link_->check();
    return communicator_;
  }

  // Aborting ends the kernels that wait, and unlike destroying it needs no other rank. It returns only when the
  // recordings that use the communicator are gone, so it has a thread of its own.
  void watch(const std::stop_token& stop) {
    constexpr std::chrono::milliseconds kPeriod{20};
    for (; !stop.stop_requested() && link_->failure().empty(); std::this_thread::sleep_for(kPeriod)) {
      int status = Nccl::kSuccess;
      nccl_.async_error(communicator_, &status);
      if (status != Nccl::kSuccess && status != Nccl::kInProgress) link_->fail(describe(status));
    }
    nccl_.abort(communicator_);
  }

  Nccl nccl_;
  std::shared_ptr<Link> link_;
  Nccl::Handle communicator_ = nullptr, stream_ = nullptr;
  std::jthread watcher_;
};

}  // namespace

std::shared_ptr<backends::Collectives> over_nccl(std::shared_ptr<Link> link) {
  return std::make_shared<NcclCollectives>(std::move(link));
}

std::string nccl_problem() {
  try {
    [[maybe_unused]] const Nccl nccl;
    return "";
  } catch (const DeviceError& error) {
    return error.what();
  }
}

std::vector<std::string> card_identities() {
  std::vector<std::string> identities;
  try {
    const gpu::Driver driver;
    int count = 0;
    driver.check(driver.init(0), "starting the NVIDIA driver");
    driver.check(driver.device_count(&count), "counting cards");
    for (int index = 0, device = 0; index < count; ++index) {
      std::array<unsigned char, 16> uuid{};
      driver.check(driver.device_get(&device, index), "finding the card");
      driver.check(driver.device_uuid(uuid.data(), device), "reading the card's UUID");
      identities.emplace_back(uuid.begin(), uuid.end());
    }
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): opening a card says what is wrong
  }
  return identities;
}

}  // namespace ridge::collectives
