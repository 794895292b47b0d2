#include "gpu/nvidia_device.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/host_memory.h"
#include "gpu/driver.h"
#include "hardware/card.h"

namespace ridge::gpu {
namespace {

using Handle = Driver::Handle;

constexpr unsigned kNonBlockingStream = 1;
constexpr unsigned kPortableAndMapped = 3;
constexpr int kCaptureThreadLocal = 1;

template <class Id>
Handle handle_of(Id id) {
  return reinterpret_cast<Handle>(id);
}

template <class Id>
Id id_of(Handle handle) {
  return static_cast<Id>(reinterpret_cast<uint64_t>(handle));
}

class NvidiaDevice final : public Device {
 public:
  NvidiaDevice(int index, Carveout carveout) : carveout_(carveout) {
    check_driver_and_index(index);
    driver_.check(driver_.device_get(&device_, index), "finding the card");
    driver_.check(driver_.context_retain(&context_, device_), "opening the card");
    try {
      driver_.check(api().stream_create(&stream_, kNonBlockingStream), "creating a stream");
      read_properties();
    } catch (...) {
      driver_.context_release(device_);
      throw;
    }
  }

  ~NvidiaDevice() override {
    for (Handle module : modules_) api().module_unload(module);
    api().stream_destroy(stream_);
    if (aside_ != nullptr) driver_.stream_destroy(aside_);
    driver_.context_release(device_);
  }

  const Properties& properties() const override { return properties_; }

  uint64_t free_bytes() const override {
    // For memory that is the host's, the driver leaves out the cached files that the system would give up.
    if (properties_.integrated) return available_host_bytes();
    size_t free = 0;
    size_t total = 0;
    driver_.check(api().memory_info(&free, &total), "reading the card's free memory");
    return free;
  }

  Address allocate(uint64_t bytes) override {
    Address address = 0;
    const auto status = api().allocate(&address, bytes);
    if (status == Driver::kOutOfMemory) {
      throw DeviceError("{} is out of memory: {} bytes are needed and {} are free", properties_.name, bytes,
                        free_bytes());
    }
    driver_.check(status, "allocating card memory");
    return address;
  }
  void free(Address address) noexcept override { api().free(address); }

  std::byte* allocate_pinned(uint64_t bytes) override {
    void* memory = nullptr;
    driver_.check(api().allocate_host(&memory, bytes, kPortableAndMapped), fmt::format("pinning {} bytes", bytes));
    return static_cast<std::byte*>(memory);
  }
  void free_pinned(std::byte* memory) noexcept override { api().free_host(memory); }

  void upload(Address to, const void* from, uint64_t bytes) override {
    driver_.check(api().upload(to, from, bytes, stream_), "a copy to the card");
  }
  void download(void* to, Address from, uint64_t bytes) override {
    driver_.check(api().download(to, from, bytes, stream_), "a copy from the card");
  }
  void copy(Address to, Address from, uint64_t bytes) override {
    driver_.check(api().copy(to, from, bytes, stream_), "a copy on the card");
  }
  void fill(Address to, uint8_t value, uint64_t bytes) override {
    driver_.check(api().fill(to, value, bytes, stream_), "a fill on the card");
  }

  void upload_aside(Address to, const void* from, uint64_t bytes, Event after, Event done) override {
    constexpr std::string_view kAction = "a copy to the card beside its work";
    if (aside_ == nullptr) driver_.check(api().stream_create(&aside_, kNonBlockingStream), kAction);
    driver_.check(api().stream_wait(aside_, handle_of(after), 0), kAction);
    driver_.check(driver_.upload(to, from, bytes, aside_), kAction);
    driver_.check(driver_.event_record(handle_of(done), aside_), kAction);
  }
  void await(Event event) override {
    driver_.check(api().stream_wait(stream_, handle_of(event), 0), "waiting for a copy");
  }
  bool pin(const std::byte* memory, uint64_t bytes) override {
    return api().register_host(const_cast<std::byte*>(memory), bytes, 0) == Driver::kSuccess;
  }
  void unpin(const std::byte* memory) noexcept override { api().unregister_host(const_cast<std::byte*>(memory)); }
  void flush() override {
    if (const auto status = api().stream_query(stream_); status != Driver::kNotReady) {
      driver_.check(status, "work on the card");
    }
  }

  Module load_module(const ModuleImage& image) override {
    const std::string ptx(image.cubin.empty() ? image.ptx : "");  // the driver needs the final NUL
    const void* code = image.cubin.empty() ? static_cast<const void*>(ptx.c_str()) : image.cubin.data();
    Handle module = nullptr;
    driver_.check(api().module_load(&module, code), fmt::format("loading module {}", image.name));
    modules_.push_back(module);
    return id_of<Module>(module);
  }

