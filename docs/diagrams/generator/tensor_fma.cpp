// One call of tensor_fma on the emulator, as a picture and as the tables of the ILP lesson.
#include <array>
#include <iomanip>
#include <numbers>

#include "diagrams.h"
#include "stage3_tensorized/library/ilp/repurposed_mma.cuh"
#include "svg.h"

namespace flashladder::diagrams {
namespace {

using stage3::ilp::multiplier, stage3::ilp::tensor_fma;

constexpr float kAlpha = 2, kAddend = -1;
constexpr int kShown = 6;  // the lane that the lesson follows

/// One lane's registers.
struct Lane {
  std::array<Point, 4> place;  // of a result's four registers: x is the column and y the row
  FragmentC x;
  Vector<float, 2> b;
  FragmentC d;  // as the instruction leaves it
  FragmentC result;
};

/// The element in row i and column j is 10 i + j, so each number says where it came from.
std::array<Lane, kWarpSize> trace() {
  std::array<Lane, kWarpSize> lanes{};
  run_block(kWarpSize, [&] {
    using Fragment = Accumulator<16, 8>;
    Lane& lane = lanes[lane_index()];
    for (int i = 0; i < 4; ++i) {
      lane.place[i] = {Fragment::col(i % 2), Fragment::row(i / 2)};
      lane.x[i] = static_cast<float>(10 * lane.place[i].y + lane.place[i].x);
    }
    const FragmentC addend{kAddend, kAddend, kAddend, kAddend};
    lane.b = multiplier(kAlpha);
    lane.d = mma_m16n8k8_tf32(lane.x, lane.b, addend);
    lane.result = tensor_fma(lane.x, lane.b, addend);
  });
  return lanes;
}

struct Element {
  float value = 0;
  int lane = 0;
};
using Elements = std::array<std::array<Element, 8>, 16>;

template <int kCount>
std::string listed(const Vector<float, kCount>& registers, int width) {
  std::string text;
  for (const float value : registers.reg) text += sentence(std::setw(width), value);
  return text;
}

}  // namespace

std::string repurposed_mma() {
  Elements x{}, a{}, b{}, d{};
  const auto lanes = trace();
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int g = lane / kQuad, t = lane % kQuad;
    for (int i = 0; i < 4; ++i) {
      const auto [col, row] = lanes[lane].place[i];
      x[row][col] = {lanes[lane].x[i], lane};
      d[row][col] = {lanes[lane].d[i], lane};
      a[g + i % 2 * 8][t + i / 2 * 4] = {lanes[lane].x[i], lane};  // A's and B's layouts are those of ptx/mma.cuh
    }
    for (int i = 0; i < 2; ++i) b[t + 4 * i][g] = {lanes[lane].b[i], lane};
  }
  for (int i = 0; i < 16 * 8; ++i) {
    float sum = kAddend;
    for (int k = 0; k < 8; ++k) sum += a[i / 8][k].value * b[k][i % 8].value;
    if (sum != d[i / 8][i % 8].value) refuse("the A and B that are drawn do not give the D that was computed");
  }

  Svg svg({880, 410}, "A fragment of scores goes through a TF32 MMA as A");
  constexpr Size kCell{26, 18};
  const auto draw = [&](int left, const Elements& matrix, std::string_view name, std::string_view what) {
    svg.text({left + 4 * kCell.width, 24}, name, kHeading);
    svg.text({left + 4 * kCell.width, 44}, what, kSmall);
    svg.grid({left, 62}, 16, 8, kCell, [&](int row, int col) {
      const auto [value, lane] = matrix[row][col];
      return Cell{lane == kShown ? kOrange : lane / kQuad == kShown / kQuad ? kPaleOrange : kWhite, sentence(value)};
    });
  };
  draw(14, x, "x, a fragment of S", "as the first product left it");
  svg.arrow({226, 206}, {246, 206});
  draw(250, a, "A", "the same registers, as the MMA reads them");
  svg.text({468, 206}, "×");

  svg.text({542, 96}, "B", kHeading);
  svg.text({542, 116}, sentence("multiplier(", kAlpha, ')'), kSmall);
  svg.grid({478, 134}, 8, 8, {16, kCell.height}, [&](int row, int col) {
    return b[row][col].value == 0 ? Cell{} : Cell{kBlue, sentence(b[row][col].value)};
  });
  svg.text({632, 206}, sentence("− ", -kAddend, " ="));
  draw(658, d, "D", "each number is back in its own lane");

  svg.legend({14, 374}, {{kOrange, sentence("lane ", kShown)}, {kPaleOrange, "the rest of its quad"}}, {100, 0});
  return svg.finish();
}

std::string lanes_trace() {
  std::string text =
      "```\n"
      "lane   g  t      x, given as A         b      d, from the MMA       tensor_fma\n";
  const auto lanes = trace();
  for (int i = 0; i < kWarpSize; ++i) {
    const Lane& lane = lanes[i];
    text += sentence(std::setw(4), i, "   ", i / kQuad, "  ", i % kQuad, "   ", listed(lane.x, 4), "      ",
                     listed(lane.b, 2), "    ", listed(lane.d, 4), "    ", listed(lane.result, 4),
                     i == kShown ? "   ←\n" : "\n");
  }
  return text + "```\n";
}

std::string rounding_trace() {
  const auto c = static_cast<float>(std::numbers::log2e / std::sqrt(128.0));
  std::string text = "| Score s | m = c·s | c·s − m by `tensor_fma()` | P, which should be 1 |\n|--:|--:|--:|--:|\n";
  for (const float s : {3.73F, 37.3F, 373.3F, 3733.3F}) {
    const float m = c * s;
    run_block(kWarpSize, [&] {
      const float x = tensor_fma({s, s, s, s}, multiplier(c), {-m, -m, -m, -m})[0];
      if (lane_index() != 0) return;
      text += sentence("| ", s, " | ", std::fixed, std::setprecision(4), m, " | ", x, " | ", fast_exp2(x), " |\n");
    });
  }
  return text;
}

}  // namespace flashladder::diagrams
