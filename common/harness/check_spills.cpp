// A step of the build:  check_spills LISTING [WORD]  fails if a main loop in the output of cuobjdump -sass uses local
// memory. With a WORD, it checks only the kernels whose names contain it.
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

  int loops = 0, spilling = 0;
  for (std::size_t start = listing.find(heading), end = 0; start != std::string::npos; start = end) {
    start += heading.size();
    end = listing.find(heading, start);
    const std::string kernel = listing.substr(start, end - start), name = kernel.substr(0, kernel.find('\n'));
    if (argc == 3 && name.find(argv[2]) == std::string::npos) continue;
    for (const auto& loop : flashladder::harness::find_main_loops(kernel)) {
      ++loops;
      if (loop.spills == 0) continue;
      ++spilling;
      std::cerr << argv[1] << ": error: " << loop.spills
                << " loads and stores of spilled registers in the main loop of " << name << '\n';
    }
  }
  if (loops == 0) std::cerr << argv[1] << ": error: found no main loop to check for spills\n";
  return loops == 0 || spilling != 0 ? 1 : 0;
}
