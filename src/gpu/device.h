#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace ridge::gpu {

using Address = uint64_t;

// Handles belong to the device that made them. A module and its kernels live as long as the device.
enum class Module : uint64_t {};
enum class Kernel : uint64_t {};
enum class Event : uint64_t {};
enum class Recording : uint64_t {};

struct Dim3 {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;
};

struct Properties {
  std::string name;
  int compute_capability = 0;  // 10 * major + minor
  int sm_count = 0;
  int shared_bytes_per_sm = 0;
  int shared_bytes_per_block = 0;  // the most that a kernel may opt in to
  int64_t l2_bytes = 0;
  uint64_t memory_bytes = 0;
  double rated_bytes_per_s = 0;  // memory clock times bus width
  double clock_hz = 0;
  bool is_virtual = false;
  std::string uuid;         // as NVML spells it; empty for a virtual card
  bool integrated = false;  // whether its memory is the host's
};

// The driver takes the machine code where there is some, and the virtual GPU always takes the PTX.
struct ModuleImage {
  std::string_view name;
  std::string_view ptx;
  std::span<const std::byte> cubin;
};

struct KernelAttributes {
  int registers = 0;  // 0 if unknown
  int static_shared_bytes = 0;
  int local_bytes = 0;
};

struct Launch {
  Kernel kernel{};
  Dim3 grid;
  Dim3 block;
  uint32_t shared_bytes = 0;  // dynamic; the device opts in above 48 KB
  // The kernel's parameters, each at its natural alignment. Copied before launch() returns.
  std::span<const std::byte> parameters;
  // Programmatic dependent launch: may start before the kernel ahead of it ends, and waits at griddepcontrol.wait.
  bool dependent = false;
  Dim3 cluster;  // blocks in a cluster
};

// A GPU with one ordered queue of work. The NVIDIA driver and the virtual GPU implement it. Every failure throws
// DeviceError, at the call or at the next wait. One thread at a time.
class Device {
 public:
  virtual ~Device() = default;

  virtual const Properties& properties() const = 0;
  virtual uint64_t free_bytes() const = 0;

  // Aligned to 256 bytes, and unwritten.
  virtual Address allocate(uint64_t bytes) = 0;
  virtual void free(Address address) noexcept = 0;

  // Page-locked host memory. Kernels may also read and write it, at the same address.
  virtual std::byte* allocate_pinned(uint64_t bytes) = 0;
  virtual void free_pinned(std::byte* memory) noexcept = 0;

  // Queued. Host memory must stay untouched until a later wait returns.
  virtual void upload(Address to, const void* from, uint64_t bytes) = 0;
  virtual void download(void* to, Address from, uint64_t bytes) = 0;
  virtual void copy(Address to, Address from, uint64_t bytes) = 0;
  virtual void fill(Address to, uint8_t value, uint64_t bytes) = 0;

  // Uploads from pinned memory beside the queue: it starts once `after` has happened, and then makes `done` happen. A
  // device with no copy engine queues it like any other.
  virtual void upload_aside(Address to, const void* from, uint64_t bytes, Event /*after*/, Event done) {
    upload(to, from, bytes);
    signal(done);
  }
  // Queued: later work waits for an event of upload_aside().
  virtual void await(Event /*event*/) {}
  // Locks the caller's own memory for upload_aside(), and says whether the system allowed it.
  virtual bool pin(const std::byte* /*memory*/, uint64_t /*bytes*/) { return true; }
  virtual void unpin(const std::byte* /*memory*/) noexcept {}
  // Starts whatever the driver has held back. Throws if earlier work has failed.
  virtual void flush() {}

  virtual Module load_module(const ModuleImage& image) = 0;
  virtual Kernel find_kernel(Module module, std::string_view name) = 0;
  virtual KernelAttributes attributes(Kernel kernel) const = 0;
  virtual void launch(const Launch& launch) = 0;

  // Between these two, copies, fills and launches are recorded and do not run. A replayed copy reads its host memory
  // when it runs.
  virtual void begin_recording() = 0;
  virtual Recording end_recording() = 0;
  virtual void replay(Recording recording) = 0;
  virtual void destroy(Recording recording) noexcept = 0;

  virtual Event create_event() = 0;
  virtual void destroy(Event event) noexcept = 0;
  // Queued: the event happens when all earlier work has ended.
  virtual void signal(Event event) = 0;
  // Throws if the event has not happened within `timeout`. A virtual GPU is bounded by its instruction budget instead.
  virtual void wait(Event event, std::chrono::milliseconds timeout) = 0;
  virtual double seconds_between(Event first, Event second) = 0;

  // Waits, at most `timeout`, for all queued work.
  virtual void synchronize(std::chrono::milliseconds timeout) = 0;

  // Makes this the calling thread's device and gives the driver's stream, for a library that queues work of its own.
  // Null on a virtual card.
  virtual void* driver_stream() { return nullptr; }
};

inline constexpr std::chrono::milliseconds kDefaultTimeout{120'000};

}  // namespace ridge::gpu
