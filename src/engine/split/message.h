#pragma once

#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "base/error.h"
#include "collectives/link.h"

namespace ridge::engine {

// Values on their way between ranks, which are the same program on processors of one byte order. A structure that is
// not plain bytes lists its members in fields(), which serves for writing and for reading.
class Message {
 public:
  template <class... Values>
  explicit Message(const Values&... values) {
    (put(values), ...);
  }

  static Message receive(collectives::Link& link, int from) {
    Message message;
    uint64_t size = 0;
    link.receive(from, std::as_writable_bytes(std::span(&size, 1)));
    message.bytes_.resize(size);
    link.receive(from, message.bytes_);
    return message;
  }

  void send(collectives::Link& link, int to) const { send(link, to, to + 1); }
  void send_to_others(collectives::Link& link) const { send(link, 1, link.size()); }

  // Each throws DeviceError past the end.
  template <class Value>
  Value take() {
    Value value{};
    get(value);
    return value;
  }
  template <class... Values>
  void take(Values&... values) {
    (get(values), ...);
  }

 private:
  void send(collectives::Link& link, int first, int end) const {
    const uint64_t size = bytes_.size();
    std::vector<collectives::Link::Outgoing> sends;
    for (int to = first; to < end; ++to) {
      sends.insert(sends.end(), {{to, std::as_bytes(std::span(&size, 1))}, {to, bytes_}});
    }
    link.transfer(sends, {});
  }

  template <class Value>
  void put(const Value& value) {
    if constexpr (std::is_trivially_copyable_v<Value>) {
      append(&value, sizeof value);
    } else if constexpr (requires { value.size(); }) {
      put(uint64_t{value.size()});
      if constexpr (std::is_trivially_copyable_v<typename Value::value_type>) {
        append(value.data(), value.size() * sizeof value[0]);
      } else {
        for (const auto& item : value) put(item);
      }
    } else {
      fields(const_cast<Value&>(value), [this](const auto&... members) { (put(members), ...); });
    }
  }

  template <class Value>
  void get(Value& value) {
    if constexpr (std::is_trivially_copyable_v<Value>) {
      extract(&value, sizeof value);
    } else if constexpr (requires { value.size(); }) {
      value.resize(checked(take<uint64_t>()));
      if constexpr (std::is_trivially_copyable_v<typename Value::value_type>) {
        extract(value.data(), value.size() * sizeof value[0]);
      } else {
        for (auto& item : value) get(item);
      }
    } else {
      fields(value, [this](auto&... members) { (get(members), ...); });
    }
  }

  void append(const void* from, size_t bytes) {
    bytes_.resize(bytes_.size() + bytes);
    if (bytes != 0) std::memcpy(&bytes_[bytes_.size() - bytes], from, bytes);
  }

  void extract(void* to, size_t bytes) {
    if (checked(bytes) != 0) std::memcpy(to, &bytes_[read_], bytes);
    read_ += bytes;
  }

  uint64_t checked(uint64_t bytes) const {
    if (bytes > bytes_.size() - read_) throw DeviceError("a message is cut short: do all ranks run the same Ridge?");
    return bytes;
  }

  std::vector<std::byte> bytes_;
  size_t read_ = 0;
};

}  // namespace ridge::engine
