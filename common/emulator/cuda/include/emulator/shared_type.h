// The type of something in shared memory, as far as a finding or a trace needs it.
#pragma once

namespace flashladder::cuda {

struct SharedType {
  static constexpr int kMostExtents = 6;

  enum class Holds { halves, floats, integers, other };

  Holds holds = Holds::other;
  int element_bytes = 1;
  int extents[kMostExtents] = {};  ///< of an array, up to the first 0
  bool open = false;               ///< it is a pointer or an extern array: any number of the above
  bool is_extern = false;          ///< it is the launch's memory itself, so a name for a part of that says more
};

}  // namespace flashladder::cuda
