// Where a tensor core's operands lie: in the lanes' registers, and in the banks of shared memory.
#include <algorithm>
#include <array>

#include "diagrams.h"
#include "ptx/barrier.cuh"
#include "svg.h"
#include "tile/warp_products.cuh"

namespace flashladder::diagrams {
namespace {

using Tile = SwizzledTile<Half, 16, 64>;

/// Fills a tile with elements whose bits are their own place, so a register shows where it was loaded from.
Tile numbered_tile() {
  const Tile tile{shared_memory()};
  for (int i = lane_index(); i < 16 * 16; i += kWarpSize) store(tile(i / 16, i % 16), Half{static_cast<uint16_t>(i)});
  sync_warp();
  return tile;
}

Place place_of(Packed<Half> pair) { return {static_cast<int>(pair.bits >> 4 & 15), static_cast<int>(pair.bits & 15)}; }

}  // namespace

std::string fragments() {
  constexpr int kShown = 6, kDot = 16, kSide = 16 * kDot;
  constexpr Point kA{16, 64}, kB{302, 64}, kC{588, 64};
  Svg svg({860, 400}, "Which lane holds which elements of A, B and C");

  // A pair of neighbouring elements, as one box with the number of the lane that holds it.
  const auto pair = [&](Point matrix, Place at, Size size, bool shaded) {
    const Colour fill = lane_index() == kShown ? kOrange : shaded ? kPaleBlue : kWhite;
    svg.box({matrix.x + at.col * kDot, matrix.y + at.row * kDot}, size, {fill, sentence(lane_index())}, {.size = 11});
  };
  run_block(kWarpSize, [&] {
    const Tile tile = numbered_tile();
    const auto a = ldmatrix(tile.in_block(0, 0, down_first()));
    const auto b = ldmatrix(tile.in_block(0, 0, across_first()));
    for (int i = 0; i < 4; ++i) {
      const Place in_k = place_of(b[i]);  // a row of K is a column of B
      pair(kA, place_of(a[i]), {2 * kDot, kDot}, i == 1 || i == 2);
      pair(kB, {in_k.col, in_k.row}, {kDot, 2 * kDot}, i == 1 || i == 2);
    }
    using Result = Accumulator<16, 16>;
    for (int r = 0; r < Result::kLaneRows; ++r) {
      for (int c = 0; c < Result::kLaneCols; c += 2)
        pair(kC, {Result::row(r), Result::col(c)}, {2 * kDot, kDot}, r != c / 2);
    }
  });

  const auto caption = [&](Point matrix, int fragments, std::string_view name, std::string_view what,
                           std::string_view registers) {
    const int width = kSide / fragments, middle = matrix.x + kSide / 2;
    for (int i = 0; i < fragments; ++i) svg.frame({matrix.x + i * width, matrix.y}, {width, kSide});
    svg.text({middle, 24}, name, kHeading);
    svg.text({middle, 44}, what);
    svg.text({middle, matrix.y + kSide + 24}, registers, kSmall);
  };
  caption(kA, 1, "A: one fragment", "16 rows × 16 columns of Q",
          "A box is a register of two 16-bit numbers.\nA lane has four.");
  caption(kB, 2, "B: two fragments", "16 rows of Kᵀ × 8 keys each",
          "A box is a register of two 16-bit numbers.\nA lane has two of each fragment.");
  caption(kC, 2, "C: two fragments", "16 rows × 8 keys of S each",
          "A box is two registers, a float each.\nA lane has four of each fragment.");
  svg.text({kB.x - 15, kB.y + kSide / 2}, "×");
  svg.text({kC.x - 15, kC.y + kSide / 2}, "=");
  svg.legend({16, 372},
             {{kOrange, sentence("lane ", kShown, ", which has g = ", kShown / kQuad, " and t = ", kShown % kQuad)}});
  svg.text({844, 380}, "The number in a box is the lane that holds it.", kRight);
  return svg.finish();
}

std::string swizzle() {
  constexpr int kRows = 8, kGroups = 8, kShown = 2;
  constexpr Size kChunk{42, 26};
  Svg svg({860, 350}, "The same chunk of eight rows, in a plain and in a swizzled tile");

  const auto draw = [&](Point corner, std::string_view name, const std::function<uint32_t(int, int)>& offset_of) {
    std::array<std::array<int, kGroups>, kRows> chunk_at{};
    std::array<int, kGroups> queue{};
    for (int row = 0; row < kRows; ++row) {
      for (int chunk = 0; chunk < kGroups; ++chunk) {
        const int group = offset_of(row, chunk * kChunkElements) % Tile::kRowBytes / sizeof(Chunk<Half>);
        chunk_at[row][group] = chunk;
        if (chunk == kShown) ++queue[group];
      }
      svg.text({corner.x - 8, corner.y + row * kChunk.height + 13}, sentence("row ", row), {"end", 12});
    }
    svg.grid(corner, kRows, kGroups, kChunk, [&](int row, int group) {
      return Cell{chunk_at[row][group] == kShown ? kOrange : kWhite, sentence(chunk_at[row][group])};
    });

    const int below = corner.y + kRows * kChunk.height + 16, middle = corner.x + kGroups * kChunk.width / 2;
    for (int group = 0; group < kGroups; ++group) {
      const int x = corner.x + group * kChunk.width + kChunk.width / 2;
      svg.text({x, corner.y - 12}, sentence(4 * group, "–", 4 * group + 3), kSmall);
      svg.text({x, below}, sentence(queue[group]), {.size = 12, .bold = queue[group] > 0});
    }
    svg.text({corner.x - 8, corner.y - 12}, "banks", {"end", 12});
    svg.text({corner.x - 8, below}, "queue", {"end", 12});
    const int passes = std::ranges::max(queue);
    svg.text({middle, 24}, sentence(name, ": ", passes, passes == 1 ? " pass" : " passes"), kHeading);
  };
  draw({66, 64}, "Row-major", Tile::plain_offset);
  draw({496, 64}, "Swizzled", Tile::offset);
  svg.legend({24, 318}, {{kOrange, sentence("what ldmatrix reads at once: chunk ", kShown, " of eight rows")}});
  svg.text({836, 326}, "A box is a chunk of 16 bytes, with its number in the row.", kRight);
  return svg.finish();
}

}  // namespace flashladder::diagrams
