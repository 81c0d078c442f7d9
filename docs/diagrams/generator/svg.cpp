#include "svg.h"

#include <algorithm>
#include <sstream>

namespace flashladder::diagrams {

Svg::Svg(Size size, std::string_view title)
    : body_(
          sentence("<svg xmlns='http://www.w3.org/2000/svg' width='", size.width, "' height='", size.height,
                   "' viewBox='0 0 ", size.width, ' ', size.height,
                   "' font-family='Helvetica, Arial, sans-serif' font-size='14' text-anchor='middle' fill='#1f2328'>\n"
                   "<title>",
                   title,
                   "</title>\n"
                   "<marker id='tip' markerWidth='7' markerHeight='6' refX='6' refY='3' orient='auto'>"
                   "<path d='M0 0L7 3L0 6z'/></marker>\n")) {
  rectangle({1, 1}, {size.width - 2, size.height - 2}, "rx='8' fill='#f8f9fa' stroke='#c8ced6'");
}

void Svg::rectangle(Point corner, Size size, std::string_view style) {
  body_ += sentence("<rect x='", corner.x, "' y='", corner.y, "' width='", size.width, "' height='", size.height, "' ",
                    style, "/>\n");
}

void Svg::text(Point at, std::string_view lines, Font font) {
  std::string style;
  if (font.anchor != Font{}.anchor) style += sentence(" text-anchor='", font.anchor, "'");
  if (font.size != Font{}.size) style += sentence(" font-size='", font.size, "'");
  if (font.bold) style += " font-weight='bold'";

  const int spacing = font.size + 4;
  int baseline = at.y + font.size * 3 / 8 - spacing * static_cast<int>(std::ranges::count(lines, '\n')) / 2;
  std::istringstream stream{std::string(lines)};
  for (std::string line; std::getline(stream, line); baseline += spacing) {
    if (line.find_first_of("<&") != std::string::npos) refuse("a label needs escaping: ", line);
    if (!line.empty()) body_ += sentence("<text x='", at.x, "' y='", baseline, "'", style, '>', line, "</text>\n");
  }
}

void Svg::box(Point corner, Size size, const Cell& cell, Font font) {
  rectangle(corner, size, sentence("fill='", cell.fill, "' stroke='#9aa4af'"));
  text({corner.x + size.width / 2, corner.y + size.height / 2}, cell.label, font);
}

void Svg::patch(Point corner, Size size, Colour fill) { rectangle(corner, size, sentence("fill='", fill, "'")); }

void Svg::frame(Point corner, Size size) { rectangle(corner, size, "fill='none' stroke='#1f2328' stroke-width='1.5'"); }

void Svg::line(Point from, Point to) {
  body_ += sentence("<path d='M", from.x, ' ', from.y, 'L', to.x, ' ', to.y, "' stroke='#1f2328'/>\n");
}

void Svg::curve(const std::vector<Point>& points, Colour colour) {
  body_ += R"(<polyline points=")";
  for (const Point& point : points) body_ += sentence(point.x, ',', point.y, ' ');
  body_ += sentence(R"(" fill="none" stroke-width="3" stroke=")", colour, "\"/>\n");
}

void Svg::arrow(Point from, Point to) {
  body_ += sentence("<path d='M", from.x, ' ', from.y, 'L', to.x, ' ', to.y,
                    "' stroke='#1f2328' stroke-width='1.3' marker-end='url(#tip)'/>\n");
}

void Svg::grid(Point corner, int rows, int cols, Size each, const std::function<Cell(int, int)>& cell_at) {
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; ++col) {
      box({corner.x + col * each.width, corner.y + row * each.height}, each, cell_at(row, col), kSmall);
    }
  }
}

void Svg::legend(Point corner, const std::vector<Cell>& entries, Point step) {
  for (const Cell& entry : entries) {
    box(corner, {16, 16}, {entry.fill});
    text({corner.x + 24, corner.y + 8}, entry.label, kLeft);
    corner = {corner.x + step.x, corner.y + step.y};
  }
}

}  // namespace flashladder::diagrams
