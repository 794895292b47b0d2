#include <algorithm>

#include "format/hugging_face/tensor_edits.h"

namespace ridge::format {

void keep_prediction_head(const Translation& t, std::vector<RawTensor>& raw) {
  const auto has = [&](std::string_view part) {
    const auto matches = [part](const auto& tensor) { return tensor.name.starts_with(part); };
    return std::ranges::any_of(t.contents.tensors, matches) || std::ranges::any_of(raw, matches);
  };
  if (!t.family.architecture.starts_with("qwen35") || !has("mtp.fc.") || has("mtp.layers.1.")) return;
  const auto rename = [layer = "layers." + std::to_string(t.layers()) + "."](std::string& name) {
    constexpr std::string_view kOwnLayer = "mtp.layers.0.";
    if (name.starts_with(kOwnLayer)) name.replace(0, kOwnLayer.size(), layer);
    if (name.starts_with("mtp.")) name.insert(0, layer);
  };
  for (Tensor& tensor : t.contents.tensors) rename(tensor.name);
  for (RawTensor& tensor : raw) rename(tensor.name);

  t.set_count("block_count", t.layers() + 1);
  t.set_count("nextn_predict_layers", 1);
  std::vector<bool> recurrent = t.contents.metadata.bools(t.key("attention.recurrent_layers"));
  recurrent.push_back(false);
  t.contents.metadata.set_bools(t.key("attention.recurrent_layers"), recurrent);
}

}  // namespace ridge::format
