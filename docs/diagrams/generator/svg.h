// A small SVG canvas. A picture has a light backing of its own, so it reads the same on a light and on a dark page.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/refuse.h"

namespace flashladder::diagrams {

// Blue, orange and green of the Okabe-Ito palette, lightened to carry dark text. Labels say what the colours say.
using Colour = std::string_view;
constexpr Colour kWhite = "#ffffff", kGrey = "#e4e7eb";
constexpr Colour kBlue = "#7cc3ee", kPaleBlue = "#d9edfa";
constexpr Colour kOrange = "#f2b94b", kPaleOrange = "#fcecc8";
constexpr Colour kGreen = "#6fcbb1", kPaleGreen = "#d5f0e8";

struct Point {
  int x, y;
};

struct Size {
  int width, height;
};

/// How a box looks. A label may have several lines.
struct Cell {
  Colour fill = kWhite;
  std::string label;
};

struct Font {
  std::string_view anchor = "middle";  // or "start" or "end"
  int size = 14;
  bool bold = false;
};
constexpr Font kLeft{.anchor = "start"}, kRight{.anchor = "end"}, kSmall{.size = 12};
constexpr Font kHeading{.bold = true}, kLeftHeading{.anchor = "start", .bold = true};

class Svg {
 public:
  Svg(Size size, std::string_view title);

  /// Lines of text, whose middle is at the height of `at`.
  void text(Point at, std::string_view lines, Font font = {});
  void box(Point corner, Size size, const Cell& cell, Font font = {});
  void patch(Point corner, Size size, Colour fill);
  void frame(Point corner, Size size);
  void line(Point from, Point to);
  void curve(const std::vector<Point>& points, Colour colour);
  void arrow(Point from, Point to);
  void grid(Point corner, int rows, int cols, Size each, const std::function<Cell(int row, int col)>& cell_at);

  /// One entry under another, or `step` apart.
  void legend(Point corner, const std::vector<Cell>& entries, Point step = {0, 24});

  [[nodiscard]] std::string finish() const { return body_ + "</svg>\n"; }

 private:
  void rectangle(Point corner, Size size, std::string_view style);

  std::string body_;
};

}  // namespace flashladder::diagrams
