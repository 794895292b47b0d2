#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// What can be learnt of a machine's NVIDIA cards and driver, working or not. Nothing here throws.
namespace ridge::gpu {

struct BusCard {
  std::string address;  // on the PCI bus
  std::string module;   // the kernel's driver that holds it, if any
};

struct HostSurvey {
  bool container = false;
  int wsl = 0;               // its version, under WSL
  bool wsl_library = false;  // whether Windows lends its driver's library
  bool secure_boot = false;
  bool access_denied = false;  // to /dev/nvidiactl
  std::string module_version;  // of NVIDIA's kernel module, if it is loaded
  std::vector<BusCard> cards;
  std::optional<std::string> visible_devices;      // CUDA_VISIBLE_DEVICES
  std::optional<std::string> driver_capabilities;  // NVIDIA_DRIVER_CAPABILITIES
};

// `root` is the folder that holds proc/, sys/ and dev/.
HostSurvey survey_host(const std::filesystem::path& root = "/");

struct DriverCard {
  std::string name;
  int compute_capability = 0;  // 10 * major + minor
  int compute_mode = 0;        // not 0 if processes may not share the card
};

struct DriverSurvey {
  bool found = false;
  std::string load_error;  // why a library that was found is of no use
  std::string library;     // its path, with links followed
  int cuda_version = 0;    // 1000 * major + 10 * minor
  int status = 0;          // of starting it
  std::string status_name;
  std::vector<DriverCard> cards;
};

// Calls only functions that drivers have had for many years, so that one too old for Driver still lists its cards.
DriverSurvey survey_driver();

}  // namespace ridge::gpu
