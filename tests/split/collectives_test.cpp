#include <gmock/gmock.h>

#include <random>

#include "engine/split/protocol.h"
#include "engine/split/ranks.h"
#include "on_ranks.h"

namespace ridge::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<float> terms_of(int rank, int count) {
  std::mt19937 random(rank);
  std::vector<float> terms(count);
  for (float& term : terms) term = std::normal_distribution<float>()(random) * static_cast<float>(1 << random() % 20);
  return terms;
}

TEST(Collectives, SumInTheOrderOfTheRanksAtAnySize) {
  for (const int ranks : {1, 2, 3, 5}) {
    for (const int count : {1, 577, 40'001}) {
      std::vector<float> expected = terms_of(0, count);
      for (int rank = 1; rank < ranks; ++rank) {
        std::ranges::transform(expected, terms_of(rank, count), expected.begin(), std::plus<>());
      }
      on_ranks(ranks, [&](const auto& link) {
        std::vector<float> total(count);
        collectives::over_link(link)->sum(terms_of(link->rank(), count).data(), total.data(), count);
        EXPECT_TRUE(total == expected) << count << " values on rank " << link->rank() << " of " << ranks;
      });
    }
  }
}

TEST(Collectives, ARankThatFailsEndsTheWaitOfTheOthers) {
  const auto work = [](const auto& link) {
    if (link->rank() == 2) throw DeviceError("the card fell out");
    float term = 1, total = 0;
    collectives::over_link(link)->sum(&term, &total, 1);
  };
  EXPECT_THAT([&] { on_ranks(3, work); }, ThrowsMessage<DeviceError>(HasSubstr("rank 2: the card fell out")));
}

TEST(Messages, KeepTheirValuesAndRefuseToBeOverread) {
  const std::vector<backends::Span> spans{{3, 4, {{7, -1}, {}}, 5}, {}};
  engine::Message message(engine::Call::kStep, spans, std::string("text"));
  EXPECT_EQ(message.take<engine::Call>(), engine::Call::kStep);
  const auto read = message.take<std::vector<backends::Span>>();
  ASSERT_EQ(read.size(), 2);
  EXPECT_EQ(read[0].pages, spans[0].pages);
  EXPECT_EQ(read[0].second_segment, 5);
  EXPECT_EQ(message.take<std::string>(), "text");
  EXPECT_THROW(message.take<int>(), DeviceError);
  EXPECT_THROW(engine::Message(uint64_t{1} << 60).take<std::string>(), DeviceError);
}

TEST(DeviceList, RepeatsTheKindOfTheItemBefore) {
  EXPECT_THAT(engine::device_list("cuda:0, 1,CPU"), ElementsAre("cuda:0", "cuda:1", "CPU"));
  EXPECT_THAT(engine::device_list("virtual:t4,h100,cuda:2"), ElementsAre("virtual:t4", "virtual:h100", "cuda:2"));
  EXPECT_THAT(engine::device_list(""), ElementsAre(""));
  for (const char* text : {"cuda:0,", ",", "cpu,,cpu"}) EXPECT_THROW(engine::device_list(text), UsageError) << text;
}

}  // namespace
}  // namespace ridge::test
