#include "models/convert/quantize.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "base/error.h"
#include "format/diagnosis.h"
#include "format/gguf_writer.h"
#include "format/hugging_face/folder.h"
#include "format/ollama/model.h"
#include "models/convert/layout.h"
#include "text/tokenizer/gguf_export.h"

namespace ridge::models {
namespace {

namespace fs = std::filesystem;
using format::ModelFile;
using format::Tensor;
using quant::Type;

constexpr uint32_t kQuantizationVersion = 2;  // of the block layouts, which llama.cpp records
constexpr int64_t kTaskValues = 1 << 16;
constexpr int64_t kTasksPerThread = 16;  // between two writes

// Experts that were trained as MXFP4 have no float form to start from.
bool is_native(const Tensor& tensor) { return tensor.type == Type::kMXFP4 && tensor.shape.size() == 3; }

void check_input(const ModelFile& model, const fs::path& output) {
  if (!format::ollama::adapters_of(model.path()).empty()) {
    throw InputError("{} has an adapter, which a quantized copy would lose", model.path().string());
  }
  if (model.tensors().empty()) throw InputError("{} has no weights to quantize", model.path().string());
  for (const Tensor& tensor : model.tensors()) {
    if (quant::is_float(tensor.type) || is_native(tensor)) continue;
    throw InputError(
        "{} is already quantized ({} is {}), and a second pass would add to its error. Start from the F16, "
        "BF16 or F32 model",
        model.path().string(), format::printable(tensor.name), quant::info(tensor.type).name);
  }
  for (const fs::path& input : input_files(model)) {
    std::error_code error;
    if (fs::equivalent(input, output, error)) {
      throw InputError("writing {} would overwrite the input. Choose another name", output.string());
    }
  }
}

format::Metadata output_metadata(const ModelFile& model, const Mix& mix, const Importance* importance) {
  format::Metadata metadata = model.metadata();
  if (model.source() == format::Source::kHuggingFace) {
    text::export_gguf_vocabulary(model, model.tensor("token_embd.weight").rows(), metadata);
  }
  for (const char* key : {"split.no", "split.count", "split.tensors.count"}) metadata.erase(key);
  metadata.set_u32("general.file_type", mix.file_type);
  metadata.set_u32("general.quantization_version", kQuantizationVersion);
  if (importance == nullptr) return metadata;
  if (!importance->datasets.empty()) metadata.set_string("quantize.imatrix.dataset", importance->datasets[0]);
  metadata.set_u32("quantize.imatrix.entries_count", static_cast<uint32_t>(importance->entries.size()));
  metadata.set_u32("quantize.imatrix.chunks_count", importance->chunks);
  return metadata;
}

void check_range(const std::vector<float>& values, const Tensor& tensor, Type type) {
  constexpr float kLargestF16 = 65504;  // block scales are F16 too
  const float limit = type == Type::kF32 || type == Type::kBF16 ? std::numeric_limits<float>::max() : kLargestF16;
  for (const float value : values) {
    if (std::abs(value) <= limit) continue;
    throw InputError("tensor {} holds the value {}, {}", format::printable(tensor.name), value,
                     std::isfinite(value) ? "which is too large to quantize. Use BF16" : "so the model is damaged");
  }
}

// A tensor's rows and columns in the order that a GGUF has them, with their importance.
class SourceRows {
 public:
  SourceRows(const ModelFile& model, const Tensor& tensor, const Importance* importance) : rows_(tensor) {
    if (importance != nullptr) weights_ = importance->weights_for(tensor);
    if (model.source() == format::Source::kGguf) return;
    order_ = gguf_order(model, tensor);
    if (tensor.shape.size() == 1) order_.rows.swap(order_.columns);
  }

  const Tensor& tensor() const { return rows_; }

