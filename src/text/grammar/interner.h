#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

namespace ridge::text::grammar {

size_t hash_bytes(std::span<const std::byte> bytes);

template <class T>
size_t hash_values(std::span<const T> values) {
  static_assert(std::has_unique_object_representations_v<T>);
  return hash_bytes(std::as_bytes(values));
}

// Numbers distinct lists from 0, in the order in which they first appear.
template <class T>
class Interner {
 public:
  int32_t size() const { return static_cast<int32_t>(hashes_.size()); }
  // Valid until the next intern().
  std::span<const T> operator[](int32_t id) const {
    return {values_.data() + bounds_[id], bounds_[id + 1] - bounds_[id]};
  }

  // `list` must not point into this object.
  int32_t intern(std::span<const T> list) {
    const auto hash = static_cast<uint32_t>(hash_values(list));
    size_t slot = hash & (slots_.size() - 1);
    for (; slots_[slot] >= 0; slot = (slot + 1) & (slots_.size() - 1)) {
      if (hashes_[slots_[slot]] != hash) continue;
      const std::span<const T> known = (*this)[slots_[slot]];
      if (std::equal(known.begin(), known.end(), list.begin(), list.end())) return slots_[slot];
    }
    slots_[slot] = size();
    hashes_.push_back(hash);
    values_.insert(values_.end(), list.begin(), list.end());
    bounds_.push_back(values_.size());
    if (2 * hashes_.size() > slots_.size()) grow();
    return size() - 1;
  }

  int64_t memory_bytes() const {
    return values_.capacity() * sizeof(T) + bounds_.capacity() * sizeof(size_t) +
           (hashes_.capacity() + slots_.capacity()) * sizeof(int32_t);
  }

 private:
  void grow() {
    slots_.assign(2 * slots_.size(), -1);
    for (int32_t id = 0; id < size(); ++id) {
      size_t slot = hashes_[id] & (slots_.size() - 1);
      while (slots_[slot] >= 0) slot = (slot + 1) & (slots_.size() - 1);
      slots_[slot] = id;
    }
  }

  std::vector<T> values_;
  std::vector<size_t> bounds_{0};
  std::vector<uint32_t> hashes_;
  std::vector<int32_t> slots_ = std::vector<int32_t>(16, -1);
};

template <class T>
void sort_unique(std::vector<T>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace ridge::text::grammar
