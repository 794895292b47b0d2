#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>

#include "base/error.h"
#include "base/progress.h"
#include "ridge/ridge.h"

// What every function of the C API does with its arguments and its errors.
namespace ridge::capi {

// The exception that is being handled, as an error for the caller.
ridge_error* current_error() noexcept;

template <class Work>
ridge_error* guarded(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) throw UsageError("{} is NULL", name);
  return pointer;
}

// Clears an output, so that it is NULL or 0 after a failure.
template <class T>
T& output(T* pointer, std::string_view name) {
  return *required(pointer, name) = T{};
}

// An empty array may be NULL.
template <class T>
std::span<T> array(T* items, size_t count, std::string_view name) {
  return {count == 0 ? items : required(items, name), count};
}

// Throws UsageError unless `size` could be that of a struct of some version.
void check_size(size_t size, std::string_view name);

// A caller's struct of any version. The fields that it lacks keep their defaults. Those that this version lacks have to
// be unset, which for every field that is added later means 0.
template <class Struct>
Struct read_struct(const Struct* given, Struct defaults, std::string_view name) {
  if (given == nullptr) return defaults;
  size_t size = 0;
  std::memcpy(&size, given, sizeof(size));
  check_size(size, name);
  const std::span bytes(reinterpret_cast<const char*>(given), size);
  const size_t known = std::min(size, sizeof(Struct));
  if (std::ranges::any_of(bytes.subspan(known), [](char byte) { return byte != 0; })) {
    throw UsageError("{} sets a field that is newer than this library, whose API version is {}", name,
                     RIDGE_API_VERSION);
  }
  std::memcpy(&defaults, given, known);
  return defaults;
}

// Fills a caller's struct of any version, with 0 in the fields that this version lacks.
template <class Struct>
void write_struct(Struct* given, size_t size, Struct value) {
  if (given == nullptr) return;
  value.size = size;
  std::memset(given, 0, size);
  std::memcpy(given, &value, std::min(size, sizeof(Struct)));
}

// Throws Interrupted when the callback asks to stop.
Progress progress_of(ridge_progress callback, void* user);

// Throws UsageError unless `capacity` floats hold `rows` of `width`.
void check_capacity(size_t capacity, size_t rows, size_t width);

}  // namespace ridge::capi
