#include "quant/type.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "format/model_file.h"
#include "quant/codebooks.h"
#include "support/files.h"

namespace ridge::quant {
namespace {

constexpr int kRow = 256;

std::vector<std::byte> encoded(const TypeInfo& type, const std::vector<float>& values) {
  std::vector<std::byte> bytes(bytes_for(type.type, std::ssize(values)), std::byte{0xa5});
  type.encode(values.data(), bytes.data(), std::ssize(values));
  return bytes;
}

std::vector<float> round_trip(const TypeInfo& type, const std::vector<float>& values) {
  std::vector<std::byte> bytes = encoded(type, values);
  bytes.insert(bytes.begin(), std::byte{0});  // so that the blocks are misaligned
  std::vector<float> result(values.size());
  type.decode(bytes.data() + 1, result.data(), std::ssize(values));
  return result;
}

double squared_error(const std::vector<float>& a, const std::vector<float>& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += std::pow(a[i] - b[i], 2);
  return sum;
}

class EachType : public testing::TestWithParam<const char*> {
 protected:
  const format::Tensor& recorded(const char* suffix) const { return file_.tensor(std::string(GetParam()) + suffix); }

  bool has_uneven_levels() const { return type_.name.starts_with("IQ") || type_.type == Type::kMXFP4; }
  // A codebook need not have an entry near each vector, such as a constant one.
  bool has_codebook() const { return type_.name.starts_with("IQ") && !type_.name.starts_with("IQ4"); }

  const TypeInfo& type_ = info(*find_type(GetParam()));
  format::ModelFile file_ = format::ModelFile::open(test::source_path("tests/fixtures/formats/blocks.gguf"));
};

INSTANTIATE_TEST_SUITE_P(Quant, EachType,
                         testing::Values("F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K",
                                         "Q2_K", "Q3_K", "IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS",
                                         "IQ3_S", "IQ4_NL", "IQ4_XS", "MXFP4"),
                         [](const auto& test) { return test.param; });

TEST_P(EachType, DecodesRandomBytesAsTheGgufPackageDoes) {
  ASSERT_EQ(recorded(".noise").type, type_.type);
  const std::vector<float> actual = recorded(".noise").to_floats();
  const std::vector<float> expected = recorded(".decoded").to_floats();
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::isnan(actual[i]) && std::isnan(expected[i])) continue;
    ASSERT_EQ(std::bit_cast<uint32_t>(actual[i]), std::bit_cast<uint32_t>(expected[i])) << "value " << i;
  }
}

TEST_P(EachType, EncodesAsLlamaCppDoesOrWithLessError) {
  const std::vector<float> values = file_.tensor("values").to_floats();
  const format::Tensor& peer = recorded(".encoded");
  if (type_.block_values == kRow || has_uneven_levels()) {
    EXPECT_LT(squared_error(round_trip(type_, values), values), squared_error(peer.to_floats(), values));
  } else {
    EXPECT_EQ(encoded(type_, values), std::vector(peer.data, peer.data + peer.bytes()));
  }
}

TEST_P(EachType, UsesImportancesAtLeastAsWellAsLlamaCpp) {
  ASSERT_EQ(type_.encode_weighted == nullptr, is_float(type_.type) || type_.type == Type::kQ8_0);
  if (type_.encode_weighted == nullptr) return;
  const std::vector<float> values = file_.tensor("values").to_floats();
  const std::vector<float> importance = file_.tensor("importance").to_floats();
  std::vector<std::byte> bytes(bytes_for(type_.type, kRow));
  std::vector<float> result(values.size());
  for (size_t first = 0; first < values.size(); first += kRow) {
    type_.encode_weighted(&values[first], importance.data(), bytes.data(), kRow);
    type_.decode(bytes.data(), &result[first], kRow);
  }
  const auto weighted_error = [&](const std::vector<float>& decoded) {
    double sum = 0;
    for (size_t i = 0; i < values.size(); ++i) sum += importance[i % kRow] * std::pow(decoded[i] - values[i], 2);
    return sum;
  };
  EXPECT_LT(weighted_error(result), weighted_error(round_trip(type_, values)));
  EXPECT_LT(weighted_error(result), 1.02 * weighted_error(recorded(".weighted").to_floats()));
}

