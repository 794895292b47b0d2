#include "gpu/driver.h"

#include <dlfcn.h>

#include "base/error.h"

namespace ridge::gpu {

static_assert(sizeof(Driver::LaunchAttribute) == 72 && sizeof(Driver::LaunchConfig) == 56, "as in cuda.h");

Driver::Driver() {
  // Never closed: the driver starts threads that outlive its contexts.
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw DeviceError("no NVIDIA driver is installed (libcuda.so.1 did not load)");
  const auto bind = [library]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    if (function == nullptr) throw DeviceError("the NVIDIA driver lacks {}; install driver 580 or newer", name);
  };
  bind(init, "cuInit");
  bind(version, "cuDriverGetVersion");
  bind(error_name, "cuGetErrorName");
  bind(error_text, "cuGetErrorString");
  bind(device_count, "cuDeviceGetCount");
  bind(device_get, "cuDeviceGet");
  bind(device_name, "cuDeviceGetName");
  bind(device_uuid, "cuDeviceGetUuid_v2");
  bind(device_bus_id, "cuDeviceGetPCIBusId");
  bind(device_attribute, "cuDeviceGetAttribute");
  bind(context_retain, "cuDevicePrimaryCtxRetain");
  bind(context_release, "cuDevicePrimaryCtxRelease_v2");
  bind(context_set, "cuCtxSetCurrent");
  bind(memory_info, "cuMemGetInfo_v2");
  bind(allocate, "cuMemAlloc_v2");
  bind(free, "cuMemFree_v2");
  bind(allocate_host, "cuMemHostAlloc");
  bind(free_host, "cuMemFreeHost");
  bind(upload, "cuMemcpyHtoDAsync_v2");
  bind(download, "cuMemcpyDtoHAsync_v2");
  bind(copy, "cuMemcpyDtoDAsync_v2");
  bind(fill, "cuMemsetD8Async");
  bind(stream_create, "cuStreamCreate");
  bind(stream_destroy, "cuStreamDestroy_v2");
  bind(stream_query, "cuStreamQuery");
  bind(module_load, "cuModuleLoadData");
  bind(module_unload, "cuModuleUnload");
  bind(module_function, "cuModuleGetFunction");
  bind(function_get, "cuFuncGetAttribute");
  bind(function_set, "cuFuncSetAttribute");
  bind(launch, "cuLaunchKernelEx");
  bind(capture_begin, "cuStreamBeginCapture_v2");
  bind(capture_end, "cuStreamEndCapture");
  bind(graph_instantiate, "cuGraphInstantiateWithFlags");
  bind(graph_destroy, "cuGraphDestroy");
  bind(graph_launch, "cuGraphLaunch");
  bind(graph_exec_destroy, "cuGraphExecDestroy");
  bind(event_create, "cuEventCreate");
  bind(event_destroy, "cuEventDestroy_v2");
  bind(event_record, "cuEventRecord");
  bind(event_query, "cuEventQuery");
  bind(stream_wait, "cuStreamWaitEvent");
  bind(register_host, "cuMemHostRegister_v2");
  bind(unregister_host, "cuMemHostUnregister");
  bind(event_elapsed, "cuEventElapsedTime");
}

void Driver::check(Status status, std::string_view action) const {
  if (status == kSuccess) return;
  const char* name = nullptr;
  const char* text = nullptr;
  if (error_name(status, &name) != kSuccess || error_text(status, &text) != kSuccess) {
    throw DeviceError("{} failed with CUDA error {}", action, status);
  }
  throw DeviceError("{} failed: {} ({})", action, text, name);
}

int Driver::attribute(int device, DeviceAttribute which) const {
  int value = 0;
  check(device_attribute(&value, which, device), "reading the card's properties");
  return value;
}

}  // namespace ridge::gpu
