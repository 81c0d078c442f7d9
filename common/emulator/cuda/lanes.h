// The barriers, votes and shuffles of calls.h, for a caller that knows the user's line.
#pragma once

#include <cstdint>

#include "emulator/block.h"

namespace flashladder::cuda {

using Combine = std::uint32_t (*)(std::uint32_t, std::uint32_t);

/// Forgets the barriers of the block before.
void reset_barriers();

/// Unlike at __syncthreads(), warps may be at different lines.
void sync_block(emulation::Site site);
void sync_lanes(std::uint32_t mask, emulation::Where where);
std::uint32_t combine_lanes(std::uint32_t mask, std::uint32_t value, Combine combine, emulation::Site site);
std::uint32_t vote(std::uint32_t mask, bool yes, emulation::Where where);
void shuffle(std::uint32_t mask, void* result, const void* value, int bytes, int source_lane, emulation::Where where);

}  // namespace flashladder::cuda
