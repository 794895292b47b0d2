// send_to_host, receive_from_host: one block moves a node's values over the bus, and keeps step with the host by flags.
// unpanel: one thread gathers four bytes of a file's rows from the CPU's panels. The bus bounds all three.

#include "host_parameters.h"
#include "primitives.cuh"

namespace ridge::backends::cuda {
namespace {

// A tool that makes launches wait for their kernels leaves the host unable to answer. That is better an error.
constexpr int64_t kMostWaitCycles = int64_t{1} << 36;

RIDGE_INLINE void copy_values(const ExchangeParams& p) {
#pragma unroll
  for (const ValueCopy& copy : p.copies) {
    for (uint32_t i = threadIdx.x; i < copy.rows * copy.width; i += kExchangeThreads) {
      const uint32_t index = i / copy.width * copy.stride + i % copy.width;
      reinterpret_cast<float4*>(copy.to)[index] = __ldcv(reinterpret_cast<const float4*>(copy.from) + index);
    }
  }
}

RIDGE_INLINE uint32_t file_byte(const UnpanelParams& p, uint32_t index) {
  const uint32_t row = p.first_row + index / p.row_bytes, offset = index % p.row_bytes;
  const uint32_t slice_panels = (p.slice_rows + p.panel_rows - 1) / p.panel_rows, in_slice = row % p.slice_rows;
  const uint32_t panel = row / p.slice_rows * slice_panels + in_slice / p.panel_rows - p.first_row / p.panel_rows;
  const uint32_t in_block = offset % p.block_bytes;
  return p.panels[(panel * p.row_bytes + offset - in_block) * p.panel_rows + p.places[in_block] +
                  in_slice % p.panel_rows * p.lane_bytes[in_block]];
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kExchangeThreads) send_to_host(const __grid_constant__ ExchangeParams p) {
  start_next_kernel();
  wait_for_inputs();
  copy_values(p);
  __threadfence_system();
  __syncthreads();
  if (threadIdx.x == 0) *static_cast<volatile int32_t*>(&p.handshake->sent) = p.trip + 1;
}

extern "C" __global__ void __launch_bounds__(kExchangeThreads)
    receive_from_host(const __grid_constant__ ExchangeParams p) {
  start_next_kernel();
  wait_for_inputs();
  if (threadIdx.x == 0) {
    const int64_t start = clock64();
    while (*static_cast<volatile int32_t*>(&p.handshake->answered) <= p.trip) {
      if (clock64() - start > kMostWaitCycles) __trap();
    }
    __threadfence_system();
  }
  __syncthreads();
  copy_values(p);
}

extern "C" __global__ void __launch_bounds__(kRowThreads) unpanel(const __grid_constant__ UnpanelParams given) {
  // Lanes read different entries of the tables, which constant memory would serve one at a time.
  __shared__ UnpanelParams p;
  for (int i = threadIdx.x; i < sizeof p / 4; i += kRowThreads) {
    reinterpret_cast<uint32_t*>(&p)[i] = reinterpret_cast<const uint32_t*>(&given)[i];
  }
  __syncthreads();
  for (uint32_t word = blockIdx.x * kRowThreads + threadIdx.x; 4 * word < p.bytes; word += gridDim.x * kRowThreads) {
    uint32_t bytes = 0;
#pragma unroll
    for (uint32_t i = 0; i < 4; ++i) bytes |= file_byte(p, min(4 * word + i, p.bytes - 1)) << 8 * i;
    reinterpret_cast<uint32_t*>(p.rows)[word] = bytes;
  }
}

}  // namespace ridge::backends::cuda
