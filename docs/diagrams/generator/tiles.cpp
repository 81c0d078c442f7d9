// Who works on which part of a matrix: a warp of stage 0, a block and a thread of stage 1, and Hopper's warpgroups.
#include "stage1_tiled/library/tiles.cuh"

#include "diagrams.h"
#include "ptx/barrier.cuh"
#include "stage3_tensorized/library/tlp/tiles.cuh"
#include "svg.h"
#include "tile/arguments.cuh"

namespace flashladder::diagrams {

std::string three_kernels() {
  Svg svg({860, 270}, "Stage 0's three kernels, and what one warp reads and writes in each");
  constexpr int kTop = 66, kSeq = 132, kDim = 30, kRow = kTop + 44, kMiddle = kTop + kSeq / 2;
  const auto matrix = [&](int x, Size size, std::string_view name, Colour whole, Colour row) {
    svg.box({x, kMiddle - size.height / 2}, size, {whole});
    if (row != whole) svg.box({x, kRow}, {size.width, 8}, {row});
    svg.text({x + size.width / 2, kMiddle + size.height / 2 + 14}, name);
  };

  svg.text({194, 24}, "scores_kernel", kHeading);
  svg.text({194, 44}, "S = scale · Q Kᵀ + mask");
  matrix(24, {kDim, kSeq}, "Q", kWhite, kBlue);
  svg.text({64, kMiddle}, "·", kHeading);
  matrix(74, {kSeq, kDim}, "Kᵀ", kBlue, kBlue);
  svg.text({219, kMiddle}, "=");
  matrix(232, {kSeq, kSeq}, "S, N × N", kWhite, kOrange);
  svg.arrow({370, kMiddle}, {400, kMiddle});

  svg.text({472, 24}, "softmax_kernel", kHeading);
  svg.text({472, 44}, "P = softmax(S)");
  matrix(406, {kSeq, kSeq}, "S, then P", kWhite, kBlue);
  svg.box({406, kRow + 4}, {kSeq, 4}, {kOrange});
  svg.text({472, kMiddle + 16}, "read three times,\nwritten once", kSmall);
  svg.arrow({544, kMiddle}, {574, kMiddle});

  svg.text({708, 24}, "output_kernel", kHeading);
  svg.text({708, 44}, "O = P V");
  matrix(580, {kSeq, kSeq}, "P", kWhite, kBlue);
  svg.text({727, kMiddle}, "·", kHeading);
  matrix(742, {kDim, kSeq}, "V", kBlue, kBlue);
  svg.text({789, kMiddle}, "=");
  matrix(806, {kDim, kSeq}, "O", kWhite, kOrange);

  svg.legend({24, 238}, {{kBlue, "one warp reads"}, {kOrange, "one warp writes"}}, {160, 0});
  svg.text({836, 246}, "Every matrix is in global memory.", kRight);
  return svg.finish();
}

using Stage1Tiles = stage1::ThreadTiles<128, 64>;

std::string tiling() {
  constexpr int kTiles = 6, kShown = 3, kRows = stage1::kRows, kKeys = Stage1Tiles::kKeys;
  const View<const void> input{.shape = {1, 1, kTiles * kRows, Stage1Tiles::kHeadDim}, .strides = Strides{}};
  const Arguments<Half> args(
      {.q = input, .k = input, .v = input, .o = {.shape = input.shape, .strides = Strides{}}, .mask = Mask::causal});

  Svg svg({860, 420}, "Stage 1 cuts S into tiles, and a block walks along one row of them");
  constexpr Size kTile{52, 46};
  constexpr Point kS{130, 116};
  svg.text({kS.x + 3 * kTile.width, 22}, sentence("tiles of ", kKeys, " keys"));
  svg.grid({kS.x, 38}, 2, kTiles, {kTile.width, 30},
           [&](int row, int col) { return Cell{col == 1 ? kGreen : kWhite, sentence(row == 0 ? "K " : "V ", col)}; });
  svg.grid({kS.x - 106, kS.y}, kTiles, 1, {88, kTile.height}, [&](int row, int /*col*/) {
    return Cell{row == kShown ? kGreen : kWhite, sentence("Q rows\n", row * kRows, "–", (row + 1) * kRows - 1)};
  });
  svg.grid(kS, kTiles, kTiles, kTile, [&](int row, int col) {
    const TileRange tiles = args.mask.keys_of(row * kRows, kRows).tiles(kKeys);
    if (!tiles.contains(col)) return Cell{kWhite, "skip"};
    if (row == kShown && col == 1) return Cell{kBlue, "now"};
    return tiles.needs_mask(col) ? Cell{kPaleOrange, "mask"} : Cell{kPaleBlue};
  });
  svg.grid({kS.x + kTiles * kTile.width + 18, kS.y}, kTiles, 1, {60, kTile.height},
           [&](int row, int /*col*/) { return Cell{row == kShown ? kBlue : kWhite, "O"}; });

  const int top = kS.y + kShown * kTile.height;
  svg.frame({kS.x, top}, {kTiles * kTile.width, kTile.height});
  svg.arrow({kS.x + 8, top + 38}, {kS.x + (kShown + 1) * kTile.width - 8, top + 38});
  svg.text({kS.x + 3 * kTile.width, 406}, "S, under a causal mask. It never exists whole.", kSmall);

  svg.text({550, 128}, "One block, at its second tile", kLeftHeading);
  svg.legend({550, 148}, {{kGreen, "in shared memory"}, {kBlue, "in registers, with m and l for each row"}});
  svg.text({550, 240}, "What visit_keys() says of a tile", kLeftHeading);
  svg.legend({550, 260}, {{kPaleBlue, "every row sees every key"},
                          {kPaleOrange, "mask: some rows see only some keys"},
                          {kWhite, "skip: no row sees any, so it is not loaded"}});
  return svg.finish();
}

std::string thread_tiles() {
  using namespace stage1;
  constexpr int kLine = 2, kShown = kLine * kSide + 5, kDot = 4;
  constexpr Point kS{30, 62}, kO{318, 62};
  constexpr Size kSSize{Stage1Tiles::kKeys * kDot, kRows * kDot}, kOSize{Stage1Tiles::kHeadDim * kDot, kRows * kDot};

  Svg svg({860, 366}, "What one thread of stage 1 holds of S and of O");
  svg.box(kS, kSSize, {});
  svg.box(kO, kOSize, {});
  const auto for_each_run = [&](const std::function<void(Point corner, int r, int col, int cols)>& visit) {
    for (int r = 0; r < kThreadRows; ++r) {
      const auto at = [&](Point matrix, int col) { return Point{matrix.x + col * kDot, matrix.y + row_of(r) * kDot}; };
      for (int c = 0; c < Stage1Tiles::kThreadKeys; ++c) visit(at(kS, key_of(c)), r, key_of(c), 1);
      for (int run = 0; run < Stage1Tiles::kThreadRuns; ++run) visit(at(kO, col_of(run)), r, col_of(run), kRun);
    }
  };
  run_block(kThreads, [&] {
    if (thread_index() / kSide == kLine) {
      for_each_run(
          [&](Point corner, int /*r*/, int /*col*/, int cols) { svg.patch(corner, {cols * kDot, kDot}, kBlue); });
    }
    sync_block();  // the one thread is drawn last, on top and enlarged
    if (thread_index() != kShown) return;
    for_each_run([&](Point corner, int r, int col, int cols) {
      svg.box({corner.x - 3, corner.y - 3}, {cols * kDot + 6, kDot + 6}, {kOrange});
      const std::string place = cols == 1 ? sentence(col) : sentence(col, "–", col + cols - 1);
      if (r == 0) svg.text({corner.x + cols * kDot / 2, kS.y - 10}, place, kSmall);
    });
    for (int r = 0; r < kThreadRows; ++r)
      svg.text({kO.x - 16, kO.y + row_of(r) * kDot + 2}, sentence(row_of(r)), kSmall);
  });
  svg.text({kS.x + kSSize.width / 2, 26}, sentence("S: ", kRows, " rows × ", Stage1Tiles::kKeys, " keys"), kHeading);
  svg.text({kO.x + kOSize.width / 2, 26}, sentence("O: ", kRows, " rows × ", Stage1Tiles::kHeadDim, " columns"),
           kHeading);
  svg.legend({30, 334},
             {{kOrange, sentence("thread ", kShown)},
              {kBlue, sentence("the rest of its line, threads ", kLine * kSide, " to ", (kLine + 1) * kSide - 1)}},
             {130, 0});
  return svg.finish();
}

std::string rings() {
  using Tiles = stage3::tlp::TileSizes<Half>::Medium;
  Svg svg({860, 330}, "The producer fills rings of tiles in shared memory, and the consumers read them");
  svg.box({20, 100}, {170, 130},
          {kPaleGreen, sentence("producer\n\none thread asks TMA\nfor each tile\n", Tiles::kProducerRegisters,
                                " registers a thread")});

  svg.text({420, 28}, sentence("shared memory, ", Tiles::kTileBytes / 1024, " KiB"), kHeading);
  svg.box({310, 46}, {220, 238}, {});
  const auto ring = [&]<class Ring>(int y, std::string_view name, int rows, std::string_view rest) {
    svg.grid({326, y}, 1, Ring::kSlots, {188 / Ring::kSlots, 62}, [&](int /*row*/, int slot) {
      return Cell{kGreen, sentence(name, " slot ", slot, '\n', rows, " × ", Tiles::kHeadDim, rest)};
    });
  };
  ring.operator()<Tiles::QRing>(58, "Q", Tiles::kRows, "");
  ring.operator()<Tiles::KRing>(134, "K", Tiles::kKeys, "");
  ring.operator()<Tiles::VRing>(210, "V", Tiles::kKeys, "\nand the ones");

  constexpr int kHeight = 238 / Tiles::kConsumers, kRows = stage3::kWarpgroupRows;
  for (int consumer = 0; consumer < Tiles::kConsumers; ++consumer) {
    svg.box(
        {650, 46 + consumer * kHeight}, {190, kHeight},
        {kPaleBlue, sentence("consumer ", consumer, "\n\n4 warps, ", kRows, " query rows\nS, P and O in registers\n",
                             Tiles::kConsumerRegisters, " registers a thread")});
  }

  const auto signal = [&](int from, int to, int y, std::string_view call, std::string_view barrier) {
    svg.arrow({from, y}, {to, y});
    svg.text({(from + to) / 2, y - 12}, call, kSmall);
    svg.text({(from + to) / 2, y + 12}, barrier, kSmall);
  };
  signal(194, 306, 130, "load_tile(n)", "fills a slot");
  signal(534, 646, 130, "wait(n)", "until it is full");
  signal(646, 534, 200, "release(n)", "from every warp");
  signal(306, 194, 200, "wait_for_room(n)", "until it is empty");
  svg.text({430, 308}, "Tile n lies in slot n % kSlots. Each slot has two barriers, full and empty.");
  return svg.finish();
}

}  // namespace flashladder::diagrams
