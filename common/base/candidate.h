// What ./run tune tries.
#pragma once

#include <string>
#include <string_view>

#include "base/call.h"

namespace flashladder {

/// One kernel, compiled for fp16 and one tile size.
struct Candidate {
  std::string_view kernel;
  std::string tiles;  // a row for the kernel's TileTable, such as "WarpTiles<64, 16, 64>"
  int head_dim = 0;
  int shared_bytes = 0;  // of the tiles alone
  void (*launch)(const Call&) = nullptr;
};

}  // namespace flashladder
