// A libcuda.so.1 for test_doctor.py, which adds every other function as one that succeeds and does nothing.
// STAND_IN_CUDA is its version, STAND_IN_CARDS has four columns of compute capability for each card, and a
// variable named after a function gives the status that it returns.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

int number(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::atoi(value) : 0;
}

int capability(int card) { return std::atoi(std::getenv("STAND_IN_CARDS") + 4 * card); }

int answer(int* place, int value) {
  *place = value;
  return 0;
}

}  // namespace

extern "C" {

int cuInit(unsigned) { return number("cuInit"); }
int cuDriverGetVersion(int* version) { return answer(version, number("STAND_IN_CUDA")); }
int cuDeviceGetCount(int* count) { return answer(count, std::strlen(std::getenv("STAND_IN_CARDS")) / 4); }
int cuDeviceGet(int* device, int index) { return answer(device, index); }
int cuDeviceGetName(char* name, int size, int card) { return std::snprintf(name, size, "Stand-in %d", card) < 0; }

int cuDeviceGetAttribute(int* value, int attribute, int card) {
  if (attribute == 20) return answer(value, number("STAND_IN_COMPUTE_MODE"));
  return answer(value, attribute == 75 ? capability(card) / 10 : attribute == 76 ? capability(card) % 10 : 1024);
}

int cuGetErrorName(int, const char** name) {
  *name = "CUDA_ERROR_STAND_IN";
  return 0;
}
int cuGetErrorString(int status, const char** text) { return cuGetErrorName(status, text); }

int cuDevicePrimaryCtxRetain(void**, int) { return number("cuDevicePrimaryCtxRetain"); }
int cuModuleLoadData(void**, const void*) { return number("cuModuleLoadData"); }

int cuMemAlloc_v2(void** address, size_t bytes) { return (*address = std::malloc(bytes)) == nullptr; }
int cuMemsetD8Async(void* to, unsigned char value, size_t bytes, void*) { return std::memset(to, value, bytes) != to; }
int cuMemcpyDtoHAsync_v2(void* to, void* from, size_t bytes, void*) { return std::memcpy(to, from, bytes) != to; }

// The kernel's parameters are the data and the sink.
int cuLaunchKernelEx(const void*, void*, void**, void** extra) {
  auto* const* words = static_cast<uint32_t**>(extra[1]);
  *words[1] = *words[0] ^ number("STAND_IN_FLIPPED_BITS");
  return 0;
}
}
