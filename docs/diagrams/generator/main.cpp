// draw_diagrams write|check ROOT: rewrites what this folder generates, or names what is stale and exits with 1.
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

#include "base/refuse.h"
#include "diagrams.h"
#include "emulator/block.h"

namespace flashladder::diagrams {

void run_block(int threads, const std::function<void()>& kernel) {
  emulation::run_grid({.kernel = kernel, .blocks = 1, .threads = threads, .shared_bytes = 4096});
}

namespace {

namespace fs = std::filesystem;

std::string read(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

/// Replaces what stands between a trace's two marks.
void splice(std::string& page, std::string_view name, const std::string& trace) {
  const std::string opening = sentence("<!-- traced: ", name, " -->\n");
  const std::size_t mark = page.find(opening), end = page.find("<!-- end traced -->", mark);
  if (end == std::string::npos) refuse("the ILP lesson has no marks for the trace ", name);
  const std::size_t begin = mark + opening.size();
  page.replace(begin, end - begin, trace);
}

std::map<fs::path, std::string> generate(const fs::path& root) {
  const fs::path folder = root / "docs/diagrams", lesson = root / "stage3_tensorized/library/ilp/README.md";
  std::string page = read(lesson);
  splice(page, "lanes", lanes_trace());
  splice(page, "rounding", rounding_trace());
  return {{lesson, page},
          {folder / "three-kernels.svg", three_kernels()},
          {folder / "backward-step.svg", backward_step()},
          {folder / "tiling.svg", tiling()},
          {folder / "thread-tiles.svg", thread_tiles()},
          {folder / "fragments.svg", fragments()},
          {folder / "swizzle.svg", swizzle()},
          {folder / "double-buffer.svg", double_buffer()},
          {folder / "schedules.svg", schedules()},
          {folder / "shifts.svg", shifts()},
          {folder / "repurposed-mma.svg", repurposed_mma()},
          {folder / "straight-line.svg", straight_line()},
          {folder / "rings.svg", rings()},
          {folder / "ping-pong.svg", ping_pong()}};
}

int run(std::string_view mode, const fs::path& root) {
  int status = 0;
  for (const auto& [file, text] : generate(root)) {
    if (read(file) == text) continue;
    if (mode == "check") {
      std::cerr << file.string() << " is stale. Rewrite it with: cmake --build build --target diagrams\n";
      status = 1;
    } else if (!(std::ofstream(file) << text << std::flush)) {
      refuse("cannot write ", file.string());
    }
  }
  return status;
}

}  // namespace
}  // namespace flashladder::diagrams

int main(int count, char** arguments) try {
  const std::string_view mode = count == 3 ? arguments[1] : "";
  if (mode != "write" && mode != "check") flashladder::refuse("usage: draw_diagrams write|check ROOT");
  return flashladder::diagrams::run(mode, arguments[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
