// Step 14's straight line, against the curve that it replaces.
#include <algorithm>
#include <cmath>

#include "diagrams.h"
#include "emulator/floats.h"
#include "svg.h"

namespace flashladder::diagrams {

std::string straight_line() {
  Svg svg({760, 420}, "Step 14's P against 2^x, for x from 5 to 6");
  const auto at = [](double x, double p) {
    return Point{static_cast<int>(std::lround(150 + 560 * (x - 5))), static_cast<int>(std::lround(680 - 10 * p))};
  };
  const auto x_of = [](double y) { return (y + 0.375) / 8 - 7; };  // y = 8 (x + 7) − 0.375

  constexpr int kFirstByte = 96, kLastByte = 104;
  std::vector<Point> curve, line;
  for (int byte = kFirstByte; byte <= kLastByte; ++byte) {
    const float p = emulation::kE4M3Values[byte];
    const Point left = at(std::max(x_of(byte - 0.5), 5.0), p), right = at(std::min(x_of(byte + 0.5), 6.05), p);
    svg.patch({left.x, left.y - 3}, {right.x - left.x, 6}, kGreen);
    svg.text({70, left.y}, sentence(byte), kRight);
    svg.text({125, left.y}, sentence(p), kRight);
    line.push_back(at(x_of(byte), p));
  }
  for (int i = 0; i <= 16; ++i) curve.push_back(at(5 + i / 16.0, std::exp2(5 + i / 16.0)));
  svg.curve(curve, kBlue);
  svg.curve(line, kOrange);

  svg.text({55, 16}, "byte", kHeading);
  svg.text({117, 16}, "P", kHeading);
  svg.line(at(5, 30), at(6.05, 30));
  for (const double x : {5.0, 5.25, 5.5, 5.75, 6.0}) {
    svg.line(at(x, 30), at(x, 29.5));
    svg.text(at(x, 28), sentence("x = ", x));
  }
  svg.legend({170, 40}, {{kBlue, "2^x"}, {kOrange, "the straight line"}, {kGreen, "P, after y is rounded to a byte"}});
  return svg.finish();
}

}  // namespace flashladder::diagrams
