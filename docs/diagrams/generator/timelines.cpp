// Sketches along one axis. They show what overlaps what; their lengths are not measurements.
#include "diagrams.h"
#include "svg.h"

namespace flashladder::diagrams {
namespace {

constexpr int kOrigin = 130, kTrack = 32;

struct Span {
  int length;
  Cell cell;  // with no label, a gap
};

/// Spans one after another.
void track(Svg& svg, int y, std::string_view name, const std::vector<Span>& spans) {
  svg.text({kOrigin - 10, y + kTrack / 2}, name, kRight);
  int x = kOrigin;
  for (const auto& [length, cell] : spans) {
    if (!cell.label.empty()) svg.box({x, y}, {length, kTrack}, cell, kSmall);
    x += length;
  }
}

void time_axis(Svg& svg, int y) {
  svg.text({kOrigin - 10, y}, "time", kRight);
  svg.arrow({kOrigin, y}, {730, y});
  svg.text({740, y}, "not to scale", {"start", 12});
}

}  // namespace

std::string double_buffer() {
  Svg svg({860, 216}, "Stage 2 fills one of its two buffers while it reads the other");
  constexpr int kProduct = 124, kSoftmax = 102, kRest = kSoftmax + kProduct;
  std::vector<Span> warps, k, v;
  for (int tile = 0; tile < 2; ++tile) {
    warps.insert(warps.end(), {{kProduct, {kBlue, sentence("Q Kᵀ, tile ", tile)}},
                               {kSoftmax, {kOrange, "softmax"}},
                               {kProduct, {kBlue, sentence("P V, tile ", tile)}}});
    k.insert(k.end(), {{kProduct, {kPaleBlue, sentence("K ", tile, " is read")}},
                       {kRest, {kGreen, sentence("K ", tile + 1, " is on its way")}}});
    v.insert(v.end(), {{kProduct, {kGreen, sentence("V ", tile, " is on its way")}},
                       {kSoftmax, {}},
                       {kProduct, {kPaleBlue, sentence("V ", tile, " is read")}}});
  }
  track(svg, 48, "the warps", warps);
  track(svg, 92, "k_tile", k);
  track(svg, 136, "v_tile", v);
  for (const int x : {0, kProduct, kProduct + kRest, 2 * kProduct + kRest, 2 * (kProduct + kRest)}) {
    svg.frame({kOrigin + x, 38}, {1, 138});
  }
  svg.text({kOrigin, 22}, "Each upright line is a wait_for_prefetches().", kLeft);
  time_axis(svg, 194);
  return svg.finish();
}

std::string schedules() {
  Svg svg({860, 400}, "The vector interval, and two ways to fill it");
  const Span qk{110, {kBlue, "Q Kᵀ"}}, pv{110, {kBlue, "P V"}};
  const auto schedule = [&](int y, std::string_view name, const std::vector<Span>& tensor,
                            const std::vector<Span>& vector) {
    svg.text({kOrigin, y}, name, kLeftHeading);
    track(svg, y + 16, "tensor cores", tensor);
    track(svg, y + 16 + kTrack + 4, "vector units", vector);
  };

  const Span idle{130, {kWhite, "vector interval"}}, softmax{130, {kOrange, "softmax"}};
  schedule(24, "Stage 2: one warp uses one kind of unit at a time", {qk, idle, pv, qk, idle, pv},
           {{110}, softmax, {220}, softmax});

  const Span moved{80, {kPaleOrange, "part of it"}}, kept{80, {kOrange, "the rest"}};
  schedule(140, "ILP: the same warp gives part of its softmax to the tensor cores", {qk, moved, pv, qk, moved, pv},
           {{110}, kept, {220}, kept});

  const auto products = [](int group) {
    return Span{220, {group == 0 ? kBlue : kPaleBlue, sentence("warpgroup ", group, ": Q Kᵀ and P V")}};
  };
  const auto softmax_of = [](int group) {
    return Span{130, {group == 0 ? kOrange : kPaleOrange, sentence("softmax of ", group)}};
  };
  schedule(256, "TLP: one warpgroup's softmax runs beside another's products", {products(0), products(1), products(0)},
           {softmax_of(1), {90}, softmax_of(0), {90}, softmax_of(1)});
  time_axis(svg, 372);
  return svg.finish();
}

std::string ping_pong() {
  Svg svg({860, 290}, "Two consumers take turns on the tensor cores");
  constexpr int kProduct = 88, kStart = 44, kExponentiate = 160, kPack = 90;
  constexpr int kTop = 40, kTensor = 116, kBottom = 192;
  const auto product = [](int consumer, std::string_view name, int tile) {
    return Span{kProduct, {consumer == 0 ? kBlue : kPaleBlue, sentence(name, ", tile ", tile)}};
  };
  const Span start{kStart, {kGrey, "start"}};
  const auto exponentiate = [](Colour fill, int tile) {
    return Span{kExponentiate, {fill, sentence("exponentiate tile ", tile)}};
  };
  const auto pack = [](Colour fill) { return Span{kPack, {fill, "rescale, pack"}}; };
  const Span until_s{kProduct - kStart}, until_turn{3 * kProduct - kExponentiate - kPack};

  track(svg, kTop, "consumer 0",
        {start, until_s, exponentiate(kOrange, 1), pack(kOrange), until_turn, start, until_s, exponentiate(kOrange, 2),
         pack(kOrange)});
  track(svg, kTensor, "tensor cores",
        {product(0, "Q Kᵀ", 1), product(0, "P V", 0), product(1, "Q Kᵀ", 1), product(1, "P V", 0),
         product(0, "Q Kᵀ", 2), product(0, "P V", 1), product(1, "Q Kᵀ", 2), product(1, "P V", 1)});
  track(svg, kBottom, "consumer 1",
        {{2 * kProduct},
         start,
         until_s,
         exponentiate(kPaleOrange, 1),
         pack(kPaleOrange),
         until_turn,
         start,
         until_s,
         {kProduct, {kPaleOrange, "exponentiate"}}});

  for (int turn = 0; turn < 4; ++turn) {
    const int x = kOrigin + 2 * turn * kProduct;
    const int consumer = turn % 2 == 0 ? kTop + kTrack + 2 : kBottom - 2;
    const int tensor = turn % 2 == 0 ? kTensor - 2 : kTensor + kTrack + 2, middle = (consumer + tensor) / 2;
    svg.arrow({x + 8, consumer}, {x + 8, tensor});
    svg.arrow({x + kProduct, tensor}, {x + kProduct, consumer});
    svg.text({x + 14, middle}, "both", {"start", 12});
    svg.text({x + kProduct - 6, middle}, "S", {"end", 12});
    if (turn == 3) break;  // the picture ends here
    svg.arrow({x + 2 * kProduct, tensor}, {x + kProduct + kExponentiate, consumer});
    svg.text({x + 2 * kProduct + 12, middle}, "O", {"end", 12});
  }
  svg.text({kOrigin, 20}, "A consumer waits for its turn, starts both products, and passes the turn on.", kLeft);
  time_axis(svg, 258);
  return svg.finish();
}

std::string shifts() {
  Svg svg({860, 290}, "Where each kind of shift keeps a row's largest P, within the range of fp16");
  const auto x_of = [](int exponent) { return kOrigin + 16 * (exponent + 26); };
  const auto range = [&](int y, int low, int high, const Cell& cell) {
    svg.box({x_of(low), y}, {x_of(high) - x_of(low), 28}, cell, kSmall);
  };
  svg.text({kOrigin - 10, 34}, "fp16", kRight);
  range(20, -26, -24, {kWhite, "0"});
  range(20, -24, -14, {kGrey, "fewer and fewer bits"});
  range(20, -14, 16, {kPaleGreen, "11 significant bits"});
  range(20, 16, 18, {kWhite, "inf"});

  const auto method = [&](int y, std::string_view name, int low, int high, std::string_view when) {
    svg.text({kOrigin - 10, y + 14}, name, kRight);
    svg.box({x_of(low) - 3, y}, {x_of(high) - x_of(low) + 6, 28}, {kOrange});
    svg.text({x_of(low) - 12, y + 14}, when, {"end", 12});
  };
  method(68, "online", 0, 0, "m moves with every new maximum");
  method(106, "surrogate", -8, 0, "any lower, and the tile falls back");
  method(144, "lazy", 0, 8, "m moves before the exp2s, if a score would pass the end");
  method(182, "deferred", 0, 15, "m moves after the exp2s, if a result has passed the end");

  svg.line({x_of(-26), 226}, {x_of(18), 226});
  for (const int exponent : {-24, -14, -8, 0, 8, 15}) {
    svg.line({x_of(exponent), 222}, {x_of(exponent), 230});
    svg.text({x_of(exponent), 242}, sentence(exponent < 0 ? "−" : "", std::abs(exponent)), kSmall);
  }
  svg.text({kOrigin - 10, 234}, "log₂ P", kRight);
  svg.legend({kOrigin, 260}, {{kOrange, "where the largest P of a row may lie"}});
  return svg.finish();
}

std::string backward_step() {
  Svg svg({860, 236}, "Each piece of a consumer's vector work runs beside one of its products");
  constexpr int kProduct = 140;
  svg.text({kOrigin, 22}, "One step of one consumer. The other consumer's products fill the gaps.", kLeft);
  track(svg, 48, "tensor cores",
        {{kProduct, {kBlue, "Sᵀ = K Qᵀ"}},
         {kProduct, {kBlue, "dPᵀ = V dOᵀ"}},
         {kProduct, {kBlue, "dV += Pᵀ dO"}},
         {kProduct, {kPaleBlue, "previous dQ = dS K"}},
         {kProduct, {kBlue, "dK += dSᵀ Q"}}});
  track(svg, 92, "vector units",
        {{kProduct},
         {kProduct, {kOrange, "Pᵀ from Sᵀ"}},
         {kProduct, {kOrange, "dSᵀ from Pᵀ and dPᵀ"}},
         {kProduct, {kOrange, "store dSᵀ"}},
         {kProduct, {kPaleOrange, "store previous dQ"}}});
  track(svg, 136, "TMA",
        {{2 * kProduct, {kPaleGreen, "add an earlier dQ to its sums"}},
         {3 * kProduct, {kGreen, "load Q and dO for a later step"}}});
  time_axis(svg, 204);
  return svg.finish();
}

}  // namespace flashladder::diagrams
