#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/mapped_file.h"
#include "format/diagnosis.h"
#include "format/hugging_face/tensor_edits.h"
#include "format/tensor_views.h"

namespace ridge::format {
namespace {

constexpr int kCodeBytes = 16;  // of a block, whose scale takes one more
constexpr int kBlockValues = 32;
constexpr std::string_view kBlocks = "_blocks";

// safetensors has values 2i and 2i + 1 in byte i, where GGUF has the scale and then values i and i + 16.
void repack_block(const std::byte* codes, std::byte scale, std::byte* out) {
  constexpr std::byte kLow{0x0F};
  *out++ = scale;
  for (int i = 0; i < kCodeBytes / 2; ++i) {
    const std::byte first = codes[i];
    const std::byte second = codes[i + kCodeBytes / 2];
    *out++ = (first & kLow) | second << 4;
    *out++ = first >> 4 | (second & ~kLow);
  }
}

// Takes every `step`th row from `first` on.
void add_rows(const Translation& t, std::string name, const RawTensor& codes, const RawTensor& scales, int64_t first,
              int64_t step) {
  const int64_t blocks = scales.shape[0];
  Tensor tensor{std::move(name), quant::Type::kMXFP4, {blocks * kBlockValues, scales.shape[1] / step, scales.shape[2]}};
  std::byte* out = allocate(tensor, t.contents.storage);
  for (int64_t row = 0; !t.hollow && row < tensor.rows(); ++row) {
    const int64_t start = (first + row * step) * blocks;
    for (int64_t block = start; block < start + blocks; ++block, out += kCodeBytes + 1) {
      repack_block(codes.data + block * kCodeBytes, scales.data[block], out);
    }
  }
  t.contents.tensors.push_back(std::move(tensor));
}

}  // namespace

void convert_mxfp4(const Translation& t, std::vector<RawTensor>& raw) {
  std::map<std::string_view, const RawTensor*> by_name;
  for (const RawTensor& tensor : raw) by_name[tensor.name] = &tensor;
  std::set<std::string> converted;
  for (const RawTensor& codes : raw) {
    if (codes.dtype != "U8" || !codes.name.ends_with(kBlocks)) continue;
    const std::string stem = codes.name.substr(0, codes.name.size() - kBlocks.size());
    const auto found = by_name.find(stem + "_scales");
    const RawTensor* scales = found == by_name.end() ? nullptr : found->second;
    const bool joined = stem.ends_with("gate_up_proj");
    if (scales == nullptr || scales->dtype != "U8" || scales->shape.size() != 3 ||
        codes.shape != std::vector<int64_t>{kCodeBytes, scales->shape[0], scales->shape[1], scales->shape[2]} ||
        (joined && scales->shape[1] % 2 != 0)) {
      throw InputError("tensor {} is no stack of MXFP4 matrices with a scale for each block", printable(codes.name));
    }
    if (joined) {
      add_rows(t, stem + ".even", codes, *scales, 0, 2);
      add_rows(t, stem + ".odd", codes, *scales, 1, 2);
    } else {
      add_rows(t, stem + ".all", codes, *scales, 0, 1);
    }
    release_mapped_pages(codes.data, codes.bytes);
    converted.insert({codes.name, scales->name});
  }
  std::erase_if(raw, [&](const RawTensor& tensor) { return converted.contains(tensor.name); });
}

}  // namespace ridge::format
