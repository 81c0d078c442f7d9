// The global memory that a file of ordinary CUDA may use. It is the host's memory, so the emulator keeps a list.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace flashladder::cuda {

struct GlobalBuffer {
  const void* start = nullptr;
  std::size_t bytes = 0;
  std::string name;  ///< as a finding calls it
  bool read_only = false;
  bool host_may_use = false;

  /// Negative before the start.
  [[nodiscard]] std::int64_t offset_of(const void* address) const {
    return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(address) -
                                     reinterpret_cast<std::uintptr_t>(start));
  }

  /// 0 inside it.
  [[nodiscard]] std::int64_t distance_to(const void* address) const {
    return std::max({-offset_of(address), offset_of(address) - static_cast<std::int64_t>(bytes), std::int64_t{0}});
  }

  [[nodiscard]] bool holds(const void* address, std::size_t length) const {
    return length <= bytes && static_cast<std::size_t>(offset_of(address)) <= bytes - length;
  }
};

/// Free bytes that a buffer needs on either side, so that an access just outside it does not land in another.
constexpr std::size_t kGapBytes = std::size_t{1} << 20;

/// Calls host code that may use these buffers, and those that it allocates itself. Throws the first finding.
/// Only one host thread may do so at a time.
///
/// If it is `blind`, the read-only buffers hold NaN while it runs, and its launches and copies wait until it has
/// returned. So it cannot do the kernels' work, and it has ended before they are counted.
void with_buffers(const std::vector<GlobalBuffer>& lent, const std::function<void()>& host_code, bool blind = false);

}  // namespace flashladder::cuda
