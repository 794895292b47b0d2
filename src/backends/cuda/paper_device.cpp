#include "backends/cuda/paper_device.h"

#include <utility>

#include "base/arithmetic.h"
#include "gpu/card_properties.h"

namespace ridge::backends::cuda {
namespace {

using gpu::Address;

class PaperDevice final : public gpu::Device {
 public:
  explicit PaperDevice(const hardware::Card& card) : properties_(gpu::properties_of(card)) {}

  const gpu::Properties& properties() const override { return properties_; }
  uint64_t free_bytes() const override { return properties_.memory_bytes; }

  Address allocate(uint64_t bytes) override { return std::exchange(next_, next_ + round_up(bytes, kAlignment)); }
  void free(Address /*address*/) noexcept override {}
  std::byte* allocate_pinned(uint64_t bytes) override { return new std::byte[bytes]; }
  void free_pinned(std::byte* memory) noexcept override { delete[] memory; }

  void upload(Address /*to*/, const void* /*from*/, uint64_t /*bytes*/) override {}
  void download(void* /*to*/, Address /*from*/, uint64_t /*bytes*/) override {}
  void copy(Address /*to*/, Address /*from*/, uint64_t /*bytes*/) override {}
  void fill(Address /*to*/, uint8_t /*value*/, uint64_t /*bytes*/) override {}

  gpu::Module load_module(const gpu::ModuleImage& /*image*/) override { return {}; }
  gpu::Kernel find_kernel(gpu::Module /*module*/, std::string_view /*name*/) override { return {}; }
  gpu::KernelAttributes attributes(gpu::Kernel /*kernel*/) const override { return {}; }
  void launch(const gpu::Launch& /*launch*/) override {}

  void begin_recording() override {}
  gpu::Recording end_recording() override { return {}; }
  void replay(gpu::Recording /*recording*/) override {}
  void destroy(gpu::Recording /*recording*/) noexcept override {}

  gpu::Event create_event() override { return {}; }
  void destroy(gpu::Event /*event*/) noexcept override {}
  void signal(gpu::Event /*event*/) override {}
  void wait(gpu::Event /*event*/, std::chrono::milliseconds /*timeout*/) override {}
  double seconds_between(gpu::Event /*first*/, gpu::Event /*second*/) override { return 0; }
  void synchronize(std::chrono::milliseconds /*timeout*/) override {}

 private:
  static constexpr uint64_t kAlignment = 256;

  gpu::Properties properties_;
  Address next_ = kAlignment;  // an address of 0 means that something is absent
};

}  // namespace

std::unique_ptr<gpu::Device> make_paper_device(const hardware::Card& card) {
  return std::make_unique<PaperDevice>(card);
}

bool is_paper(const gpu::Device& device) { return dynamic_cast<const PaperDevice*>(&device) != nullptr; }

}  // namespace ridge::backends::cuda
