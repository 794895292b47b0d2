#include "server/health.h"

#include <gtest/gtest.h>

#include <semaphore>

#include "base/error.h"
#include "server/http/failure.h"

namespace ridge::server {
namespace {

int health_status(Health& health) {
  try {
    health.check();
    return 200;
  } catch (const http::Refusal& refusal) {
    return refusal.failure.status;
  }
}

TEST(Health, FailsOnceTheServerLeaves) {
  Health health([] { return true; }, [] { ADD_FAILURE() << "a working model was reloaded"; });
  EXPECT_EQ(health_status(health), 200);
  health.leave();
  EXPECT_EQ(health_status(health), 503);
}

TEST(Health, ChecksAloneBringAFailedModelBack) {
  std::atomic<int> reloads = 0;
  const auto reload = [&] {
    if (++reloads < 3) throw DeviceError("the card is still away");
  };
  Health health([&] { return reloads >= 3; }, reload, std::chrono::milliseconds(0));
  EXPECT_EQ(health_status(health), 503);
  while (health_status(health) != 200) std::this_thread::yield();
  EXPECT_GE(reloads, 3);
}

TEST(Health, ChecksNeitherWaitForAReloadNorRepeatIt) {
  std::atomic<int> reloads = 0;
  std::counting_semaphore<> may_end(0);
  {
    Health health([] { return false; },
                  [&] {
                    ++reloads;
                    may_end.acquire();
                  },
                  std::chrono::hours(1));
    for (int check = 0; check < 100; ++check) {
      if (check == 50) may_end.release(100);
      EXPECT_EQ(health_status(health), 503);
    }
  }
  EXPECT_EQ(reloads, 1);
}

}  // namespace
}  // namespace ridge::server
