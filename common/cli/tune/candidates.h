// The tiles that ./run tune tries. common/cmake/Tuning.cmake lists them.
#pragma once

#include <string_view>
#include <vector>

#include "base/call.h"

namespace flashladder::tune {

/// One kernel, compiled for fp16 and one tile size.
struct Candidate {
  std::string_view kernel;
  std::string_view tiles;  ///< a row for the kernel's TileTable, such as "WarpTiles<64, 16, 64>"
  int head_dim = 0;
  int shared_bytes = 0;  ///< of the tiles alone
  void (*launch)(const Call&) = nullptr;
};

/// Empty in a program that was built without them.
std::vector<Candidate> candidates();

}  // namespace flashladder::tune
