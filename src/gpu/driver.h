#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ridge::gpu {

// The part of the CUDA driver API that Ridge calls. It is declared here, and found at run time, so that Ridge builds
// without the toolkit and starts without the driver. Every handle of the API is a pointer.
struct Driver {
  using Status = int;
  using Handle = void*;

  static constexpr Status kSuccess = 0;
  static constexpr Status kOutOfMemory = 2;
  static constexpr Status kNotReady = 600;

  static constexpr int kOldestVersion = 13000;  // CUDA 13.0, which came with driver 580

  enum DeviceAttribute : int {
    kClockKhz = 13,
    kSmCount = 16,
    kIntegrated = 18,
    kComputeMode = 20,
    kEccEnabled = 32,
    kMemoryClockKhz = 36,
    kBusWidthBits = 37,
    kL2Bytes = 38,
    kThreadsPerSm = 39,
    kMajor = 75,
    kMinor = 76,
    kSharedBytesPerSm = 81,
    kSharedBytesPerBlockOptIn = 97,
    kBlocksPerSm = 106,
  };
  enum FunctionAttribute : int {
    kStaticSharedBytes = 1,
    kLocalBytes = 3,
    kRegisters = 4,
    kMaxDynamicSharedBytes = 8,
    kPreferredSharedCarveout = 9,
  };
  enum LaunchAttributeId : int { kClusterDimension = 4, kProgrammaticStreamSerialization = 6 };

  struct LaunchAttribute {
    LaunchAttributeId id;
    alignas(8) uint32_t value[16];
  };
  struct LaunchConfig {
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t shared_bytes;
    Handle stream;
    LaunchAttribute* attributes;
    uint32_t attribute_count;
  };

  // Throws DeviceError if the library or one of its functions is missing.
  Driver();

  // Throws DeviceError that says what failed and the driver's reason.
  void check(Status status, std::string_view action) const;
  int attribute(int device, DeviceAttribute which) const;

  Status (*init)(unsigned);
  Status (*version)(int*);
  Status (*error_name)(Status, const char**);
  Status (*error_text)(Status, const char**);
  Status (*device_count)(int*);
  Status (*device_get)(int*, int);
  Status (*device_name)(char*, int, int);
  Status (*device_uuid)(unsigned char*, int);  // 16 bytes
  Status (*device_bus_id)(char*, int, int);
  Status (*device_attribute)(int*, DeviceAttribute, int);
  Status (*context_retain)(Handle*, int);
  Status (*context_release)(int);
  Status (*context_set)(Handle);
  Status (*memory_info)(size_t*, size_t*);
  Status (*allocate)(uint64_t*, size_t);
  Status (*free)(uint64_t);
  Status (*allocate_host)(void**, size_t, unsigned);
  Status (*free_host)(void*);
  Status (*upload)(uint64_t, const void*, size_t, Handle);
  Status (*download)(void*, uint64_t, size_t, Handle);
  Status (*copy)(uint64_t, uint64_t, size_t, Handle);
  Status (*fill)(uint64_t, unsigned char, size_t, Handle);
  Status (*stream_create)(Handle*, unsigned);
  Status (*stream_destroy)(Handle);
  Status (*stream_query)(Handle);
  Status (*module_load)(Handle*, const void*);
  Status (*module_unload)(Handle);
  Status (*module_function)(Handle*, Handle, const char*);
  Status (*function_get)(int*, FunctionAttribute, Handle);
  Status (*function_set)(Handle, FunctionAttribute, int);
  Status (*launch)(const LaunchConfig*, Handle, void**, void**);
  Status (*capture_begin)(Handle, int);
  Status (*capture_end)(Handle, Handle*);
  Status (*graph_instantiate)(Handle*, Handle, unsigned long long);
  Status (*graph_destroy)(Handle);
  Status (*graph_launch)(Handle, Handle);
  Status (*graph_exec_destroy)(Handle);
  Status (*event_create)(Handle*, unsigned);
  Status (*event_destroy)(Handle);
  Status (*event_record)(Handle, Handle);
  Status (*event_query)(Handle);
  Status (*event_elapsed)(float*, Handle, Handle);
  Status (*stream_wait)(Handle, Handle, unsigned);
  Status (*register_host)(void*, size_t, unsigned);
  Status (*unregister_host)(void*);
};

}  // namespace ridge::gpu
