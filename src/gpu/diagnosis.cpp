#include "gpu/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "gpu/driver.h"

namespace ridge::gpu {
namespace {

using Level = Finding::Level;

constexpr int kOldestCapability = 75;
constexpr int kNewestCapability = 90;  // that has machine code

// The statuses of cuda.h that have a known cure.
constexpr int kStubLibrary = 34;
constexpr int kNoDevice = 100;
constexpr int kSystemNotReady = 802;
constexpr int kDriverMismatch = 803;
constexpr int kCompatibilityNotSupported = 804;

constexpr const char* kUseTheCpu = "Ridge uses the CPU here. A GPU must be Turing (GeForce 16 or 20, T4) or newer.";
constexpr const char* kPassTheGpu =
    "Install the NVIDIA Container Toolkit on the host, and start the container with --gpus all (Docker), --device "
    "nvidia.com/gpu=all (Podman), --nv (Apptainer) or a limit of nvidia.com/gpu: 1 (Kubernetes).";

Finding problem(std::string code, std::string summary, std::string remedy) {
  return {Level::kProblem, std::move(code), std::move(summary), std::move(remedy)};
}

// The driver belongs to Windows under WSL, and to the host in a container.
std::string install_driver(const HostSurvey& host) {
  if (host.wsl != 0) return "Install NVIDIA's driver 580 or newer on Windows, and none in Linux. Then: wsl --shutdown";
  if (host.container) return "Install NVIDIA's driver 580 or newer on the host, not in the container.";
  return "Install NVIDIA's driver 580 or newer, and reboot. Ubuntu has it as nvidia-driver-580; Debian's own is older, "
         "so take it from NVIDIA's repository. The CUDA toolkit is not needed.";
}

bool has_card(const HostSurvey& host) { return !host.cards.empty() || !host.module_version.empty(); }

Finding without_card() { return {Level::kNote, "no-card", "there is no NVIDIA card", kUseTheCpu}; }

Finding container_without_driver(const HostSurvey& host) {
  const std::string wanted = host.driver_capabilities.value_or("");
  if (!wanted.empty() && wanted != "all" && wanted.find("compute") == std::string::npos) {
    return problem("container-capabilities", fmt::format("NVIDIA_DRIVER_CAPABILITIES={} leaves CUDA out", wanted),
                   "Start the container with NVIDIA_DRIVER_CAPABILITIES=compute,utility.");
  }
  if (has_card(host)) return problem("container", "the host has a card, and this container cannot use it", kPassTheGpu);
  return {Level::kNote, "container", "this container has no GPU, and its host may have none", kPassTheGpu};
}

Finding wsl_without_driver(const HostSurvey& host) {
  if (host.wsl == 1) {
    return problem("wsl1", "WSL 1 cannot reach a GPU", "On Windows, run: wsl --set-version DISTRIBUTION 2");
  }
  if (host.wsl_library) {
    return problem("wsl-library-path", "Windows lends its driver in /usr/lib/wsl/lib, where the loader does not look",
                   "Run: echo /usr/lib/wsl/lib | sudo tee /etc/ld.so.conf.d/wsl.conf && sudo ldconfig");
  }
  return {Level::kNote, "wsl-no-driver", "Windows lends no NVIDIA driver, and may have no card", install_driver(host)};
}

// For a card on the bus that NVIDIA's kernel module does not hold.
Finding without_module(const HostSurvey& host, bool has_library) {
  const BusCard& card = host.cards.front();
  if (card.module == "vfio-pci") {
    return problem("vfio", fmt::format("the card at {} is set aside for a virtual machine", card.address),
                   "Run Ridge in that machine, or take the card out of vfio-pci's ids and reboot.");
  }
  if (card.module == "nouveau") {
    return problem(
        "nouveau", fmt::format("the card at {} is held by nouveau, which has no CUDA", card.address),
        has_library ? "Blacklist nouveau in /etc/modprobe.d, rebuild the initramfs and reboot." : install_driver(host));
  }
  if (!has_library) {
    return problem("no-driver", fmt::format("the NVIDIA card at {} has no driver", card.address), install_driver(host));
  }
  if (host.secure_boot) {
    return problem("secure-boot", "NVIDIA's kernel module is not loaded, and Secure Boot refuses unsigned ones",
                   "Enrol the key that signed the module with mokutil --import, and reboot.");
  }
  return problem("module-not-loaded", "NVIDIA's kernel module is not loaded",
                 "Run: sudo modprobe nvidia. If there is no such module, install this kernel's headers and then the "
                 "driver again.");
}

Finding without_library(const HostSurvey& host) {
  if (host.container) return container_without_driver(host);
  if (host.wsl != 0) return wsl_without_driver(host);
  if (!host.module_version.empty()) {
    return problem("no-library",
                   fmt::format("kernel module {} is loaded, but its libcuda.so.1 is missing", host.module_version),
                   "Install that version's libcuda1 (Debian) or libnvidia-compute (Ubuntu). If the library is there, "
                   "put its folder in LD_LIBRARY_PATH.");
  }
  return host.cards.empty() ? without_card() : without_module(host, false);
}

Finding without_device(const HostSurvey& host) {
  if (host.visible_devices) {
    return problem("hidden", fmt::format("CUDA_VISIBLE_DEVICES='{}' names no card", *host.visible_devices),
                   "Unset it to use a GPU, or give it a number that nvidia-smi -L lists.");
  }
  if (host.container) return container_without_driver(host);
  if (host.wsl != 0) return problem("no-device", "the driver of Windows shows no card", install_driver(host));
  if (!has_card(host)) return without_card();
  if (host.module_version.empty()) return without_module(host, true);
  return problem("no-device", fmt::format("kernel module {} drives no card", host.module_version),
                 "dmesg | grep NVRM says why. Blackwell and later need the open module, such as nvidia-open.");
}

Finding not_started(const HostSurvey& host, const DriverSurvey& driver) {
  if (driver.status == kDriverMismatch) {
    const std::string module = host.module_version.empty() ? "" : " " + host.module_version;
    return problem("mismatch", fmt::format("{} does not belong to the loaded kernel module{}", driver.library, module),
                   host.container ? "Remove the driver's packages from the image: the host lends its own library."
                                  : "Reboot, which finishes an upgrade of the driver.");
  }
  if (driver.status == kCompatibilityNotSupported) {
    return problem("forward-compatibility", fmt::format("{} serves only data-centre cards", driver.library),
                   "Remove the cuda-compat package, or take its folder out of LD_LIBRARY_PATH. After an upgrade of the "
                   "driver, reboot.");
  }
  if (driver.status == kSystemNotReady) {
    return problem("not-ready", "the driver waits for a daemon, as it does on machines with NVSwitch",
                   "Install nvidia-fabricmanager of the driver's version, and start its service.");
  }
  if (host.access_denied) {
    return problem("permission", "this user may not open /dev/nvidiactl",
                   "Join the group that ls -l /dev/nvidiactl shows, and log in again.");
  }
  if (driver.status == kNoDevice || driver.status == Driver::kSuccess) return without_device(host);
  return problem("not-started", fmt::format("the driver did not start: error {} {}", driver.status, driver.status_name),
                 "After a suspend, run: sudo rmmod nvidia_uvm && sudo modprobe nvidia_uvm. Otherwise see "
                 "dmesg | grep NVRM, and reboot.");
}

Finding too_old(const HostSurvey& host, const DriverSurvey& driver) {
  const auto is_old = [](const DriverCard& card) { return card.compute_capability < kOldestCapability; };
  // A newer driver would not help.
  if (!driver.cards.empty() && std::ranges::all_of(driver.cards, is_old)) {
    return diagnose_card(driver.cards.front(), true, "");
  }
  const std::string number = host.module_version.empty() ? "the driver" : "driver " + host.module_version;
  return problem("old-driver",
                 fmt::format("{} runs CUDA {}, and Ridge needs {}", number, cuda_version_text(driver.cuda_version),
                             cuda_version_text(Driver::kOldestVersion)),
                 install_driver(host));
}

}  // namespace

Finding diagnose_driver(const HostSurvey& host, const DriverSurvey& driver) {
  if (!driver.found) return without_library(host);
  if (!driver.load_error.empty()) {
    return problem("broken-library", "libcuda.so.1 does not load: " + driver.load_error,
                   host.container ? kPassTheGpu : "Remove that file if it is a stray copy, or reinstall the driver.");
  }
  if (driver.status == kStubLibrary) {
    return problem("stub", fmt::format("{} is the toolkit's stub, not a driver", driver.library),
                   "Take the stubs folder out of LD_LIBRARY_PATH and /etc/ld.so.conf.d, and remove any link to it.");
  }
  const bool is_old = driver.cuda_version < Driver::kOldestVersion;
  if (driver.cards.empty()) {
    Finding finding = not_started(host, driver);
    // Its cure may only uncover the next problem.
    if (is_old && driver.cuda_version > 0 && finding.level == Level::kProblem) {
      finding.remedy += fmt::format(" Also, {}.", too_old(host, driver).summary);
    }
    return finding;
  }
  if (is_old) return too_old(host, driver);
  return {Level::kOk, "driver",
          fmt::format("CUDA {}, from {}", cuda_version_text(driver.cuda_version), driver.library)};
}

Finding diagnose_card(const DriverCard& card, bool build_has_kernels, const std::string& failure) {
  const std::string what =
      fmt::format("{} (compute capability {})", card.name, capability_text(card.compute_capability));
  if (card.compute_capability < kOldestCapability) {
    return problem("old-card", fmt::format("{} is older than {}", what, capability_text(kOldestCapability)),
                   kUseTheCpu);
  }
  if (!build_has_kernels) {
    return problem("no-kernels", what + " is of no use to a build without CUDA kernels",
                   "Install one of Ridge's packages, or run in the checkout: tools/setup.sh cuda && make");
  }
  if (!failure.empty() && card.compute_mode != 0) {
    return problem("exclusive", fmt::format("{} is closed to other processes: {}", what, failure),
                   "End the process that nvidia-smi shows on it, or run: sudo nvidia-smi --compute-mode=DEFAULT");
  }
  if (!failure.empty()) {
    return problem("card-failed", fmt::format("{} ran no kernel: {}", what, failure),
                   "nvidia-smi shows what else holds the card's memory, and dmesg | grep Xid shows its faults.");
  }
  if (card.compute_capability > kNewestCapability) {
    return {Level::kOk, "card", what + " ran a kernel, which the driver compiled from PTX, as it does once for each"};
  }
  return {Level::kOk, "card", what + " ran a kernel"};
}

std::string cuda_version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

std::string capability_text(int capability) { return fmt::format("{}.{}", capability / 10, capability % 10); }

}  // namespace ridge::gpu
