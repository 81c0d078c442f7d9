// The search for a main loop, on made-up machine code.
#include "harness/sass.h"

#include <iomanip>
#include <sstream>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

namespace flashladder::test {
namespace {

using harness::find_main_loop;

/// Block i starts at address 0x1000 · i and repeats its instruction.
std::string listing(const std::vector<std::pair<int, std::string>>& blocks) {
  std::ostringstream text;
  text << "\t\tFunction : kernel\n" << std::hex << std::setfill('0');
  for (int block = 0; block < std::ssize(blocks); ++block) {
    for (int i = 0; i < blocks[block].first; ++i) {
      text << "   /*" << std::setw(4) << 0x1000 * block + 16 * i << "*/   " << blocks[block].second
           << " ;   /* 0x00000a00ff017b82 */\n   /* 0x000fe20000000800 */\n";
    }
  }
  return text.str();
}

TEST(Sass, CountsTheUsualPathThroughTheInnermostLoop) {
  const auto loop = find_main_loop(listing({
      {50, "FADD R1, R2, R3"},                   // 0x0000  for each row tile
      {1, "@P0 BRA 0x4000"},                     // 0x1000  for each key tile: is there a next one?
      {3, "IADD3 R1, R2, R3, RZ"},               // 0x2000    its addresses, which count
      {2, "LDGSTS.E.BYPASS.128 [R1], [R2.64]"},  // 0x3000
      {8, "HMMA.16816.F32 R4, R8, R12, R4"},     // 0x4000
      {1, "BRA.U !UP0, 0x7000"},                 // 0x5000  does the tile need a mask?
      {32, "FSEL R1, R1, -INF , P0"},            // 0x6000    which does not count
      {34, "MUFU.EX2 R1, R1"},                   // 0x7000  32 scores and 2 rows
      {27, "@!P1 FFMA R1, R1, R2, R3"},          // 0x8000
      {5, "UIADD3 UR4, UR4, 0x1, URZ"},          // 0x9000
      {1, "@!P2 BRA 0x1000"},                    // 0xa000
      {1, "@P3 BRA 0x0"},                        // 0xb000
      {1, "EXIT"},                               // 0xc000
      {1, "BRA 0x7000"},                         // 0xd000  the end of a wait that was moved out of line
  }));
  ASSERT_TRUE(loop);
  EXPECT_EQ(loop->vector_instructions, 3 + 34 + 27);
  EXPECT_EQ(loop->scores, 32);
  EXPECT_EQ(loop->per_score(), 2);
}

TEST(Sass, FindsALoopWithNoExp2) {
  for (const char* rounding : {"F2IP.U8.F32.NTZ R1, R2, R3, RZ", "F2FP.RELU.F16.F32.PACK_AB R1, R2, R3"}) {
    const auto loop = harness::find_main_loop(listing({
        {4, "QGMMA.64x128x32.F32.E4M3.E4M3 R24, gdesc[UR4], RZ"},
        {32, rounding},
        {1, "@P0 BRA 0x0"},
    }));
    ASSERT_TRUE(loop);
    EXPECT_EQ(loop->scores, 64);
  }
}

TEST(Sass, CountsSpillsInEachMainLoopAndNowhereElse) {
  const auto loops = harness::find_main_loops(listing({
      {4, "STL [R1], R2"},                             // 0x0000  for each row tile
      {4, "HGMMA.64x128x16.F32 R24, gdesc[UR4], RZ"},  // 0x1000  for each tile without a mask
      {32, "MUFU.EX2 R1, R1"},                         // 0x2000
      {1, "@P0 BRA 0x1000"},                           // 0x3000
      {4, "HGMMA.64x128x16.F32 R24, gdesc[UR4], RZ"},  // 0x4000  for each tile with one
      {32, "MUFU.EX2 R1, R1"},                         // 0x5000
      {3, "LDL.LU R2, [R1]"},                          // 0x6000
      {1, "@P0 BRA 0x4000"},                           // 0x7000
      {1, "HMMA.16816.F32 R4, R8, R12, R4"},           // 0x8000  a slow path
      {16, "MUFU.EX2 R1, R1"},                         // 0x9000
      {1, "LDL R2, [R1]"},                             // 0xa000
      {1, "@P0 BRA 0x8000"},                           // 0xb000
      {1, "@P1 BRA 0x0"},                              // 0xc000
  }));
  ASSERT_EQ(loops.size(), 2U);
  EXPECT_EQ(loops[0].spills, 0);
  EXPECT_EQ(loops[1].spills, 3);
}

TEST(Sass, CountsTheSpillsOfAWholeKernel) {
  EXPECT_EQ(harness::count_spills(listing({{2, "STL.64 [R1], R2"}, {4, "LDS R2, [R3]"}, {3, "@P0 LDL R2, [R1]"}})), 5);
}

TEST(Sass, ReadsOneCopyOfAKernelThatIsListedTwice) {
  const std::string kernel = listing({{40, "FADD R1, R2, R3"},
                                      {1, "HMMA.16816.F32 R4, R8, R12, R4"},
                                      {16, "MUFU.EX2 R1, R1"},
                                      {1, "@P0 BRA 0x1000"},
                                      {1, "EXIT"}});
  const auto loops = harness::find_main_loops(kernel + kernel);
  ASSERT_EQ(loops.size(), 1U);
  EXPECT_EQ(loops[0].vector_instructions, 16);
}

TEST(Sass, FindsNoneWithoutTensorCores) {
  EXPECT_FALSE(find_main_loop(listing({{32, "MUFU.EX2 R1, R1"}, {1, "@P0 BRA 0x0"}})));
  EXPECT_FALSE(find_main_loop(""));
}

}  // namespace
}  // namespace flashladder::test
