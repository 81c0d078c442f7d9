#include "reference/sample.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

namespace flashladder::reference {

std::vector<std::int64_t> sample_rows(std::int64_t rows, std::int64_t count, std::uint64_t seed) {
  if (count >= rows) {
    std::vector<std::int64_t> all(rows);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  constexpr std::int64_t kTile = 64;
  std::mt19937_64 random(seed);
  std::vector<std::int64_t> edges;
  for (std::int64_t edge = kTile; edge < rows; edge += kTile) edges.push_back(edge);
  std::shuffle(edges.begin(), edges.end(), random);
  edges.resize(std::min<std::int64_t>(std::ssize(edges), count / 4));

  std::set<std::int64_t> chosen{0, rows - 1};
  for (const std::int64_t edge : edges) chosen.insert({edge - 1, edge});
  std::uniform_int_distribution<std::int64_t> any_row(0, rows - 1);
  while (std::ssize(chosen) < count) chosen.insert(any_row(random));
  return {chosen.begin(), chosen.end()};
}

}  // namespace flashladder::reference
