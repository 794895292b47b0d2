#include <algorithm>
#include <cstring>
#include <functional>
#include <set>

#include "base/error.h"
#include "gpu/card_properties.h"
#include "vgpu/execute/checks/races.h"
#include "vgpu/execute/launch.h"
#include "vgpu/execute/totals.h"
#include "vgpu/timing/timer.h"
#include "vgpu/virtual_device.h"

namespace ridge::vgpu {
namespace {

using Command = std::function<void()>;
using Moment = std::chrono::duration<double>;

// Launches wait to be timed together, up to this many.
constexpr size_t kMostQueuedLaunches = 1 << 14;

gpu::Properties virtual_properties(const hardware::Card& card) {
  gpu::Properties properties = gpu::properties_of(card);
  properties.name = "virtual " + card.name;
  return properties;
}

// The objects behind one kind of handle.
template <class Handle, class Object>
class Table {
 public:
  explicit Table(const char* noun) : noun_(noun) {}

  Handle add(Object object) { return objects_.emplace(Handle{++last_}, std::move(object)).first->first; }
  void remove(Handle handle) { objects_.erase(handle); }
  const std::map<Handle, Object>& all() const { return objects_; }
  Object& at(Handle handle) { return const_cast<Object&>(std::as_const(*this).at(handle)); }
  const Object& at(Handle handle) const {
    const auto found = objects_.find(handle);
    if (found == objects_.end())
      throw DeviceError("the virtual GPU has no {} {}", noun_, static_cast<uint64_t>(handle));
    return found->second;
  }

 private:
  const char* noun_;
  std::map<Handle, Object> objects_;
  uint64_t last_ = 0;
};

class Device final : public VirtualDevice {
 public:
  Device(const hardware::Card& card, const Options& options)
      : card_(card),
        options_(options),
        properties_(virtual_properties(card)),
        memory_(card.memory_bytes),
        pool_(options.check_races || options.events != nullptr ? 1
              : options.threads > 0                            ? options.threads
                                                               : default_thread_count()),
        races_(options.check_races ? std::make_unique<RaceDetector>() : nullptr),
        timer_(options.timing ? std::make_unique<timing::Timer>(card, *options.timing) : nullptr) {}

  const gpu::Properties& properties() const override { return properties_; }
  uint64_t free_bytes() const override { return memory_.free_bytes(); }
  gpu::Address allocate(uint64_t bytes) override { return memory_.allocate(bytes).address(); }
  void free(gpu::Address address) noexcept override {
    if (!queued_.empty()) return freed_.push_back(address);
    memory_.free(address);
  }
  std::byte* allocate_pinned(uint64_t bytes) override { return memory_.allocate_pinned(bytes).data(); }
  void free_pinned(std::byte* memory) noexcept override { free(reinterpret_cast<uintptr_t>(memory)); }

  void upload(gpu::Address to, const void* from, uint64_t bytes) override {
    transfer("an upload", to, bytes, [=](Buffer& buffer, uint64_t offset) { buffer.upload(offset, from, bytes); });
  }
  void download(void* to, gpu::Address from, uint64_t bytes) override {
    transfer("a download", from, bytes,
             [=](Buffer& buffer, uint64_t offset) { std::memmove(to, buffer.data() + offset, bytes); });
  }
  void copy(gpu::Address to, gpu::Address from, uint64_t bytes) override {
    transfer("a copy", to, bytes, [this, from, bytes](Buffer& buffer, uint64_t offset) {
      const Buffer& source = buffer_for("the source of a copy", from, bytes);
      buffer.copy(offset, source, from - source.address(), bytes);
    });
  }
  void fill(gpu::Address to, uint8_t value, uint64_t bytes) override {
    transfer("a fill", to, bytes, [=](Buffer& buffer, uint64_t offset) { buffer.fill(offset, value, bytes); });
  }

  gpu::Module load_module(const gpu::ModuleImage& image) override {
    LoadedModule module{.name = std::string(image.name),
                        .program = load_program(image.name, image.ptx, card_, memory_)};
    for (Kernel& kernel : module.program->kernels) module.kernels.emplace(kernel.signature.name, kernels_.add(&kernel));
    return modules_.add(std::move(module));
  }
  gpu::Kernel find_kernel(gpu::Module handle, std::string_view name) override {
    const LoadedModule& module = modules_.at(handle);
    const auto found = module.kernels.find(name);
    if (found == module.kernels.end()) throw DeviceError("the module {} has no kernel named {}", module.name, name);
    return found->second;
  }
  gpu::KernelAttributes attributes(gpu::Kernel handle) const override {
    const Kernel& kernel = *kernels_.at(handle);
    return {kernel.registers, static_cast<int>(kernel.static_shared_bytes),
            static_cast<int>(kernel.function->frame_bytes)};
  }
  void launch(const gpu::Launch& launch) override {
    Kernel* kernel = kernels_.at(launch.kernel);
    submit([this, kernel, launch, parameters = std::vector(launch.parameters.begin(), launch.parameters.end())] {
      run(*kernel, launch, parameters);
    });
  }

