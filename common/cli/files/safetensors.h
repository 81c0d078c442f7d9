// .safetensors:  the length of a header in 8 bytes, the header, then the elements. The header is JSON:
//
//   {"q": {"dtype": "F16", "shape": [2, 3], "data_offsets": [0, 12]}, "__metadata__": {...}}
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cli/files/stored_array.h"
#include "harness/bytes.h"

namespace flashladder::files {

Contents safetensors_contents(const InputFile& file);

std::string safetensors_bytes(const std::vector<std::pair<std::string, StoredArray>>& arrays);

}  // namespace flashladder::files
