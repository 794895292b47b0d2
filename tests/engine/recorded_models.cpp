#include "recorded_models.h"

#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>
#include <sstream>

#include "base/npy.h"
#include "format/gguf_writer.h"

namespace ridge::test {
namespace {

// The same values as the scripts in tools/oracles make. An entry is a name and a shape, and may add a centre and a
// spread.
std::string seeded_bytes(const nlohmann::json& entry, uint64_t seed, quant::Type type) {
  const std::string name = entry[0];
  const std::vector<int64_t> shape = entry[1];
  const int64_t count = std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
  const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
  const bool loud = has("q_proj") || has("k_proj") || has("embed") || has("lm_head");
  const float centre = entry.size() > 2 ? entry[2].get<float>() : has("norm") ? 1 : 0;
  const float spread = entry.size() > 2 ? entry[3].get<float>() : has("norm") ? 0.5F : loud ? 0.25F : 0.125F;
  std::string bytes;
  if (entry.back() == "U8") {
    for (int64_t i = 0; i < count; ++i) {
      bytes += static_cast<char>(static_cast<int>(centre) + (seeded_bits(i, seed) >> 56) % static_cast<int>(spread));
    }
    return bytes;
  }
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = centre + spread * seeded_unit(i, seed);
  bytes.resize(quant::bytes_for(type, count));
  quant::info(type).encode(values.data(), reinterpret_cast<std::byte*>(bytes.data()), count);
  return bytes;
}

std::string safetensors_bytes(const nlohmann::json& tensors, quant::Type type) {
  nlohmann::json header;
  std::string data;
  for (uint64_t seed = 0; const nlohmann::json& entry : tensors) {
    const size_t start = data.size();
    data += seeded_bytes(entry, seed++, type);
    header[entry[0]] = {{"dtype", entry.back() == "U8" ? "U8" : quant::info(type).name},
                        {"shape", entry[1]},
                        {"data_offsets", {start, data.size()}}};
  }
  const std::string text = header.dump();
  const uint64_t size = text.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + text + data;
}

// Row i of each head's first half goes to 2i, and row i of its second half to 2i + 1.
void interleave_halves(std::vector<float>& values, int64_t columns, int64_t head_dim) {
  const std::vector<float> halves = values;
  for (int64_t row = 0; row < std::ssize(values) / columns; ++row) {
    const int64_t within = row % head_dim;
    const int64_t source = row - within + within / 2 + within % 2 * (head_dim / 2);
    std::copy_n(&halves[source * columns], columns, &values[row * columns]);
  }
}

std::vector<double> log_softmax(const std::vector<float>& logits) {
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  std::vector<double> result(logits.begin(), logits.end());
  for (double& value : result) value -= largest + std::log(total);
  return result;
}

// Gives both log-probabilities of every token of every row.
void for_each_logprob(const Rows& expected, const Rows& actual, const std::function<void(double, double)>& visit) {
  for (size_t row = 0; row < expected.size(); ++row) {
    const std::vector<double> p = log_softmax(expected[row]);
    const std::vector<double> q = log_softmax(actual.at(row));
    for (size_t id = 0; id < p.size(); ++id) visit(p[id], q.at(id));
  }
}

}  // namespace

nlohmann::json read_record(const std::string& name) {
  return nlohmann::json::parse(read_bytes(source_path("tests/fixtures/models/" + name + ".json")));
}

std::vector<std::string> fast_devices() {
  const char* chosen = std::getenv("RIDGE_TEST_DEVICES");
  std::istringstream list(chosen != nullptr ? chosen : "cpu");
  std::vector<std::string> devices;
  for (std::string device; std::getline(list, device, ',');) devices.push_back(device);
  return devices;
}

RecordedModel::RecordedModel(const std::string& name, quant::Type type) {
  nlohmann::json record = read_record("prompt");
  record.update(read_record(name));
  write_bytes(folder / "tokenizer.json", record["tokenizer"].dump());
  for (const auto& file : record["files"].items()) {
    std::filesystem::create_directories((folder / file.key()).parent_path());
    write_bytes(folder / file.key(), file.value().dump());
  }
  write_bytes(folder / "config.json", record["config"].dump());
  write_bytes(folder / "model.safetensors", safetensors_bytes(record["tensors"], type));
  record["tokens"].get_to(tokens);
  record["rows"].get_to(rows);
  const NpyArray array = read_npy(source_path("tests/fixtures/models/" + name + ".npy"));
  const size_t row_bytes = array.shape[1] * sizeof(float);
  for (size_t row = 0; row < array.shape[0]; ++row) {
    std::memcpy(logprobs.emplace_back(array.shape[1]).data(), &array.data[row * row_bytes], row_bytes);
  }
}

format::ModelFile RecordedModel::as_gguf(const std::function<void(format::ModelFile::Contents&)>& change) const {
  const format::ModelFile source = as_folder();
  format::ModelFile::Contents contents{.metadata = source.metadata(), .tensors = source.tensors()};
  for (const format::Tensor& tensor : source.tensors()) {
    const bool rotated =
        tensor.name.find("attn_q.") != std::string::npos || tensor.name.find("attn_k.") != std::string::npos;
    if (source.architecture() != "llama" || !rotated) continue;
    change_tensor(contents, tensor.name, [&](std::vector<float>& values) {
      interleave_halves(values, tensor.shape.size() == 1 ? 1 : tensor.columns(),
                        source.metadata().integer("llama.attention.key_length"));
    });
  }
  if (change) change(contents);
  return format::ModelFile::from_gguf_bytes(format::to_gguf_bytes(contents.metadata, contents.tensors));
}

void change_tensor(format::ModelFile::Contents& contents, const std::string& name,
                   const std::function<void(std::vector<float>&)>& change) {
  const auto tensor = std::ranges::find(contents.tensors, name, &format::Tensor::name);
  const std::vector<int64_t> shape = tensor->shape;
  std::vector<float> values = tensor->to_floats();
  change(values);
  contents.tensors.erase(tensor);
  contents.add(name, quant::Type::kF32, shape, values);
}

Rows recorded_rows(const RecordedModel& recorded, const format::ModelFile& file, engine::LoadOptions options) {
  constexpr int kDecoded = 3;
  if (options.batch_rows == 0) options.batch_rows = 48;
  options.max_outputs = 8;
  engine::Runtime runtime(models::build_model(file), options);
  const engine::SequenceId sequence = runtime.engine().create();
  const auto length = static_cast<int>(recorded.tokens.size());
  Rows rows;
  for (int start = 0, end = length - kDecoded; end <= length; start = end++) {
    engine::Request request{.prompt = {recorded.tokens.begin() + start, recorded.tokens.begin() + end},
                            .want_logits = true};
    std::ranges::copy_if(recorded.rows, std::back_inserter(request.report),
                         [&](int row) { return row >= start && row < end; });
    runtime.engine().start(sequence, request);
    runtime.engine().run([&](const engine::Event& event) {
      if (event.kind == engine::Event::Kind::kRow) rows.emplace_back(event.logits.begin(), event.logits.end());
    });
  }
  return rows;
}

double mean_kl(const Rows& expected, const Rows& actual) {
  double total = 0;
  for_each_logprob(expected, actual, [&](double p, double q) { total += std::exp(p) * (p - q); });
  return total / expected.size();
}

double largest_logprob_error(const Rows& expected, const Rows& actual) {
  double largest = 0;
  for_each_logprob(expected, actual, [&](double p, double q) {
    largest = std::isnan(q) ? INFINITY : std::max(largest, std::abs(p - q));
  });
  return largest;
}

}  // namespace ridge::test