  void begin_recording() override {
    if (recording_) throw DeviceError("the virtual GPU is already recording");
    recording_.emplace();
  }
  gpu::Recording end_recording() override {
    if (!recording_) throw DeviceError("the virtual GPU is not recording");
    return recordings_.add(*std::exchange(recording_, std::nullopt));
  }
  void replay(gpu::Recording recording) override {
    submit([this] { drain(); });
    for (const Command& command : recordings_.at(recording)) submit(command);
    submit([this] { drain(); });
  }
  void destroy(gpu::Recording recording) noexcept override { recordings_.remove(recording); }

  gpu::Event create_event() override { return events_.add(std::nullopt); }
  void destroy(gpu::Event event) noexcept override { events_.remove(event); }
  void signal(gpu::Event event) override {
    submit([this, event] {
      drain();
      events_.at(event) = timer_ ? simulated_ : Moment(std::chrono::steady_clock::now() - started_);
    });
  }
  void wait(gpu::Event event, std::chrono::milliseconds /*timeout*/) override { events_.at(event); }
  double seconds_between(gpu::Event first, gpu::Event second) override {
    if (!events_.at(first) || !events_.at(second)) throw DeviceError("an event that was never signalled has no time");
    return (*events_.at(second) - *events_.at(first)).count();
  }
  void synchronize(std::chrono::milliseconds /*timeout*/) override {
    if (recording_) throw DeviceError("the virtual GPU cannot be waited for while it is recording");
    drain();
  }

  std::vector<KernelSignature> kernels(gpu::Module module) const override {
    std::vector<KernelSignature> signatures;
    for (const Kernel& kernel : modules_.at(module).program->kernels) signatures.push_back(kernel.signature);
    return signatures;
  }
  void set_registers(gpu::Kernel kernel, int registers) override {
    if (registers < 0 || registers > hardware::kMaxRegistersPerThread) {
      throw DeviceError("a thread cannot have {} registers; the most is {}", registers,
                        hardware::kMaxRegistersPerThread);
    }
    kernels_.at(kernel)->registers = registers;
  }
  std::vector<std::string> loaded_kernels() const override { return kernel_names(false); }
  std::vector<std::string> launched_kernels() const override { return kernel_names(true); }
  const std::vector<Finding>& findings() const override { return findings_; }
  std::vector<KernelCounters> counters() const override { return totals_.list(); }
  std::vector<timing::LaunchTiming> take_timings() override {
    run_queued();
    return std::exchange(timings_, {});
  }
  std::string take_output() override { return std::exchange(output_, {}); }

 private:
  struct LoadedModule {
    std::string name;
    std::unique_ptr<Program> program;
    std::map<std::string, gpu::Kernel, std::less<>> kernels;
  };

  void submit(const Command& command) {
    if (recording_) return recording_->push_back(command);
    command();
  }

  void run_queued() {
    if (queued_.empty()) return;
    for (timing::LaunchTiming& timing : timer_->time(std::exchange(queued_, {}))) {
      simulated_ += Moment(timing.seconds);
      timings_.push_back(std::move(timing));
    }
    for (const gpu::Address address : std::exchange(freed_, {})) memory_.free(address);
  }

  void drain() {
    run_queued();
    if (races_) races_->drain();
  }

  Buffer& buffer_for(std::string_view what, gpu::Address address, uint64_t bytes) const {
    Buffer* buffer = memory_.find(address);
    if (buffer == nullptr || bytes > buffer->size() - (address - buffer->address())) {
      throw DeviceError("{} of {} bytes {} (address {:#x})", what, bytes, memory_.describe_stray(address, bytes),
                        address);
    }
    return *buffer;
  }