  Kernel find_kernel(Module module, std::string_view name) override {
    LoadedKernel kernel{.name = std::string(name)};
    const std::string action = fmt::format("finding kernel {}", name);
    driver_.check(api().module_function(&kernel.function, handle_of(module), kernel.name.c_str()), action);
    const auto read = [&](Driver::FunctionAttribute attribute) {
      int value = 0;
      driver_.check(driver_.function_get(&value, attribute, kernel.function), action);
      return value;
    };
    kernel.attributes = {read(Driver::kRegisters), read(Driver::kStaticSharedBytes), read(Driver::kLocalBytes)};
    const int dynamic_bytes = properties_.shared_bytes_per_block - kernel.attributes.static_shared_bytes;
    driver_.check(driver_.function_set(kernel.function, Driver::kMaxDynamicSharedBytes, dynamic_bytes), action);
    if (carveout_ == Carveout::kMostShared) {
      driver_.check(driver_.function_set(kernel.function, Driver::kPreferredSharedCarveout, 100), action);
    }
    kernels_.push_back(std::move(kernel));
    return static_cast<Kernel>(kernels_.size() - 1);
  }

  KernelAttributes attributes(Kernel kernel) const override {
    return kernels_.at(static_cast<size_t>(kernel)).attributes;
  }

  void launch(const Launch& launch) override {
    const LoadedKernel& kernel = kernels_.at(static_cast<size_t>(launch.kernel));
    const auto &grid = launch.grid, &block = launch.block, &cluster = launch.cluster;
    std::array<Driver::LaunchAttribute, 2> attributes{};
    uint32_t count = 0;
    if (launch.dependent) attributes[count++] = {Driver::kProgrammaticStreamSerialization, {1}};
    if (cluster.x * cluster.y * cluster.z > 1) {
      attributes[count++] = {Driver::kClusterDimension, {cluster.x, cluster.y, cluster.z}};
    }
    const Driver::LaunchConfig config{
        {grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, launch.shared_bytes, stream_, attributes.data(), count};
    size_t size = launch.parameters.size();
    // The driver's list of options: 1 introduces the parameter buffer, 2 its size, and 0 ends the list.
    std::array<void*, 5> extra{reinterpret_cast<void*>(1), const_cast<std::byte*>(launch.parameters.data()),
                               reinterpret_cast<void*>(2), &size, nullptr};
    const auto status = api().launch(&config, kernel.function, nullptr, size == 0 ? nullptr : extra.data());
    if (status == Driver::kSuccess) return;
    driver_.check(
        status, fmt::format("launching {} with grid {},{},{}, block {},{},{} and {} shared bytes", kernel.name, grid.x,
                            grid.y, grid.z, block.x, block.y, block.z, launch.shared_bytes));
  }

  void begin_recording() override {
    driver_.check(api().capture_begin(stream_, kCaptureThreadLocal), "starting to record");
  }
  Recording end_recording() override {
    Handle graph = nullptr;
    Handle executable = nullptr;
    driver_.check(api().capture_end(stream_, &graph), "recording");
    const auto status = driver_.graph_instantiate(&executable, graph, 0);
    driver_.graph_destroy(graph);
    driver_.check(status, "preparing a recording");
    return id_of<Recording>(executable);
  }
  void replay(Recording recording) override {
    driver_.check(api().graph_launch(handle_of(recording), stream_), "replaying a recording");
  }
  void destroy(Recording recording) noexcept override { api().graph_exec_destroy(handle_of(recording)); }

  Event create_event() override {
    Handle event = nullptr;
    driver_.check(api().event_create(&event, 0), "creating an event");
    return id_of<Event>(event);
  }
  void destroy(Event event) noexcept override { api().event_destroy(handle_of(event)); }
  void signal(Event event) override {
    driver_.check(api().event_record(handle_of(event), stream_), "queueing an event");
  }
  void wait(Event event, std::chrono::milliseconds timeout) override {
    poll(api().event_query, handle_of(event), timeout);
  }
  double seconds_between(Event first, Event second) override {
    float milliseconds = 0;
    driver_.check(api().event_elapsed(&milliseconds, handle_of(first), handle_of(second)), "timing two events");
    return milliseconds / 1e3;
  }

  void synchronize(std::chrono::milliseconds timeout) override {
    poll(api().stream_query, stream_, timeout);
    if (aside_ != nullptr) poll(api().stream_query, aside_, timeout);
  }

  void* driver_stream() override {
    api();
    return stream_;
  }

 private:
  struct LoadedKernel {
    std::string name;
    Handle function = nullptr;
    KernelAttributes attributes;
  };

  // The driver keeps the current card for each thread, and the caller's thread may change between calls.
  const Driver& api() const {
    driver_.context_set(context_);
    return driver_;
  }

  void check_driver_and_index(int index) const {
    int version = 0;
    driver_.check(driver_.version(&version), "reading the NVIDIA driver's version");
    if (version < Driver::kOldestVersion) {
      throw DeviceError("the NVIDIA driver supports CUDA {}.{}, and Ridge needs 13.0: install driver 580 or newer",
                        version / 1000, version % 1000 / 10);
    }
    driver_.check(driver_.init(0), "starting the NVIDIA driver");
    int count = 0;
    driver_.check(driver_.device_count(&count), "counting cards");
    if (index < 0 || index >= count) throw DeviceError("there is no card {}: the driver sees {}", index, count);
  }

  void read_properties() {
    const auto read = [this](Driver::DeviceAttribute attribute) { return driver_.attribute(device_, attribute); };
    std::array<char, 256> name{};
    driver_.check(driver_.device_name(name.data(), name.size() - 1, device_), "reading the card's name");
    size_t free = 0;
    size_t total = 0;
    driver_.check(driver_.memory_info(&free, &total), "reading the card's memory");
    constexpr double kTransfersPerClock = 2;
    properties_ = {
        .name = name.data(),
        .compute_capability = 10 * read(Driver::kMajor) + read(Driver::kMinor),
        .sm_count = read(Driver::kSmCount),
        .shared_bytes_per_sm = read(Driver::kSharedBytesPerSm),
        .shared_bytes_per_block = read(Driver::kSharedBytesPerBlockOptIn),
        .l2_bytes = read(Driver::kL2Bytes),
        .memory_bytes = total,
        .rated_bytes_per_s = kTransfersPerClock * 1e3 * read(Driver::kMemoryClockKhz) * read(Driver::kBusWidthBits) / 8,
        .clock_hz = 1e3 * read(Driver::kClockKhz),
        .uuid = read_uuid(),
        .integrated = read(Driver::kIntegrated) != 0,
    };
  }

  std::string read_uuid() const {
    std::array<unsigned char, 16> bytes{};
    driver_.check(driver_.device_uuid(bytes.data(), device_), "reading the card's UUID");
    std::string uuid = "GPU-";
    for (size_t i = 0; i < bytes.size(); ++i) {
      uuid += fmt::format("{}{:02x}", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", bytes[i]);
    }
    return uuid;
  }

  // The driver's own waits have no time limit. This one spins for as long as a decode step takes, then naps.
  void poll(Driver::Status (*query)(Handle), Handle subject, std::chrono::milliseconds timeout) const {
    constexpr auto kSpin = std::chrono::milliseconds(3);
    constexpr auto kNap = std::chrono::microseconds(30);
    const auto start = std::chrono::steady_clock::now();
    for (;;) {
      const auto status = query(subject);
      if (status != Driver::kNotReady) return driver_.check(status, "work on the card");
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited > timeout) throw DeviceError("{} did not finish within {} ms", properties_.name, timeout.count());
      if (waited > kSpin) std::this_thread::sleep_for(kNap);
    }
  }

  Carveout carveout_;
  Driver driver_;
  int device_ = 0;
  Handle context_ = nullptr;
  Handle stream_ = nullptr;
  Handle aside_ = nullptr;
  Properties properties_;
  std::vector<Handle> modules_;
  std::vector<LoadedKernel> kernels_;
};

}  // namespace

std::unique_ptr<Device> open_nvidia_device(int index, Carveout carveout) {
  return std::make_unique<NvidiaDevice>(index, carveout);
}

NvidiaDetails nvidia_details(int index) {
  const Driver driver;
  int device = 0;
  driver.check(driver.device_get(&device, index), "finding the card");
  std::array<char, 32> bus_id{};
  driver.check(driver.device_bus_id(bus_id.data(), bus_id.size() - 1, device), "reading the card's address");
  NvidiaDetails details{.bus_width_bits = driver.attribute(device, Driver::kBusWidthBits),
                        .warps_per_sm = driver.attribute(device, Driver::kThreadsPerSm) / hardware::kWarpSize,
                        .blocks_per_sm = driver.attribute(device, Driver::kBlocksPerSm),
                        .ecc = driver.attribute(device, Driver::kEccEnabled) != 0,
                        .integrated = driver.attribute(device, Driver::kIntegrated) != 0,
                        .pci_bus_id = bus_id.data()};
  driver.check(driver.version(&details.cuda_version), "reading the NVIDIA driver's version");
  return details;
}

bool machine_has_nvidia_driver() {
  std::error_code ignored;
  return std::ranges::any_of(std::array{"/proc/driver/nvidia", "/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1"},
                             [&](const char* path) { return std::filesystem::exists(path, ignored); });
}

}  // namespace ridge::gpu
