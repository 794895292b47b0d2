#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "format/tensor.h"

// What the parsers share in order to refuse a file clearly.

namespace ridge::format {

// A file's own text, made safe and short enough for a terminal.
std::string printable(std::string_view text, size_t limit = 100);

// Throws an InputError that says what the bytes are, if they are something often mistaken for a model: nothing at
// all, a Git LFS pointer, a web page, an archive.
void reject_impostor(std::string_view bytes);

// Throws an InputError for a file of `size` bytes whose header describes `needed`.
[[noreturn]] void throw_truncated(uint64_t size, uint64_t needed);

// Throws an InputError unless the dimensions are positive, fit the type's blocks and give a size far from overflow.
void check_shape(const Tensor& tensor);

// A tensor's place in its file.
struct Extent {
  std::string_view name;
  const std::byte* data = nullptr;
  int64_t bytes = 0;
};

// Throws an InputError if two tensors of one file share bytes.
void check_no_overlap(std::vector<Extent> tensors);

// Returns read(), and puts a file's name before the message of any InputError.
template <class Read>
auto naming_file(const std::string& name, const Read& read) {
  try {
    return read();
  } catch (const InputError& error) {
    throw InputError("{}: {}", name, error.what());
  }
}

}  // namespace ridge::format
