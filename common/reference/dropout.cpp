#include "reference/dropout.h"

#include <bit>

namespace flashladder::reference {

std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter, std::uint64_t key, int rounds) {
  const auto low = [](std::uint64_t x) { return static_cast<std::uint32_t>(x); };
  for (std::uint64_t round = 0; round < static_cast<std::uint64_t>(rounds); ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * counter[0], second = std::uint64_t{0xCD9E8D57} * counter[2];
    counter = {low(second >> 32) ^ counter[1] ^ low(key + round * 0x9E3779B9), low(second),
               low(first >> 32) ^ counter[3] ^ low((key >> 32) + round * 0xBB67AE85), low(first)};
  }
  return counter;
}

void drop(const Inputs& in, const Index& query, std::span<double> weights) {
  if (in.dropout_p == 0) return;
  const double p = in.dropout_p;
  const auto head = static_cast<std::uint32_t>(query.batch * in.q.shape.heads + query.head);
  const auto i = static_cast<std::uint32_t>(query.row);
  for (std::uint32_t j = 0; j < weights.size(); ++j) {
    const auto words = philox({j / 32 * 8 + j % 8, i / 32 * 8 + i % 8, head, 0}, in.dropout_seed, 7);
    const double draw = std::rotl(words[i / 8 % 4], static_cast<int>(j / 8 % 4 * 8));
    weights[j] = draw + 1 <= p * 0x1p32 ? 0 : weights[j] / (1 - p);
  }
}

}  // namespace flashladder::reference
