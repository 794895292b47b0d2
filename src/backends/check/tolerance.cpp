#include "backends/check/tolerance.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/arithmetic.h"

namespace ridge::backends::check {
namespace {

constexpr int64_t kRun = 32;
constexpr int64_t kOffsetRun = 16;  // the fewest columns that share an offset
constexpr int64_t kWidestInt8Block = 256;
constexpr double kDeviations = 5;
constexpr double kBf16Epsilon = 0x1p-8;
constexpr double kF16Epsilon = 0x1p-11;
constexpr double kUnderflow = 1e-30;  // results this small may be flushed to zero

double largest_magnitude(std::span<const float> values, int64_t first, int64_t count) {
  float largest = 0;
  for (const float value : values.subspan(first, std::min(count, std::ssize(values) - first))) {
    largest = std::max(largest, std::abs(value));
  }
  return largest;
}

// The summed variance of the rounding errors in each run of a row.
std::vector<double> rounding_variances(std::span<const float> row, bool int8) {
  std::vector<double> variances(ceil_div(row.size(), kRun));
  double int8_deviation = 0;
  for (int64_t i = 0; i < std::ssize(row); ++i) {
    if (i % kWidestInt8Block == 0) int8_deviation = largest_magnitude(row, i, kWidestInt8Block) / 127 / std::sqrt(12);
    const double magnitude = std::abs(row[i]);
    const double deviation = int8 ? std::min(magnitude, int8_deviation) : magnitude * kBf16Epsilon / 2;
    variances[i / kRun] += deviation * deviation;
  }
  return variances;
}

// Where the codes lie in a block of a type with offsets: their first byte and the end. Else an empty range.
std::pair<int, int> code_bytes(const quant::TypeInfo& info) {
  using quant::Type;
  if (info.type == Type::kQ4_K || info.type == Type::kQ5_K) return {16, info.block_bytes};
  if (info.type == Type::kQ4_1 || info.type == Type::kQ5_1) return {4, info.block_bytes};
  return info.type == Type::kQ2_K ? std::pair{16, 80} : std::pair{0, 0};
}

// The magnitude of each run's stored offset, which is what the run decodes to when its codes are zero.
std::vector<double> offsets_of(const format::Tensor& matrix, int64_t row) {
  const quant::TypeInfo& info = quant::info(matrix.type);
  const auto [first, end] = code_bytes(info);
  std::vector<double> offsets(ceil_div(matrix.columns(), kOffsetRun));
  if (first == end) return offsets;
  std::vector<std::byte> blocks(matrix.row(row), matrix.row(row) + matrix.row_bytes());
  for (auto block = blocks.begin(); block != blocks.end(); block += info.block_bytes) {
    std::fill(block + first, block + end, std::byte{0});
  }
  std::vector<float> decoded(matrix.columns());
  info.decode(blocks.data(), decoded.data(), matrix.columns());
  for (size_t run = 0; run < offsets.size(); ++run) offsets[run] = std::abs(decoded[run * kOffsetRun]);
  return offsets;
}

std::vector<double> run_sums(std::span<const float> row) {
  std::vector<double> sums(ceil_div(row.size(), kOffsetRun));
  for (size_t i = 0; i < row.size(); ++i) sums[i / kOffsetRun] += row[i];
  return sums;
}

double activate(graph::Activation activation, double x) {
  if (activation == graph::Activation::kSilu) return x / (1 + std::exp(-x));
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

}  // namespace

std::vector<float> projection_tolerance(const format::Tensor& matrix, std::span<const float> x,
                                        std::span<const float> exact) {
  const int64_t columns = matrix.columns();
  const int64_t outputs = matrix.rows();
  std::vector<std::vector<double>> variances;
  std::vector<std::vector<double>> sums;
  for (int64_t first = 0; first < std::ssize(x); first += columns) {
    sums.push_back(run_sums(x.subspan(first, columns)));
    variances.push_back(rounding_variances(x.subspan(first, columns), !quant::is_float(matrix.type)));
  }
  std::vector<float> tolerance(exact.size());
  std::vector<float> decoded(columns);
  std::vector<double> peaks(ceil_div(columns, kRun));
  for (int64_t output = 0; output < outputs; ++output) {
    quant::info(matrix.type).decode(matrix.row(output), decoded.data(), columns);
    for (int64_t run = 0; run < std::ssize(peaks); ++run) peaks[run] = largest_magnitude(decoded, run * kRun, kRun);
    const std::vector<double> offsets = offsets_of(matrix, output);
    for (int64_t row = 0; row < std::ssize(variances); ++row) {
      double variance = 0;
      double from_offsets = 0;
      for (size_t run = 0; run < peaks.size(); ++run) {
        variance += peaks[run] * peaks[run] * variances[row][run];
      }
      for (size_t run = 0; run < offsets.size(); ++run) from_offsets += offsets[run] * sums[row][run];
      // Equal terms have equal errors, which add up in step with the result.
      const double correlated =
          kBf16Epsilon * std::abs(exact[row * outputs + output]) + 2 * kF16Epsilon * std::abs(from_offsets);
      tolerance[row * outputs + output] =
          static_cast<float>(kDeviations * std::sqrt(variance) + correlated + kUnderflow);
    }
  }
  return tolerance;
}

Bounded gated(graph::Activation activation, const Bounded& gate, const Bounded& up) {
  constexpr double kSteepestSlope = 1.13;  // of either activation
  constexpr double kSigmoidError = 0x1p-10;
  Bounded result;
  for (size_t i = 0; i < gate.values.size(); ++i) {
    const double factor = activate(activation, gate.values[i]);
    const double factor_error = kSteepestSlope * gate.tolerance[i] + kSigmoidError * std::abs(gate.values[i]);
    const double error = factor_error * (std::abs(up.values[i]) + up.tolerance[i]) + std::abs(factor) * up.tolerance[i];
    result.values.push_back(static_cast<float>(factor * up.values[i]));
    result.tolerance.push_back(static_cast<float>(error + kUnderflow));
  }
  return result;
}

}  // namespace ridge::backends::check
