#include "engine/split/sharing.h"

#include <gmock/gmock.h>

namespace ridge::engine {
namespace {

using testing::ElementsAre;

Seat cpu_seat(const std::string& host, int cores = 16, const std::string& affinity = "all") {
  return {.host = host, .memory = host, .affinity = affinity, .cores = cores};
}

Seat card_seat(const std::string& card) {
  return {.host = "a", .card = card, .memory = card, .affinity = "all", .cores = 16};
}

TEST(SharedCores, AreDividedAmongTheRanksThatComputeOnThem) {
  EXPECT_THAT(share_cores(std::vector{cpu_seat("a"), cpu_seat("a"), cpu_seat("b")}), ElementsAre(8, 8, 16));
  EXPECT_THAT(share_cores(std::vector{card_seat("x"), card_seat("y"), cpu_seat("a")}), ElementsAre(0, 0, 14));
  EXPECT_THAT(share_cores(std::vector(3, cpu_seat("a", 2))), ElementsAre(1, 1, 1));
}

TEST(SharedCores, StayWholeForRanksThatALauncherHasBoundApart) {
  EXPECT_THAT(share_cores(std::vector{cpu_seat("a", 8, "low"), cpu_seat("a", 8, "high")}), ElementsAre(8, 8));
}

std::vector<uint64_t> parts_of(const std::vector<Seat>& seats, bool integrated, const std::vector<uint64_t>& free) {
  std::vector<DeviceFacts> devices(seats.size());
  devices[0].shares_host_memory = integrated;
  return share_memory(seats, devices, free);
}

TEST(SharedMemory, IsDividedAmongTheRanksThatDrawOnIt) {
  EXPECT_THAT(parts_of({cpu_seat("a"), cpu_seat("a"), cpu_seat("b")}, false, {60, 60, 60}), ElementsAre(30, 30, 60));
  EXPECT_THAT(parts_of({card_seat("x"), card_seat("x"), cpu_seat("a")}, false, {24, 24, 60}), ElementsAre(12, 12, 60));
  EXPECT_THAT(parts_of({{.host = "a"}, {.host = "a"}}, false, {16, 80}), ElementsAre(16, 80));
}

TEST(SharedMemory, CountsOnceForTheCpuAndACardThatHasNoneOfItsOwn) {
  EXPECT_THAT(parts_of({card_seat("x"), cpu_seat("a")}, true, {120, 120}), ElementsAre(60, 60));
  Seat limited = card_seat("x");
  limited.memory.clear();  // as under --gpu-memory
  EXPECT_THAT(parts_of({limited, cpu_seat("a")}, true, {40, 120}), ElementsAre(40, 60));
}

}  // namespace
}  // namespace ridge::engine
