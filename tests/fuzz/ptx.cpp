// PTX, from its text to a launch on the virtual GPU.

#include <cstring>

#include "fuzz/files.h"
#include "hardware/card.h"
#include "vgpu/virtual_device.h"

namespace ridge::fuzz {
namespace {

void launch_kernel(vgpu::VirtualDevice& device, gpu::Module module, const vgpu::KernelSignature& kernel) {
  constexpr uint64_t kBufferBytes = 4096;
  const gpu::Address buffer = device.allocate(kBufferBytes);
  device.fill(buffer, 1, kBufferBytes);
  std::vector<std::byte> parameters(kernel.parameter_bytes);
  for (const vgpu::Parameter& parameter : kernel.parameters) {
    if (parameter.bytes == sizeof buffer) std::memcpy(&parameters[parameter.offset], &buffer, sizeof buffer);
    if (parameter.bytes == sizeof(int32_t)) parameters[parameter.offset] = std::byte{8};
  }
  device.launch({.kernel = device.find_kernel(module, kernel.name),
                 .block = {128},
                 .shared_bytes = kBufferBytes,
                 .parameters = parameters});
  device.synchronize(gpu::kDefaultTimeout);
  for (const vgpu::Finding& finding : device.findings()) expect(!describe(finding).empty(), "a finding has words");
}

void run_ptx(std::string_view input) {
  vgpu::Options options{.threads = 1, .instruction_budget = 2000, .counters = true, .collect_findings = true};
  options.check_races = input.size() % 4 == 1;
  if (input.size() % 4 == 2) options.timing.emplace();
  static const hardware::Card& kCard = hardware::find_card("h100-sxm");
  const auto device = vgpu::make_virtual_device(kCard, options);
  const gpu::Module module = device->load_module({"input.ptx", input});
  const std::vector<vgpu::KernelSignature> kernels = device->kernels(module);
  if (!kernels.empty()) launch_kernel(*device, module, kernels.back());
}

// Each line of the file has declarations, two bars, and the body of a kernel.
Seeds ptx_seeds() {
  Seeds seeds;
  for (const std::string& line : test_lines("fuzz/seeds/ptx.txt")) {
    const size_t bar = line.find("|| ");
    std::string text = fmt::format(R"(.version 8.5
.target sm_90a
.address_size 64
{}
.entry k(.param .u64 p) {{
.reg .b32 %r<9>;.reg .b64 %d<5>;.reg .pred %p<3>;.reg .f32 %f<9>;.reg .b16 %h<3>;.shared .align 16 .b8 s[2048];
ld.param.u64 %d0,[p];mov.u32 %r0,%tid.x;mad.wide.u32 %d0,%r0,16,%d0;mov.u32 %r1,s;mad.lo.u32 %r1,%r0,16,%r1;
{}
}})",
                                   line.substr(0, bar), line.substr(bar + 3));
    for (size_t at = text.find("; "); at != std::string::npos; at = text.find("; ", at)) text[at + 1] = '\n';
    seeds.push_back(std::move(text));
  }
  return seeds;
}

}  // namespace

std::vector<Target> ptx_targets() {
  return {{"ptx", run_ptx, ptx_seeds, "vgpu/ptx/*.cpp vgpu/execute/decode/*.cpp vgpu/execute/instructions/*.cpp", 2048,
           1000}};
}

}  // namespace ridge::fuzz
