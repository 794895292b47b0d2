#include "gpu/survey.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "gpu/driver.h"

namespace ridge::gpu {
namespace {

namespace fs = std::filesystem;

std::string first_line(const fs::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

bool is_there(const fs::path& path) { return access(path.c_str(), F_OK) == 0; }

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

// From "NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.65.06  Sun Jul 27 ...".
std::string version_in(const std::string& line) {
  std::istringstream words(line);
  for (std::string word; words >> word;) {
    if (word.find('.') != std::string::npos && word.find_first_not_of("0123456789.") == std::string::npos) return word;
  }
  return "";
}

// The kernel's release ends in "-Microsoft" under WSL 1, and has "-microsoft-standard" under WSL 2.
int wsl_version(const fs::path& root) {
  const std::string release = first_line(root / "proc/sys/kernel/osrelease");
  if (release.find("microsoft") != std::string::npos || is_there(root / "dev/dxg")) return 2;
  return release.find("Microsoft") != std::string::npos ? 1 : 0;
}

std::vector<BusCard> cards_on_bus(const fs::path& root) {
  std::vector<BusCard> cards;
  std::error_code ignored;
  for (const fs::path& device : fs::directory_iterator(root / "sys/bus/pci/devices", ignored)) {
    // NVIDIA's number, and the class of display controllers, which leaves out a card's audio function.
    if (first_line(device / "vendor") != "0x10de" || !first_line(device / "class").starts_with("0x03")) continue;
    cards.push_back({device.filename(), fs::read_symlink(device / "driver", ignored).filename()});
  }
  std::ranges::sort(cards, {}, &BusCard::address);
  return cards;
}

template <class... Args>
Driver::Status call(void* library, const char* name, Args... args) {
  const auto function = reinterpret_cast<Driver::Status (*)(Args...)>(dlsym(library, name));
  return function != nullptr ? function(args...) : -1;
}

DriverCard read_card(void* library, int index) {
  int device = 0;
  call(library, "cuDeviceGet", &device, index);
  const auto read = [&](Driver::DeviceAttribute attribute) {
    int value = 0;
    call(library, "cuDeviceGetAttribute", &value, attribute, device);
    return value;
  };
  std::array<char, 256> name{};
  call(library, "cuDeviceGetName", name.data(), static_cast<int>(name.size() - 1), device);
  return {name.data(), 10 * read(Driver::kMajor) + read(Driver::kMinor), read(Driver::kComputeMode)};
}

}  // namespace

HostSurvey survey_host(const fs::path& root) {
  const fs::path control = root / "dev/nvidiactl";
  const fs::path secure_boot = root / "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";
  const std::array container_marks{".dockerenv", "run/.containerenv", ".singularity.d", "run/secrets/kubernetes.io"};
  return {.container = std::ranges::any_of(container_marks, [&](const char* mark) { return is_there(root / mark); }),
          .wsl = wsl_version(root),
          .wsl_library = is_there(root / "usr/lib/wsl/lib/libcuda.so.1"),
          .secure_boot = first_line(secure_boot).ends_with('\1'),
          .access_denied = is_there(control) && access(control.c_str(), R_OK | W_OK) != 0,
          .module_version = version_in(first_line(root / "proc/driver/nvidia/version")),
          .cards = cards_on_bus(root),
          .visible_devices = variable("CUDA_VISIBLE_DEVICES"),
          .driver_capabilities = variable("NVIDIA_DRIVER_CAPABILITIES")};
}

DriverSurvey survey_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);  // never closed, as in Driver
  if (library == nullptr) {
    const std::string error = dlerror();
    if (error.starts_with("libcuda.so.1: ") && error.ends_with("No such file or directory")) return {};
    return {.found = true, .load_error = error};
  }
  Dl_info place{};
  if (dladdr(dlsym(library, "cuInit"), &place) == 0) return {.found = true, .load_error = "it has no cuInit"};

  std::error_code ignored;
  DriverSurvey survey{.found = true, .library = fs::weakly_canonical(place.dli_fname, ignored)};
  call(library, "cuDriverGetVersion", &survey.cuda_version);
  survey.status = call(library, "cuInit", 0U);
  int count = 0;
  if (survey.status == Driver::kSuccess) survey.status = call(library, "cuDeviceGetCount", &count);
  const char* name = nullptr;
  if (call(library, "cuGetErrorName", survey.status, &name) == Driver::kSuccess) survey.status_name = name;
  for (int index = 0; index < count; ++index) survey.cards.push_back(read_card(library, index));
  return survey;
}

}  // namespace ridge::gpu
