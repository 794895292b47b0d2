#include "converted.h"

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "backends/open.h"
#include "base/error.h"
#include "format/gguf_writer.h"
#include "models/convert/quantize.h"

namespace ridge::test {
namespace {

void set_key(format::Metadata& metadata, const std::string& key, const nlohmann::json& value) {
  if (value.is_string()) metadata.set_string(key, value.get<std::string>());
  if (value.is_boolean()) metadata.set_bool(key, value);
  if (value.is_number_integer()) metadata.set_u32(key, value);
  if (value.is_number_float()) metadata.set_f32(key, value);
  if (value.is_array()) value[0].is_boolean() ? metadata.set_bools(key, value) : metadata.set_i32s(key, value);
}

// The converter joins some projections that Ridge writes apart.
std::vector<float> values_named(const format::ModelFile& file, const std::string& name) {
  if (const format::Tensor* tensor = file.find(name)) return tensor->to_floats();
  const std::map<std::string, std::vector<std::string>> joined = {{"attn_qkv_gate.weight", {"attn_qkv", "attn_gate"}},
                                                                  {"ssm_beta_alpha.weight", {"ssm_beta", "ssm_alpha"}}};
  const size_t start = name.find('.', name.find('.') + 1) + 1;
  if (!joined.contains(name.substr(start))) throw Error("Ridge's GGUF lacks {}", name);
  std::vector<float> values;
  for (const std::string& part : joined.at(name.substr(start))) {
    std::ranges::copy(file.tensor(name.substr(0, start) + part + ".weight").to_floats(), std::back_inserter(values));
  }
  return values;
}

double checksum(const std::vector<float>& values) {
  double sum = 0;
  for (size_t i = 0; i < values.size(); ++i) sum += double{std::min(values[i], 1e3F)} * seeded_unit(i, 0);
  return sum;
}

}  // namespace

format::ModelFile quantized(const RecordedModel& model, const std::string& mix) {
  ThreadPool pool(1);
  models::quantize(model.as_folder(), model.folder / (mix + ".gguf"), models::find_mix(mix), pool);
  return format::ModelFile::open(model.folder / (mix + ".gguf"));
}

format::ModelFile as_converted(const format::ModelFile& own, const std::string& name) {
  const nlohmann::json record = read_record(name);
  format::ModelFile::Contents contents;
  for (const auto& key : record["gguf_keys"].items()) set_key(contents.metadata, key.key(), key.value());
  for (const auto& tensor : record["gguf_tensors"].items()) {
    const std::vector<float> values = values_named(own, tensor.key());
    const std::vector<int64_t> shape = tensor.value()[0];
    if (const format::Tensor* same = own.find(tensor.key())) {
      EXPECT_EQ(same->shape, shape) << tensor.key();
    }
    EXPECT_NEAR(checksum(values), tensor.value()[1].get<double>(), 1e-3) << tensor.key();
    contents.add(tensor.key(), quant::Type::kF32, shape, values);
  }
  return format::ModelFile::from_gguf_bytes(format::to_gguf_bytes(contents.metadata, contents.tensors));
}

std::vector<std::string> devices_with_a_gpu() {
  std::vector<std::string> devices = fast_devices();
  if (std::getenv("RIDGE_TEST_DEVICES") != nullptr) return devices;
  try {
    backends::open_device("virtual:h100-sxm", {});
  } catch (const DeviceError&) {
    return devices;
  }
  devices.emplace_back("virtual:h100-sxm");
  return devices;
}

}  // namespace ridge::test
