#pragma once

#include <algorithm>
#include <utility>

#include "gpu/device.h"

namespace ridge::gpu {

// Owns one of a device's resources. The device outlives it, and no queued work uses it when it is destroyed.
template <class Id, void (Device::*kRelease)(Id) noexcept>
class Owned {
 public:
  Owned() = default;
  Owned(Device& device, Id id) : device_(&device), id_(id) {}
  Owned(Owned&& other) noexcept : device_(std::exchange(other.device_, nullptr)), id_(other.id_) {}
  Owned& operator=(Owned&& other) noexcept {
    std::swap(device_, other.device_);
    std::swap(id_, other.id_);
    return *this;
  }
  ~Owned() {
    if (device_ != nullptr) (device_->*kRelease)(id_);
  }

  Id get() const { return id_; }

 private:
  Device* device_ = nullptr;
  Id id_{};
};

using Buffer = Owned<Address, &Device::free>;
using PinnedBuffer = Owned<std::byte*, &Device::free_pinned>;
using Pin = Owned<const std::byte*, &Device::unpin>;
using OwnedEvent = Owned<Event, &Device::destroy>;
using OwnedRecording = Owned<Recording, &Device::destroy>;

inline Buffer make_buffer(Device& device, uint64_t bytes) {
  return {device, device.allocate(std::max<uint64_t>(bytes, 1))};
}

inline Buffer make_zeroed_buffer(Device& device, uint64_t bytes) {
  Buffer buffer = make_buffer(device, bytes);
  if (bytes != 0) device.fill(buffer.get(), 0, bytes);
  return buffer;
}

inline PinnedBuffer make_pinned(Device& device, uint64_t bytes) {
  return {device, device.allocate_pinned(std::max<uint64_t>(bytes, 1))};
}

inline OwnedEvent make_event(Device& device) { return {device, device.create_event()}; }

// Waits for queued work when it goes out of scope. Declared after the resources that the work uses, it keeps an
// exception from freeing them too early.
class DrainOnExit {
 public:
  explicit DrainOnExit(Device& device) : device_(device) {}
  DrainOnExit(const DrainOnExit&) = delete;
  DrainOnExit& operator=(const DrainOnExit&) = delete;
  ~DrainOnExit() {
    try {
      device_.synchronize(kDefaultTimeout);
    } catch (...) {  // NOLINT(bugprone-empty-catch): a failed device has already been reported, or is being dropped
    }
  }

 private:
  Device& device_;
};

}  // namespace ridge::gpu
