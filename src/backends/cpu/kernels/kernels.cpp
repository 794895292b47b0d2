// Compiled once for each instruction set; see isa/vectors.h.
#include "backends/cpu/kernels/activations.h"
#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/delta_net.h"
#include "backends/cpu/kernels/float_matmul.h"
#include "backends/cpu/kernels/int8_matmul.h"
#include "backends/cpu/kernels/probes.h"
#include "backends/cpu/kernels/rows.h"

namespace ridge::backends::cpu::RIDGE_ISA {
namespace {

template <class Type>
constexpr TypeKernel kBlockKernel{multiply_blocks<Type>, offsetof(typename Type::Block, d), Type::kHalves, 2};

TypeKernel for_type(quant::Type type) {
  switch (type) {
    case quant::Type::kF32:
      return {multiply_floats<F32>, 0, 0, 2};
    case quant::Type::kF16:
      return {multiply_floats<F16>, 0, 1, 2};
    case quant::Type::kBF16:
      return {multiply_floats<BF16>, 0, 1, 2};
    case quant::Type::kQ4_0:
      return kBlockKernel<UnpackNibbles<quant::BlockQ4_0, 4, false>>;
    case quant::Type::kQ4_1:
      return kBlockKernel<UnpackNibbles<quant::BlockQ4_1, 4, true>>;
    case quant::Type::kQ5_0:
      return kBlockKernel<UnpackNibbles<quant::BlockQ5_0, 5, false>>;
    case quant::Type::kQ5_1:
      return kBlockKernel<UnpackNibbles<quant::BlockQ5_1, 5, true>>;
    case quant::Type::kQ8_0:
      return kBlockKernel<UnpackQ8_0>;
    case quant::Type::kQ4_K:
      return kBlockKernel<UnpackKNibbles<quant::BlockQ4_K, 4>>;
    case quant::Type::kQ5_K:
      return kBlockKernel<UnpackKNibbles<quant::BlockQ5_K, 5>>;
    case quant::Type::kQ6_K:
      return kBlockKernel<UnpackQ6_K>;
    default:
      return {};
  }
}

}  // namespace

extern constinit const Kernels kKernels{
    .name = kName,
    .panel_rows = kPanelRows,
    .for_type = for_type,
    .quantize = quantize,
    .store_panel = store_panel,
    .rms_norm = rms_norm,
    .layer_norm = layer_norm,
    .to_length = to_length,
    .add = add,
    .scale = scale,
    .add_scaled = add_scaled,
    .activate = activate,
    .gate = gate,
    .to_halves = to_halves,
    .convolve = convolve,
    .delta_rule = delta_rule,
    .softmax_bytes = softmax_bytes,
    .attend = attend,
    .merge = merge,
    .read = read,
    .spin_int8 = spin_int8,
    .spin_float = spin_float,
};

}  // namespace ridge::backends::cpu::RIDGE_ISA
