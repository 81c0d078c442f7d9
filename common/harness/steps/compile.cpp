#include "harness/steps/compile.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include <unistd.h>

#include "api/execute.h"
#include "emulator/cuda/rewrite.h"
#include "harness/open.h"
#include "harness/steps/first_error.h"
#include "harness/steps/toolchain.h"
#include "reference/parallel.h"

namespace flashladder::steps {
namespace {

namespace fs = std::filesystem;

void write(const fs::path& path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush)) refuse("could not write ", path.string());
}

void run(Words words, const Words& more, const Target& target) {
  words.insert(words.end(), more.begin(), more.end());
  const Executed executed = execute(words);
  if (executed.status != 0) refuse(first_error(executed.output, project_folder().string(), !target.gpu));
  if (const std::string error = misprinted_number(executed.output); !error.empty()) refuse(error);
}

/// -arch=sm_90a would also compile for plain sm_90, which has no wgmma. The PTX serves a card newer than the target.
void compile_for_gpu(const std::string& stem, const Target& target) {
  const std::string sm = sentence(target.sm, target.hopper ? "a" : "");
  const std::string code = sentence("-gencode=arch=compute_", sm, ",code=[sm_", sm, ",compute_", sm, "]");
  run(toolchain().nvcc, {code, stem + ".cu", "-o", stem + ".so"}, target);
}

void compile_for_emulator(const std::string& stem, const Target& target) {
  if constexpr (harness::kHasEmulator) {
    run(toolchain().preprocess, {sentence("-D__CUDA_ARCH__=", target.sm * 10), stem + ".cu", "-o", stem + ".ii"},
        target);
    write(stem + ".ii", cuda::rewrite(sentence(std::ifstream(stem + ".ii").rdbuf())));
    Words files{stem + ".ii", "-o", stem + ".o"};
    if (target.debug) files.emplace_back("-O0");
    run(toolchain().compile, files, target);
    run(toolchain().link, {stem + ".o", "-o", stem + ".so"}, target);
  }
}

}  // namespace

Compiler::Compiler(const Target& target) : target_(target) {
  fs::create_directories(toolchain().folder);
  std::string name = toolchain().folder + "/XXXXXX";
  if (mkdtemp(name.data()) == nullptr) refuse("could not make a folder in ", toolchain().folder);
  folder_ = name;
}

Compiler::~Compiler() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

std::vector<Compiled> Compiler::compile(std::span<const Step> steps) {
  std::vector<Compiled> results(steps.size());
  reference::in_parallel(steps.size(), [&](std::size_t i) {
    if (!steps[i].why_it_cannot_run(target_).empty()) return;
    const std::string stem = (folder_ / std::to_string(files_ + i)).string();
    try {
      write(stem + ".cu", "#include \"" + steps[i].file.string() + "\"\n#include \"harness/steps/entry.cuh\"\n");
      (target_.gpu ? compile_for_gpu : compile_for_emulator)(stem, target_);
      results[i].library = stem + ".so";
    } catch (const Error& error) {
      results[i].error = error.what();
    }
  });
  files_ += steps.size();
  return results;
}

}  // namespace flashladder::steps
