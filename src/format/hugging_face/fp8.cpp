#include "format/hugging_face/fp8.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>
#include <set>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/half.h"
#include "base/host_memory.h"
#include "base/mapped_file.h"
#include "base/thread_pool.h"
#include "format/diagnosis.h"
#include "format/tensor_views.h"

namespace ridge::format {
namespace {

constexpr std::string_view kE4M3 = "F8_E4M3";
constexpr std::array kScaleEndings = {"_scale_inv", "_scale"};  // both multiply
constexpr std::array kActivationScales = {"input_scale",   "input_scale_ub", "activation_scale",
                                          ".output_scale", ".q_scale",       ".k_scale",
                                          ".v_scale",      ".kv_scale",      ".prob_scale"};

// The rows and columns that share a scale.
struct BlockSize {
  int64_t rows = 128;
  int64_t columns = 128;
};

void read_block_size(const JsonObject& settings, std::string_view key, BlockSize& block) {
  if (!settings.has(key)) return;
  const std::vector<int64_t> sizes = settings.integers(key);
  if (sizes.size() != 2 || std::ranges::min(sizes) < 1 || std::ranges::max(sizes) > INT32_MAX) {
    settings.refuse(key, "but must be two positive sizes");
  }
  block = {sizes[0], sizes[1]};
}

void require_one_of(const JsonObject& settings, std::string_view key, std::initializer_list<std::string_view> allowed) {
  const std::optional<std::string> value = settings.string(key);
  if (!value || std::ranges::count(allowed, *value) != 0) return;
  settings.refuse(key, "and Ridge reads only E4M3 weights with a scale for each tensor, row or block");
}

std::vector<JsonObject> weight_schemes(const JsonObject& quantization) {
  const JsonObject groups = quantization.object("config_groups");
  std::vector<JsonObject> schemes;
  for (const std::string& name : groups.keys()) {
    if (groups.object(name).has("weights")) schemes.push_back(groups.object(name).object("weights"));
  }
  return schemes;
}

void check_compressed_tensors(const JsonObject& quantization) {
  require_one_of(quantization, "format", {"float-quantized", "naive-quantized"});
  require_one_of(quantization.object("sparsity_config"), "format", {"dense"});
  if (!quantization.object("transform_config").keys().empty()) quantization.refuse("transform_config", kUnsupported);
  for (const JsonObject& weights : weight_schemes(quantization)) {
    require_one_of(weights, "type", {"float"});
    require_one_of(weights, "strategy", {"tensor", "channel", "block"});
    if (weights.integer("num_bits").value_or(8) != 8) weights.refuse("num_bits", kUnsupported);
    if (weights.boolean("symmetric") == false) weights.refuse("symmetric", kUnsupported);
  }
}

BlockSize configured_block(const JsonObject& quantization) {
  BlockSize block;
  read_block_size(quantization, "weight_block_size", block);
  for (const JsonObject& weights : weight_schemes(quantization)) read_block_size(weights, "block_structure", block);
  return block;
}

// It has no infinities, and one NaN of each sign.
float e4m3_value(int bits) {
  const int exponent = bits >> 3 & 15, fraction = bits & 7;
  if (exponent == 15 && fraction == 7) return NAN;
  const float magnitude = std::ldexp(static_cast<float>(exponent == 0 ? 2 * fraction : 8 + fraction), exponent - 10);
  return bits >= 128 ? -magnitude : magnitude;
}

// The scales of a matrix, or of a stack of them, as [matrix][row of blocks][block].
struct Scales {
  std::string name;
  std::vector<int64_t> shape;
  std::vector<float> values;
};

class ScaleIndex {
 public:
  ScaleIndex(const std::vector<Tensor>& floats, const std::vector<RawTensor>& raw) {
    for (const Tensor& tensor : floats) floats_.emplace(tensor.name, tensor);
    for (const RawTensor& tensor : raw) {
      if (tensor.dtype == "F8_E8M0") exponents_.emplace(tensor.name, tensor);
    }
  }

  Scales of(const RawTensor& codes) const {
    for (const char* ending : kScaleEndings) {
      const std::string name = codes.name + ending;
      if (const auto found = floats_.find(name); found != floats_.end()) {
        return {name, found->second.shape, found->second.to_floats()};
      }
      const auto found = exponents_.find(name);
      if (found == exponents_.end()) continue;
      Scales scales = {name, found->second.shape};
      for (const std::byte exponent : std::span(found->second.data, found->second.bytes)) {
        scales.values.push_back(std::ldexp(1.0F, static_cast<int>(exponent) - 127));
      }
      return scales;
    }
    throw InputError("tensor {0} is FP8, but the weights have neither {0}_scale nor {0}_scale_inv",
                     printable(codes.name));
  }

