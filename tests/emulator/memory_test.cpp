// Addresses, races and cp.async.
#include <array>

#include "ptx/cp_async.cuh"
#include "ptx/mma.cuh"
#include "ptx/warp.cuh"
#include "run.h"

namespace flashladder::test {
namespace {

using Four = Vector<int, 4>;
constexpr Four kGlobal = {1, 2, 3, 4};

TEST(Address, AFindingNamesLineBlockAndThread) {
  const auto kernel = [] {
    if (blockIdx.x >= 5 && thread() == 37) load(words() + kSharedBytes / 4);
  };
  const int line = __LINE__ - 2;
  const emulation::Finding found = finding_of([&] { run(64, kernel, {}, 40); });
  EXPECT_EQ(found.id, "out of range/shared");
  EXPECT_EQ(found.evidence.address, shared_memory() + kSharedBytes);
  EXPECT_TRUE(
      mentions(found, sentence("tests/emulator/memory_test.cpp:", line, ": block 5, thread 37: out of range: ")));
}

TEST(Address, TheLineIsTheCallersByDefault) {
  EXPECT_EQ(line_number(expect_finding(1, [] { load(words() + -1); }, "out of range/shared").where), __LINE__);
}

TEST(Address, OutOfRange) {
  expect_clean(1, [] { store(words() + (kSharedBytes / 4 - 4), Four{}); });
  expect_finding(1, [] { store(words() + kSharedBytes / 4, Four{}); }, "out of range");
  expect_finding(1, [] { store(Shared<int>{0}, 1); }, "out of range");
  expect_finding(1, [] { cp_async(words() + kSharedBytes, kGlobal.reg); }, "out of range");
  expect_finding(32, [] { ldmatrix(words() + thread() * 1024); }, "out of range");
  expect_finding(1, [] { load(static_cast<const int*>(nullptr)); }, "out of range/global");
}

TEST(Address, Misaligned) {
  expect_finding(1, [] { load_as<Four>(words() + 2); }, "misaligned/shared");
  expect_finding(32, [] { ldmatrix(words() + 1); }, "misaligned/shared");
  expect_finding(1, [] { load_as<Vector<int, 2>>(&kGlobal[1]); }, "misaligned/global");
  expect_finding(1, [] { cp_async(words(), &kGlobal[1]); }, "misaligned/global");
}

TEST(SharedMemory, StartsPoisonedInEveryBlock) {
  std::array<int, 8> seen{};
  const auto kernel = [&] {
    seen[blockIdx.x] = load(words());
    store(words(), 1);
  };
  run(1, kernel, {}, seen.size());
  for (const int word : seen) EXPECT_EQ(word, -1);
}

TEST(Race, ReadAfterWrite) {
  const auto kernel = [](bool right) {
    if (thread() == 0) store(words(), 1);
    if (right) sync_block();
    if (thread() == 40) load(words());
  };
  expect_needed(64, kernel, "race/no-barrier");
  for (const uint64_t seed : {0, 1}) {
    const emulation::Finding found = finding_of([&] { run(64, [&] { kernel(false); }, {.seed = seed}); });
    EXPECT_EQ(found.thread, seed == 0 ? 40 : 0);
    EXPECT_EQ(found.evidence.partner.value().actor, seed == 0 ? 0 : 40);
    EXPECT_EQ(line_number(found.where) - line_number(found.evidence.partner->where), seed == 0 ? 2 : -2);
  }
}

TEST(Race, WriteAfterWrite) {
  const auto kernel = [](bool right) {
    if (thread() == 0) store(words(), Four{});
    if (right) sync_block();
    if (thread() == 40) store(words() + 3, 1);
  };
  expect_needed(64, kernel, "race/no-barrier");
}

TEST(Race, BetweenLanesOfOneWarp) {
  const auto kernel = [](bool right) {
    store(words() + 4 * thread(), 1);
    if (right) sync_block();
    any_lane(true);  // orders no stores
    load(words() + 4 * (31 - thread()));
  };
  expect_needed(32, kernel, "race");
}

TEST(Race, LanesThatHaveMetHaveFinishedTheirLoads) {
  const auto kernel = [](bool right) {
    load(words() + 4 * (31 - thread()));
    if (right) any_lane(true);
    store(words() + 4 * thread(), 1);
  };
  expect_needed(32, kernel, "race");
}

TEST(Race, NotBetweenNeighbouringBytesOrWithOneself) {
  expect_clean(64, [] {
    const Shared<uint8_t> mine = Shared<uint8_t>{shared_memory()} + thread();
    store(mine, uint8_t{1});
    store(mine, load(mine));
  });
}

TEST(Race, ANamedBarrierOrdersOnlyThoseWhoMeetThere) {
  const auto kernel = [](bool right) {
    const int warp = thread() / 32;
    if (thread() == 0) store(words(), 1);
    if (warp == 0) bar_arrive(1, 64);
    if (warp == 1) bar_sync(1, 64);
    if (warp == (right ? 1 : 2)) load(words());
  };
  expect_needed(96, kernel, "race");
}

TEST(Race, ArrivingDoesNotWait) {
  const auto kernel = [](bool right) {
    if (thread() == 0) store(words(), 1);
    if (thread() < 32 || right) {
      bar_sync(1, 64);
    } else {
      bar_arrive(1, 64);
    }
    if (thread() == 32) load(words());
  };
  expect_needed(64, kernel, "race");
}

TEST(CpAsync, LandsAtTheWait) {
  Four global = kGlobal;
  run(1, [&] {
    cp_async(words(), global.reg);
    cp_async(words() + 4, global.reg, false);
    EXPECT_EQ(*emulation::this_block().shared.peek(shared_memory(), 1, {}), std::byte{emulation::kPoison});
    global[3] = 40;
    cp_async_wait_all();
    EXPECT_EQ(load(words() + 3), 40);
    EXPECT_EQ(load(words() + 7), 0);
  });
}

TEST(CpAsync, NeedsItsWaitEvenBeforeABarrier) {
  const auto kernel = [](bool right) {
    cp_async(words() + 4 * thread(), kGlobal.reg);
    if (right) cp_async_wait_all();
    sync_block();
    load(words() + 4 * thread());
  };
  expect_needed(64, kernel, "race/copy-in-flight");
  expect_clean(64, [&] { kernel(false); }, 75);  // where it is a load and a store
}

TEST(CpAsync, NeedsABarrierAfterItsWait) {
  const auto kernel = [](bool right) {
    cp_async(words() + 4 * thread(), kGlobal.reg);
    if (!right) sync_block();
    cp_async_wait_all();
    if (right) sync_block();
    load(words() + 4 * (63 - thread()));
  };
  expect_needed(64, kernel, "race");
}

TEST(CpAsync, MustNotOverwriteWhatIsBeingRead) {
  const auto kernel = [](bool right) {
    if (thread() < 32) ldmatrix(words() + 4 * thread());
    if (right) sync_block();
    if (thread() == 32) cp_async(words(), kGlobal.reg);
  };
  expect_needed(64, kernel, "race");
}

}  // namespace
}  // namespace flashladder::test
