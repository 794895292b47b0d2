// Compiled once for each instruction set; see isa/vectors.h.
#include "backends/cpu/kernels/activations.h"
#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/delta_net.h"
#include "backends/cpu/kernels/float_matmul.h"
#include "backends/cpu/kernels/int8_matmul.h"
#include "backends/cpu/kernels/probes.h"
#include "backends/cpu/kernels/rows.h"
#include "backends/cpu/kernels/unpack_codebooks.h"

namespace ridge::backends::cpu::RIDGE_ISA {
namespace {

template <class Type>
constexpr TypeKernel kBlockKernel{multiply_blocks<Type>, Type::narrow_fields()};

TypeKernel for_type(quant::Type type) {
  switch (type) {
    case quant::Type::kF32:
      return {multiply_floats<F32>, {0, 0, 2}};
    case quant::Type::kF16:
      return {multiply_floats<F16>, {0, 1, 2}};
    case quant::Type::kBF16:
      return {multiply_floats<BF16>, {0, 1, 2}};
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
    case quant::Type::kQ2_K:
      return kBlockKernel<UnpackQ2_K>;
    case quant::Type::kQ3_K:
      return kBlockKernel<UnpackQ3_K>;
    case quant::Type::kMXFP4:
      return kBlockKernel<UnpackMXFP4>;
    case quant::Type::kIQ4_NL:
      return kBlockKernel<UnpackIQ4_NL>;
    case quant::Type::kIQ4_XS:
      return kBlockKernel<UnpackIQ4_XS>;
    case quant::Type::kIQ1_S:
      return kBlockKernel<UnpackOctets<OctetsIQ1_S>>;
    case quant::Type::kIQ1_M:
      return kBlockKernel<UnpackOctets<OctetsIQ1_M>>;
    case quant::Type::kIQ2_XXS:
      return kBlockKernel<UnpackOctets<OctetsIQ2_XXS>>;
    case quant::Type::kIQ2_XS:
      return kBlockKernel<UnpackOctets<OctetsIQ2_XS>>;
    case quant::Type::kIQ2_S:
      return kBlockKernel<UnpackOctets<OctetsIQ2_S>>;
    case quant::Type::kIQ3_XXS:
      return kBlockKernel<UnpackOctets<OctetsIQ3_XXS>>;
    case quant::Type::kIQ3_S:
      return kBlockKernel<UnpackOctets<OctetsIQ3_S>>;
  }
  return {};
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
    .summarise = summarise,
    .softmax_bytes = softmax_bytes,
    .attend = attend,
    .merge = merge,
    .read = read,
    .spin_int8 = spin_int8,
    .spin_float = spin_float,
};

}  // namespace ridge::backends::cpu::RIDGE_ISA
