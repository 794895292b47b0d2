#include "capi/boundary.h"

#include <cstdlib>
#include <filesystem>
#include <new>
#include <string>

#include "base/utf8.h"
#include "engine/service.h"
#include "server/http/failure.h"

namespace ridge::capi {
namespace {

constexpr size_t kMaxStructBytes = 4096;
constexpr ridge_error kOutOfMemory{RIDGE_ERROR_MEMORY, "out of memory"};

struct OwnedError : ridge_error {
  std::string text;
};

ridge_error* make_error(int32_t code, std::string_view message) {
  auto* error = new OwnedError{{code, nullptr}, utf8::sanitize(message)};
  error->message = error->text.c_str();
  return error;
}

ridge_error* translate_current() {
  try {
    throw;
  } catch (const engine::ContextOverflow& error) {
    return make_error(RIDGE_ERROR_CONTEXT, error.what());
  } catch (const server::http::Refusal& error) {
    const bool overflow = error.failure.kind == server::http::Failure::Kind::kContextOverflow;
    return make_error(overflow ? RIDGE_ERROR_CONTEXT : RIDGE_ERROR_INPUT, error.what());
  } catch (const InputError& error) {
    return make_error(RIDGE_ERROR_INPUT, error.what());
  } catch (const UsageError& error) {
    return make_error(RIDGE_ERROR_USAGE, error.what());
  } catch (const IoError& error) {
    return make_error(RIDGE_ERROR_IO, error.what());
  } catch (const std::filesystem::filesystem_error& error) {
    return make_error(RIDGE_ERROR_IO, error.what());
  } catch (const DeviceError& error) {
    return make_error(RIDGE_ERROR_DEVICE, error.what());
  } catch (const Interrupted& error) {
    return make_error(RIDGE_ERROR_CANCELLED, error.what());
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return make_error(RIDGE_ERROR_OTHER, error.what());
  } catch (...) {
    return make_error(RIDGE_ERROR_OTHER, "a callback threw something that is no std::exception");
  }
}

}  // namespace

ridge_error* current_error() noexcept {
  try {
    return translate_current();
  } catch (...) {
    return const_cast<ridge_error*>(&kOutOfMemory);
  }
}

void check_size(size_t size, std::string_view name) {
  if (size != 0 && size % sizeof(size_t) == 0 && size <= kMaxStructBytes) return;
  throw UsageError("{}.size is {}, and has to be the size of the struct", name, size);
}

Progress progress_of(ridge_progress callback, void* user) {
  return [=](std::string_view task, uint64_t done, uint64_t total) {
    if (callback != nullptr && callback(utf8::sanitize(task).c_str(), done, total, user) != 0) throw Interrupted();
  };
}

void check_capacity(size_t capacity, size_t rows, size_t width) {
  if (capacity / width >= rows) return;
  throw UsageError("the output has room for {} floats, and {} rows of {} are to be written", capacity, rows, width);
}

}  // namespace ridge::capi

const char* ridge_version() noexcept { return RIDGE_VERSION; }

int32_t ridge_api_version() noexcept { return RIDGE_API_VERSION; }

void ridge_free(void* memory) noexcept { std::free(memory); }

void ridge_error_free(ridge_error* error) noexcept {
  if (error != &ridge::capi::kOutOfMemory) delete static_cast<ridge::capi::OwnedError*>(error);
}
