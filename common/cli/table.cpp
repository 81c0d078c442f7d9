#include "cli/table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <fmt/format.h>

namespace flashladder::cli {
namespace {

/// In characters: UTF-8's continuation bytes do not count.
std::size_t width_of(const std::string& text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)), rows_(1) {
  for (const Column& column : columns_) rows_.front().cells.push_back(column.title);
}

void Table::add(std::vector<std::string> cells, std::string remark) {
  rows_.push_back({std::move(cells), std::move(remark)});
}

std::string Table::text() const {
  std::vector<std::size_t> widths(columns_.size());
  for (const Row& row : rows_) {
    for (std::size_t i = 0; i < row.cells.size(); ++i) widths.at(i) = std::max(widths.at(i), width_of(row.cells[i]));
  }
  std::string text;
  for (const Row& row : rows_) {
    std::string line;
    for (std::size_t i = 0; i < row.cells.size(); ++i) {
      const std::string padding(widths[i] - width_of(row.cells[i]), ' ');
      line += (columns_[i].align == Align::left ? row.cells[i] + padding : padding + row.cells[i]) + "  ";
    }
    line += row.remark;
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string number_text(double value) {
  if (value == 0 || !std::isfinite(value)) return fmt::format("{:g}", value);
  const int magnitude = static_cast<int>(std::floor(std::log10(std::abs(value) * 1.0005)));  // 9.996 rounds to 10.0
  return fmt::format("{:.{}f}", value, std::max(0, 2 - magnitude));
}

std::string percent_text(double share, int decimals) { return fmt::format("{:.{}f}%", 100 * share, decimals); }

std::string bytes_text(double bytes) {
  if (bytes < 1024) return bytes == 0 ? "0" : fmt::format("{:.0f} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  std::size_t unit = 0;
  for (bytes /= 1024; bytes >= 1024 && unit + 1 < kUnits.size(); bytes /= 1024) ++unit;
  return number_text(bytes) + ' ' + kUnits.at(unit);
}

std::string duration_text(double seconds) {
  if (seconds < 1e-3) return number_text(seconds * 1e6) + " µs";
  if (seconds < 1) return number_text(seconds * 1e3) + " ms";
  if (seconds < 120) return number_text(seconds) + " s";
  if (seconds < 7200) return fmt::format("{:.0f} minutes", seconds / 60);
  return fmt::format("{:.0f} hours", seconds / 3600);
}

std::string bar(double share, int width) {
  constexpr std::array kEighths{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉", "█"};
  std::string text;
  for (long left = std::max(1L, std::lround(share * width * 8)); left > 0; left -= 8) {
    text += kEighths.at(std::min(left, 8L));
  }
  return text;
}

}  // namespace flashladder::cli
