#include "models/model.h"

#include "base/error.h"
#include "models/architectures/architectures.h"

namespace ridge::models {
namespace {

const Architecture& find_architecture(std::string_view name) {
  std::string known;
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.name == name) return architecture;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", architecture.name);
  }
  throw InputError("the architecture '{}' is not supported; these are: {}", name, known);
}

}  // namespace

Model build_model(const format::ModelFile& file) {
  const Architecture& architecture = find_architecture(file.architecture());
  Model model{.file = file};
  Net net(model, architecture.conventions);
  architecture.build(net);
  net.weights.refuse_unused();
  model.graph = std::move(net.b).finish();
  return model;
}

}  // namespace ridge::models