 private:
  std::map<std::string, Tensor> floats_;
  std::map<std::string, RawTensor> exponents_;
};

BlockSize block_of(const Tensor& tensor, const Scales& scales, BlockSize configured) {
  if (tensor.shape.size() == 2 || tensor.shape.size() == 3) {
    const int64_t columns = tensor.columns(), rows = tensor.shape[1], matrices = tensor.rows() / rows;
    const int64_t across = ceil_div(columns, configured.columns), count = std::ssize(scales.values);
    if (count == matrices) return {rows, columns};
    if (scales.shape[0] == across && count == matrices * ceil_div(rows, configured.rows) * across) return configured;
    if (count == matrices * rows && (scales.shape[0] == 1 || scales.shape[0] == rows)) return {1, columns};
  }
  throw InputError("tensor {} has {} values, which are no scale for each tensor, row or block of {}x{} of {}",
                   printable(scales.name), scales.values.size(), configured.rows, configured.columns,
                   printable(tensor.name));
}

// A block has only 256 values, which are rounded once each.
void expand(const RawTensor& codes, const Tensor& tensor, const Scales& scales, BlockSize block, std::byte* out,
            ThreadPool& pool) {
  constexpr int64_t kTaskRows = 128;
  constexpr uint16_t kNotFinite = 0x7c00;
  std::array<float, 256> values = {};
  for (int bits = 0; bits < 256; ++bits) values[bits] = e4m3_value(bits);
  const int64_t columns = tensor.columns(), rows = tensor.shape[1], task_rows = std::min(block.rows, kTaskRows);
  const int64_t across = ceil_div(columns, block.columns), down = ceil_div(rows, block.rows);
  const int64_t pieces = ceil_div(std::min(block.rows, rows), task_rows);  // of a row of blocks
  pool.for_each(tensor.rows() / rows * down * pieces, [&](int64_t task, int /*thread*/) {
    const int64_t strip = task / pieces, top = strip % down * block.rows;
    const int64_t first = top + task % pieces * task_rows, end = std::min({first + task_rows, top + block.rows, rows});
    for (int64_t index = 0; index < across; ++index) {
      std::array<uint16_t, 256> halves = {};
      for (int bits = 0; bits < 256; ++bits)
        halves[bits] = f32_to_f16(values[bits] * scales.values[strip * across + index]);
      for (int64_t row = first; row < end; ++row) {
        const int64_t start = (strip / down * rows + row) * columns;
        for (int64_t at = start + index * block.columns; at < start + std::min((index + 1) * block.columns, columns);
             ++at) {
          const uint16_t half = halves[static_cast<uint8_t>(codes.data[at])];
          if ((half & kNotFinite) == kNotFinite) {
            throw InputError("tensor {} times its scale is not finite in row {}, so the model is damaged",
                             printable(codes.name), start / columns);
          }
          std::memcpy(out + sizeof half * at, &half, sizeof half);
        }
      }
    }
  });
}

void check_room(const std::vector<RawTensor>& raw) {
  uint64_t needed = 0;
  for (const RawTensor& tensor : raw) needed += tensor.dtype == kE4M3 ? 2 * tensor.bytes : 0;
  const uint64_t available = available_host_bytes();
  if (needed <= available) return;
  throw DeviceError("the FP8 weights take {:.1f} GB as F16, and {:.1f} GB of memory are free. Use a GGUF of the model",
                    static_cast<double>(needed) / 1e9, static_cast<double>(available) / 1e9);
}

}  // namespace

bool accept_fp8(const JsonObject& quantization) {
  const std::string method = quantization.string("quant_method").value_or("");
  if (method == "compressed-tensors") check_compressed_tensors(quantization);
  if (method == "fp8") require_one_of(quantization, "fmt", {"e4m3"});
  return method == "fp8" || method == "fbgemm_fp8" || method == "compressed-tensors";
}

void convert_fp8(const Translation& t, std::vector<RawTensor>& raw) {
  if (!accept_fp8(t.quantization)) return;
  const BlockSize configured = configured_block(t.quantization);
  const ScaleIndex index(t.contents.tensors, raw);
  if (!t.hollow) check_room(raw);
  ThreadPool pool(default_thread_count());
  std::set<std::string> spent;
  std::vector<Tensor> converted;
  for (const RawTensor& codes : raw) {
    if (codes.dtype != kE4M3) continue;
    const Scales scales = index.of(codes);
    Tensor tensor{codes.name, quant::Type::kF16, codes.shape};
    const BlockSize block = block_of(tensor, scales, configured);
    std::byte* out = allocate(tensor, t.contents.storage);
    if (!t.hollow) expand(codes, tensor, scales, block, out, pool);
    release_mapped_pages(codes.data, codes.bytes);
    converted.push_back(std::move(tensor));
    spent.insert({codes.name, scales.name});
  }
  const auto is_spent = [&spent](const auto& tensor) {
    return spent.contains(tensor.name) ||
           std::ranges::any_of(kActivationScales, [&](const char* ending) { return tensor.name.ends_with(ending); });
  };
  std::erase_if(raw, is_spent);
  std::erase_if(t.contents.tensors, is_spent);
  t.contents.tensors.insert(t.contents.tensors.end(), converted.begin(), converted.end());
}

}  // namespace ridge::format