TEST_P(EachType, TakesImportancesOfZeroAsEven) {
  if (type_.encode_weighted == nullptr) return;
  const std::vector<float> values = file_.tensor("values").to_floats(), zeros(values.size());
  std::vector<std::byte> bytes(bytes_for(type_.type, std::ssize(values)));
  std::vector<float> result(values.size());
  type_.encode_weighted(values.data(), zeros.data(), bytes.data(), std::ssize(values));
  type_.decode(bytes.data(), result.data(), std::ssize(values));
  EXPECT_LE(squared_error(result, values), squared_error(round_trip(type_, values), values));
}

TEST_P(EachType, KeepsZerosAndConstants) {
  const float share = has_codebook() || type_.type == Type::kMXFP4 ? 0.1F : 0.01F;
  for (const float constant : {0.0F, 0.75F, -0.75F, 60000.0F, -60000.0F}) {
    for (const float value : round_trip(type_, std::vector<float>(kRow, constant))) {
      ASSERT_NEAR(value, constant, std::abs(constant) * share);
    }
  }
}

TEST_P(EachType, StaysWithinAStepOfEveryValue) {
  // Uneven levels lie up to twice as far apart as even ones.
  const int bits = std::min(8, 8 * type_.block_bytes / type_.block_values) - (has_uneven_levels() ? 1 : 0);
  EXPECT_TRUE(rc::check([&](uint32_t seed, bool one_sided, bool outlier) {
    std::mt19937 random(seed);
    std::normal_distribution<float> normal(0, std::ldexp(1.0F, *rc::gen::inRange(-40, 8)));
    std::vector<float> values(kRow);
    for (float& value : values) value = one_sided ? std::abs(normal(random)) : normal(random);
    if (outlier) values[random() % kRow] *= 50;
    float largest = 0;
    for (const float value : values) largest = std::max(largest, std::abs(value));
    // A step divides the range among the codes; scales cannot be finer than binary16's smallest value.
    const float step = std::ldexp(2 * largest, -bits) + std::ldexp(1.0F, bits - 24);
    const std::vector<float> result = round_trip(type_, values);
    for (int i = 0; i < kRow; ++i) RC_ASSERT(std::abs(result[i] - values[i]) <= 1.25F * step);
  }));
}

TEST_P(EachType, ConfinesValuesThatAreNotFiniteToTheirBlock) {
  for (const float bad : {NAN, INFINITY, -INFINITY, 3e38F}) {
    std::vector<float> values(2 * kRow, 1);
    values[3] = bad;
    const std::vector<float> result = round_trip(type_, values);
    for (size_t i = kRow; i < result.size(); ++i) ASSERT_NEAR(result[i], 1, 0.05);
  }
}

TEST(Quant, HasTheCodebooksOfTheGgufPackage) {
  const auto file = format::ModelFile::open(test::source_path("tests/fixtures/formats/blocks.gguf"));
  for (const auto& [name, book] : {std::pair{"IQ1_S", kIQ1Book},
                                   {"IQ2_XXS", kIQ2_XXSBook},
                                   {"IQ2_XS", kIQ2_XSBook},
                                   {"IQ2_S", kIQ2_SBook},
                                   {"IQ3_XXS", kIQ3_XXSBook},
                                   {"IQ3_S", kIQ3_SBook}}) {
    int64_t sum = 0;
    for (int i = 0; i < book.entries * book.width; ++i)
      sum += int64_t{i + 1} * (i + 1) * book.value(i / book.width, i % book.width);
    EXPECT_EQ(sum, file.metadata().integer(std::string(name) + ".checksum")) << name;
  }
}

TEST(Quant, EncodesValuesThatWereMXFP4Exactly) {
  const TypeInfo& type = info(Type::kMXFP4);
  EXPECT_TRUE(rc::check([&](uint32_t seed) {
    std::mt19937 random(seed);
    const int exponent = *rc::gen::inRange(-30, 10), levels = *rc::gen::inRange(2, 17);
    std::vector<float> values(type.block_values);
    for (float& value : values) value = std::ldexp(static_cast<float>(kMXFP4Levels[random() % levels]), exponent);
    RC_ASSERT(round_trip(type, values) == values);
  }));
}

TEST(Quant, FindsTypesInAnyLetterCase) {
  for (const TypeInfo& type : all_types()) EXPECT_EQ(find_type(type.name), type.type);
  EXPECT_EQ(find_type("q4_k"), Type::kQ4_K);
  EXPECT_EQ(find_type("Q4_K_M"), std::nullopt);
  EXPECT_EQ(find_type(""), std::nullopt);
}

}  // namespace
}  // namespace ridge::quant
