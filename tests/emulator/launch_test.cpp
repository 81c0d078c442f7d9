// Grids, settings, and the order of warps.
#include "ptx/launch.cuh"

#include <algorithm>
#include <future>
#include <set>
#include <thread>
#include <vector>

#include "api/backend.h"
#include "ptx/math.cuh"
#include "ptx/red.cuh"
#include "ptx/warp.cuh"
#include "run.h"

namespace flashladder::test {
namespace {

using emulation::Scope;

void mark(int* visits) {
  ++visits[blockIdx.x * blockDim.x + threadIdx.x];
  fast_exp2(0);
}

/// How often each thread of the grid ran.
std::vector<int> visits_of(Grid grid) {
  std::vector<int> visits(grid.blocks * grid.threads);
  launch({.device = emulator_backend().device()}, mark, grid, visits.data());
  return visits;
}

TEST(Launch, RunsEveryThreadOnce) {
  EXPECT_EQ(std::ranges::count(visits_of({37, 50}), 1), 37 * 50);
  EXPECT_EQ(std::ranges::count(visits_of({2, 1024}), 1), 2 * 1024);
}

TEST(Launch, RefusesWhatTheCardWould) {
  const Scope t4({.sm = 75});
  EXPECT_NO_THROW(visits_of({1, 32, 64 * kKiB}));
  expect_error([] { visits_of({1, 32, 64 * kKiB + 1}); }, "the emulator as sm_75 has 65536");
  expect_error([] { visits_of({1, 1025}); }, "1025 threads");
  expect_error([] { visits_of({0, 32}); }, "0 blocks");
}

TEST(Launch, ManyAtOnceDoNotRunOutOfStacks) {
  std::vector<std::future<void>> callers(48);
  for (std::future<void>& caller : callers) {
    caller = std::async(std::launch::async, [] { EXPECT_NO_THROW(run(1024, [] { std::this_thread::yield(); })); });
  }
}

/// Each of 6 blocks waits until the flag is its number, and then raises it.
emulation::Finding take_turns(int blocks_at_once, const std::function<int()>& number) {
  int flag = 0;
  const auto kernel = [&] {
    const int mine = number();
    ld_acquire_until(&flag, mine);
    st_release(&flag, mine + 1);
  };
  return finding_of([&] { run(1, kernel, {.blocks_at_once = blocks_at_once}, 6); });
}

TEST(Launch, ABlockCanWaitOnlyForOneThatHasStarted) {
  const auto backwards = [] { return 5 - static_cast<int>(blockIdx.x); };
  EXPECT_EQ(take_turns(6, backwards).id, "");
  for (const int at_once : {1, 5}) {
    int tickets = 0;
    EXPECT_EQ(take_turns(at_once, backwards).id, "deadlock/flag");
    EXPECT_EQ(take_turns(at_once, [&] { return atomic_increment(&tickets); }).id, "");
  }
}

TEST(Settings, NestAndRefuseUnknownCards) {
  {
    const Scope outer({.sm = 80});
    {
      const Scope inner({.sm = 86});
      EXPECT_EQ(emulator_backend().device().shared_bytes, 99 * kKiB);
    }
    expect_error([] { const Scope scope({.sm = 70}); }, "cannot pose as sm_70; it knows sm_75, sm_80");
    EXPECT_EQ(emulator_backend().device().sm, 80);
  }
  EXPECT_EQ(emulator_backend().device().sm, 90);
}

TEST(Settings, BelongToOneHostThread) {
  std::vector<emulation::Counts> counts(4);
  std::vector<std::future<void>> callers;
  callers.reserve(counts.size());
  for (int i = 0; i < 4; ++i) {
    callers.push_back(std::async(std::launch::async, [i, &counts] {
      const Scope scope({.counts = &counts[i]});
      for (int repeat = 0; repeat < 20; ++repeat) visits_of({i + 1, 64});
    }));
  }
  callers.clear();
  for (int i = 0; i < 4; ++i) EXPECT_EQ(counts[i].exp2s, 20 * (i + 1) * 64);
}

/// The warps of a block in the order of their steps. Each takes two, with no barrier between them.
std::vector<int> order_of_warps(uint64_t seed) {
  std::vector<int> order;
  const auto kernel = [&] {
    for (int step = 0; step < 2; ++step) {
      if (shuffle(thread(), 0) == thread()) order.push_back(thread() / 32);
    }
  };
  run(128, kernel, {.seed = seed});
  return order;
}

TEST(Order, AWarpRunsAsFarAheadAsItCan) {
  EXPECT_EQ(order_of_warps(0), (std::vector{0, 0, 1, 1, 2, 2, 3, 3}));
  EXPECT_EQ(order_of_warps(1), (std::vector{3, 3, 2, 2, 1, 1, 0, 0}));
}

TEST(Order, FollowsFromTheSeed) {
  std::set<std::vector<int>> orders;
  for (uint64_t seed = 2; seed < 30; ++seed) {
    EXPECT_EQ(order_of_warps(seed), order_of_warps(seed));
    orders.insert(order_of_warps(seed));
  }
  EXPECT_GT(orders.size(), 8U);  // of 24
}

}  // namespace
}  // namespace flashladder::test
