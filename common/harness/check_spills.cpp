// A step of the build:  check_spills LISTING [WORD]  fails if a main loop in the output of cuobjdump -sass uses local
// memory. A listing without MMAs must use none at all. With a WORD, it checks only the kernels whose names contain it.
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>

#include "harness/sass.h"

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) {
    std::cerr << "usage: check_spills LISTING [WORD]\n";
    return 2;
  }
  std::ostringstream contents;
  contents << std::ifstream(argv[1]).rdbuf();
  const std::string listing = contents.str(), heading = "Function : ";
  const bool has_mmas = listing.find("HMMA") != std::string::npos || listing.find("GMMA") != std::string::npos;

  int checked = 0, spilling = 0;
  for (std::size_t start = listing.find(heading), end = 0; start != std::string::npos; start = end) {
    start += heading.size();
    end = listing.find(heading, start);
    const std::string kernel = listing.substr(start, end - start), name = kernel.substr(0, kernel.find('\n'));
    if (argc == 3 && name.find(argv[2]) == std::string::npos) continue;
    auto loops = flashladder::harness::find_main_loops(kernel);
    if (!has_mmas) loops.push_back({.spills = flashladder::harness::count_spills(kernel)});
    for (const auto& loop : loops) {
      ++checked;
      if (loop.spills == 0) continue;
      ++spilling;
      std::cerr << argv[1] << ": error: " << loop.spills << " loads and stores of spilled registers in " << name
                << '\n';
    }
  }
  if (checked == 0) std::cerr << argv[1] << ": error: found no main loop to check for spills\n";
  return checked == 0 || spilling != 0 ? 1 : 0;
}