  void encode(int64_t row, const quant::TypeInfo& type, std::vector<float>& values, std::byte* blocks) const {
    const std::byte* stored = rows_.row(order_.rows.empty() ? row : order_.rows[row]);
    if (is_native(rows_) && type.type == rows_.type) {
      std::copy_n(stored, rows_.row_bytes(), blocks);
      return;
    }
    quant::info(rows_.type).decode(stored, values.data(), rows_.columns());
    if (!order_.columns.empty()) values = reordered(values, order_.columns);
    check_range(values, rows_, type.type);
    if (weights_.empty() || type.encode_weighted == nullptr) return type.encode(values.data(), blocks, rows_.columns());
    const int64_t matrix = rows_.shape.size() > 2 ? row / rows_.shape[1] : 0;
    type.encode_weighted(values.data(), &weights_[matrix * rows_.columns()], blocks, rows_.columns());
  }

 private:
  const Tensor& rows_;
  GgufOrder order_;
  std::vector<float> weights_;
};

// Calls report(values) after each write.
template <class Report>
void write_tensor(const SourceRows& source, Type type, ThreadPool& pool, format::GgufWriter& writer,
                  const Report& report) {
  const Tensor& tensor = source.tensor();
  const int64_t row_bytes = quant::bytes_for(type, tensor.columns());
  const int64_t task_rows = ceil_div(kTaskValues, tensor.columns());
  const int64_t batch_rows = task_rows * kTasksPerThread * pool.size();
  std::vector<std::byte> encoded;
  for (int64_t first = 0; first < tensor.rows(); first += batch_rows) {
    const int64_t count = std::min(batch_rows, tensor.rows() - first);
    encoded.resize(count * row_bytes);
    pool.for_each(ceil_div(count, task_rows), [&](int64_t task, int /*thread*/) {
      std::vector<float> values(tensor.columns());
      for (int64_t row = task * task_rows; row < std::min((task + 1) * task_rows, count); ++row) {
        source.encode(first + row, quant::info(type), values, &encoded[row * row_bytes]);
      }
    });
    writer.write(encoded);
    tensor.release_rows(0, first + count);
    report(count * tensor.columns());
  }
}

}  // namespace

std::vector<fs::path> input_files(const ModelFile& model) {
  std::vector<fs::path> files = model.files();
  if (model.source() == format::Source::kGguf) return files;
  for (const char* name : {"tokenizer.json", "special_tokens_map.json"}) {
    if (const std::optional<fs::path> path = format::find_in_folder(model.path(), name)) files.push_back(*path);
  }
  return files;
}

void quantize(const ModelFile& model, const fs::path& output, const Mix& mix, ThreadPool& pool,
              const Progress& progress, const Importance* importance) {
  check_input(model, output);
  if (mix.needs_importance && importance == nullptr) {
    throw InputError(
        "{} is of little use without an importance matrix. 'ridge imatrix' computes one, and 'ridge quantize "
        "--imatrix' takes it",
        mix.name);
  }
  bool weighted = false;
  std::vector<Tensor> planned;
  uint64_t total = 0;
  for (const Tensor& tensor : model.tensors()) {
    const bool copied = is_native(tensor) && !quant::is_float(mix.base);
    planned.push_back(
        {tensor.name, copied ? tensor.type : choose_type(mix, model, tensor, importance != nullptr), tensor.shape});
    total += tensor.rows() * tensor.columns();
    weighted |= importance != nullptr && !importance->weights_for(tensor).empty();
  }
  if (importance != nullptr && !weighted) throw InputError("the importance matrix names none of this model's tensors");
  format::GgufWriter writer(output, output_metadata(model, mix, importance), planned);
  const std::string task = fmt::format("Quantizing to {}", mix.name);
  uint64_t done = 0;
  for (size_t i = 0; i < planned.size(); ++i) {
    write_tensor(SourceRows(model, model.tensors()[i], importance), planned[i].type, pool, writer, [&](int64_t values) {
      if (progress) progress(task, done += values, total);
    });
  }
  writer.finish();
}

}  // namespace ridge::models