  void transfer(const char* what, gpu::Address address, uint64_t bytes,
                const std::function<void(Buffer&, uint64_t offset)>& move) {
    if (bytes == 0) return;
    submit([this, what, address, bytes, move] {
      drain();
      Buffer& buffer = buffer_for(what, address, bytes);
      move(buffer, address - buffer.address());
    });
  }

  void run(Kernel& kernel, const gpu::Launch& request, const std::vector<std::byte>& parameters) {
    const std::array<uint32_t, 3>& fixed = kernel.required_cluster;
    const bool takes_fixed = fixed[0] != 0 && volume(request.cluster) == 1;
    std::unique_ptr<Launch> launch(
        new Launch{.kernel = kernel,
                   .card = card_,
                   .options = options_,
                   .memory = memory_,
                   .races = races_.get(),
                   .number = ++launches_,
                   .grid = request.grid,
                   .block = request.block,
                   .cluster = takes_fixed ? gpu::Dim3{fixed[0], fixed[1], fixed[2]} : request.cluster,
                   .dynamic_shared_bytes = request.shared_bytes,
                   .dependent = request.dependent,
                   .parameters = parameters});
    if (std::string reason = refusal(*launch); !reason.empty()) {
      run_queued();
      return keep(
          {{.kind = FindingKind::kRefusedLaunch, .kernel = kernel.signature.name, .detail = std::move(reason)}});
    }
    kernel.launched = true;
    if (!timer_) return static_cast<void>(execute(*launch));
    timing::Job& job = queued_.emplace_back(timing::Job{std::move(launch)});
    if (options_.timing->execute) {
      job.execute = [this, asked = asked_blocks_](Launch& own, uint64_t blocks) {
        options_.sample_blocks = asked == 0 || blocks == 0 ? asked + blocks : std::min(asked, blocks);
        return execute(own);
      };
    }
    if (queued_.size() == kMostQueuedLaunches) run_queued();
  }

  // Says whether the launch finished.
  bool execute(Launch& launch) {
    const Kernel& kernel = launch.kernel;
    if (races_) races_->begin_launch(launch);
    if (options_.events != nullptr) {
      options_.events->begin_launch({kernel.signature.name, launch.grid, launch.block,
                                     kernel.static_shared_bytes + launch.dynamic_shared_bytes, kernel.registers,
                                     launch.dependent});
    }
    std::vector<Worker> workers = run_launch(launch, pool_);
    if (options_.events != nullptr) options_.events->end_launch();
    if (races_) races_->end_launch(launch);
    if (options_.counters) totals_.add(launch, workers);

    for (size_t i = 1; i < workers.size(); ++i) {
      for (const auto& [block, text] : workers[i].output) workers[0].output[block].insert(0, text);
    }
    for (const auto& [block, text] : workers[0].output) output_ += text;
    keep(launch.findings.sorted());
    return !launch.ended;
  }

  void keep(const std::vector<Finding>& findings) {
    if (!options_.collect_findings && !findings.empty()) throw DeviceError("{}", describe(findings.front()));
    findings_.insert(findings_.end(), findings.begin(), findings.end());
  }

  std::vector<std::string> kernel_names(bool only_launched) const {
    std::set<std::string> names;
    for (const auto& [handle, kernel] : kernels_.all()) {
      if (kernel->launched || !only_launched) names.insert(kernel->signature.name);
    }
    return {names.begin(), names.end()};
  }

  hardware::Card card_;
  Options options_;
  uint64_t asked_blocks_ = options_.sample_blocks;  // timing may lower the latter for one launch
  gpu::Properties properties_;
  GlobalMemory memory_;
  ThreadPool pool_;
  std::unique_ptr<RaceDetector> races_;
  std::unique_ptr<timing::Timer> timer_;
  Table<gpu::Module, LoadedModule> modules_{"module"};
  Table<gpu::Kernel, Kernel*> kernels_{"kernel"};
  Table<gpu::Recording, std::vector<Command>> recordings_{"recording"};
  Table<gpu::Event, std::optional<Moment>> events_{"event"};
  std::optional<std::vector<Command>> recording_;
  uint64_t launches_ = 0;
  std::vector<Finding> findings_;
  Totals totals_;
  std::vector<timing::Job> queued_;
  std::vector<gpu::Address> freed_;  // while launches were queued
  std::vector<timing::LaunchTiming> timings_;
  Moment simulated_{};
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::string output_;
};

}  // namespace

std::unique_ptr<VirtualDevice> make_virtual_device(const hardware::Card& card, const Options& options) {
  return std::make_unique<Device>(card, options);
}

}  // namespace ridge::vgpu
