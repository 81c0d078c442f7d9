// Text tables, and numbers as a reader wants them.
#pragma once

#include <string>
#include <vector>

namespace flashladder::cli {

class Table {
 public:
  enum class Align { left, right };
  struct Column {
    std::string title;
    Align align = Align::right;
  };

  explicit Table(std::vector<Column> columns);

  /// A short row may end in a `remark`, which runs across the columns that it leaves.
  void add(std::vector<std::string> cells, std::string remark = "");
  [[nodiscard]] std::string text() const;

 private:
  struct Row {
    std::vector<std::string> cells;
    std::string remark;
  };
  std::vector<Column> columns_;
  std::vector<Row> rows_;
};

constexpr auto kLeft = Table::Align::left;

/// Three significant digits, without an exponent: 0.0123, 12.3, 1230.
std::string number_text(double value);
std::string percent_text(double share, int decimals = 1);
std::string bytes_text(double bytes);
std::string duration_text(double seconds);

/// `share` of `width` characters, filled in eighths.
std::string bar(double share, int width);

}  // namespace flashladder::cli
