// The dropout mask, one weight at a time.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "reference/reference.h"

namespace flashladder::reference {

/// Philox 4x32, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (SC 2011).
std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter, std::uint64_t key, int rounds);

/// Multiplies each weight of one query by 0 or by 1 / (1 − p).
void drop(const Inputs& in, const Index& query, std::span<double> weights);

}  // namespace flashladder::reference
