// Each function returns the text of one picture or trace.
#pragma once

#include <functional>
#include <string>

namespace flashladder::diagrams {

/// Runs one block on the emulator, so that a picture can ask the kernels' own functions where a thread stands.
void run_block(int threads, const std::function<void()>& kernel);

// tiles.cpp
std::string three_kernels();
std::string tiling();
std::string thread_tiles();
std::string rings();

// fragments.cpp
std::string fragments();
std::string swizzle();

// tensor_fma.cpp
std::string repurposed_mma();
std::string lanes_trace();
std::string rounding_trace();

// cast.cpp
std::string straight_line();

// timelines.cpp
std::string double_buffer();
std::string schedules();
std::string ping_pong();
std::string shifts();
std::string backward_step();

}  // namespace flashladder::diagrams
