#include "vgpu/tools/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <system_error>

#include "base/error.h"

namespace ridge::vgpu::tools {
namespace {

struct Header {
  const char* name;
  const char* text;
};

constexpr const char* kIntegers =
    "#pragma once\n#include <cuda/std/cstdint>\n"
    "namespace std { using namespace cuda::std; }\n"
    "using cuda::std::int8_t, cuda::std::int16_t, cuda::std::int32_t, cuda::std::int64_t, cuda::std::intptr_t,\n"
    "    cuda::std::uint8_t, cuda::std::uint16_t, cuda::std::uint32_t, cuda::std::uint64_t, cuda::std::uintptr_t;\n";
constexpr const char* kFloats =
    "#ifndef FLT_MAX\n#define FLT_MAX 0x1.fffffep127f\n#define FLT_MIN 0x1p-126f\n#define FLT_EPSILON 0x1p-23f\n"
    "#define DBL_MAX 0x1.fffffffffffffp1023\n#define DBL_MIN 0x1p-1022\n#define DBL_EPSILON 0x1p-52\n#endif\n";
constexpr const char* kLimits = "#include <cuda/std/climits>\n";
constexpr const char* kMath =
    "#ifndef INFINITY\n#define INFINITY __int_as_float(0x7f800000)\n#define NAN __int_as_float(0x7fc00000)\n#endif\n"
    "#define M_PI 3.14159265358979323846\n";

// NVRTC has no C library, and kernels include these out of habit. What the empty ones declare is built in.
constexpr std::array<Header, 16> kHeaders = {{{"cstdint", kIntegers},
                                              {"stdint.h", kIntegers},
                                              {"cfloat", kFloats},
                                              {"float.h", kFloats},
                                              {"climits", kLimits},
                                              {"limits.h", kLimits},
                                              {"cmath", kMath},
                                              {"math.h", kMath},
                                              {"cassert", ""},
                                              {"assert.h", ""},
                                              {"cstddef", ""},
                                              {"stddef.h", ""},
                                              {"cstdio", ""},
                                              {"stdio.h", ""},
                                              {"cstdlib", ""},
                                              {"stdlib.h", ""}}};

// The functions are those of nvrtc.h, which all return 0 for success. The library stays loaded.
class Library {
 public:
  explicit Library(const std::filesystem::path& path) : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) throw IoError("RIDGE_NVRTC names a library that does not load: {}", dlerror());
    // NVRTC opens this by its bare name, which outside the loader's path finds only a library that is loaded already.
    std::error_code unlisted;
    for (const auto& entry : std::filesystem::directory_iterator(path.parent_path(), unlisted)) {
      if (entry.path().filename().string().starts_with("libnvrtc-builtins.so.")) {
        dlopen(entry.path().c_str(), RTLD_NOW | RTLD_LOCAL);
      }
    }
  }

  template <class... Arguments>
  auto find(const char* name) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(handle_, name));
    if (function == nullptr) throw IoError("the library that RIDGE_NVRTC names has no {}", name);
    return function;
  }

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    const int status = find<Arguments...>(name)(arguments...);
    if (status != 0) throw IoError("{} failed with status {}", name, status);
  }

  std::string text(const std::string& getter, void* program) const {
    size_t size = 0;
    call((getter + "Size").c_str(), program, &size);
    std::string text(size + 1, '\0');
    call(getter.c_str(), program, text.data());
    return text.erase(text.find('\0'));
  }

 private:
  void* handle_;
};

}  // namespace

NvrtcResult run_nvrtc(const std::filesystem::path& library, const std::string& name, const std::string& source,
                      std::vector<std::string> flags, const std::string& instance) {
  const Library nvrtc(library);
  const std::filesystem::path headers = library.parent_path() / ".." / "include";
  // A cached result would come without the assembler's report.
  flags.insert(flags.end(), {"--no-cache", "--device-as-default-execution-space", "-I" + headers.string(),
                             "-I" + (headers / "cccl").string()});
  std::vector<const char*> options(flags.size());
  std::ranges::transform(flags, options.begin(), [](const std::string& flag) { return flag.c_str(); });
  std::array<const char*, kHeaders.size()> names{}, texts{};
  std::ranges::transform(kHeaders, names.begin(), &Header::name);
  std::ranges::transform(kHeaders, texts.begin(), &Header::text);

  void* program = nullptr;
  const std::unique_ptr<void*, int (*)(void**)> owner(&program, nvrtc.find<void**>("nvrtcDestroyProgram"));
  nvrtc.call("nvrtcCreateProgram", &program, source.c_str(), name.c_str(), static_cast<int>(kHeaders.size()),
             texts.data(), names.data());
  if (!instance.empty()) nvrtc.call("nvrtcAddNameExpression", program, instance.c_str());
  const auto compile = nvrtc.find<void*, int, const char**>("nvrtcCompileProgram");
  const bool compiled = compile(program, static_cast<int>(options.size()), options.data()) == 0;
  return {compiled ? nvrtc.text("nvrtcGetPTX", program) : "", nvrtc.text("nvrtcGetProgramLog", program)};
}

}  // namespace ridge::vgpu::tools
