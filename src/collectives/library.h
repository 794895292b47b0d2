#pragma once

#include <dlfcn.h>

#include "base/error.h"

namespace ridge::collectives {

// A shared library that is loaded when it is first needed, and never closed, since both of ours start threads.
class Library {
 public:
  // Throws DeviceError, which names the `package` to install.
  Library(const char* file, const char* package, int visibility)
      : file_(file), handle_(dlopen(file, RTLD_NOW | visibility)) {
    if (handle_ == nullptr) throw DeviceError("{} did not load; install {}", file, package);
  }

  template <class Pointer>
  void bind(Pointer& pointer, const char* name) const {
    pointer = reinterpret_cast<Pointer>(dlsym(handle_, name));
    if (pointer == nullptr) throw DeviceError("{} lacks {}", file_, name);
  }

 private:
  const char* file_;
  void* handle_;
};

}  // namespace ridge::collectives
