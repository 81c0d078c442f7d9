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

/// A copy of a user's file, in our folder. An #include could not name every path.
struct Copy {
  std::string stem;
  fs::path home;  // the folder of the original, where its own headers are

  /// A link to `home`, for nvcc, which gives its arguments to a shell.
  [[nodiscard]] std::string link() const { return stem + ".home"; }
};

void run(Words words, const Words& more, const Copy& copy, const Target& target) {
  words.insert(words.end(), more.begin(), more.end());
  Executed executed = execute(words);
  const std::string link = copy.link(), home = printable(copy.home);
  for (std::size_t at = 0; (at = executed.output.find(link, at)) != std::string::npos; at += home.size())
    executed.output.replace(at, link.size(), home);
  if (executed.status != 0) refuse(first_error(executed.output, project_folder().string(), !target.gpu));
  if (const std::string error = misprinted_number(executed.output); !error.empty()) refuse(error);
}

/// -arch=sm_90a would also compile for plain sm_90, which has no wgmma. The PTX serves a card newer than the target.
void compile_for_gpu(const Copy& copy, const Target& target) {
  const std::string sm = sentence(target.sm, target.hopper ? "a" : "");
  const std::string code = sentence("-gencode=arch=compute_", sm, ",code=[sm_", sm, ",compute_", sm, "]");
  fs::create_directory_symlink(copy.home, copy.link());
  const std::string headers = "-iquote,\"" + copy.link() + '"';
  run(toolchain().nvcc, {code, "-Xcompiler", headers, copy.stem + ".cu", "-o", copy.stem + ".so"}, copy, target);
}

void compile_for_emulator(const Copy& copy, const Target& target) {
  if constexpr (harness::kHasEmulator) {
    const std::string& stem = copy.stem;
    const std::string arch = sentence("-D__CUDA_ARCH__=", target.sm * 10);
    run(toolchain().preprocess, {arch, "-iquote", copy.home, stem + ".cu", "-o", stem + ".ii"}, copy, target);
    write(stem + ".ii", cuda::rewrite(sentence(std::ifstream(stem + ".ii").rdbuf())));
    Words files{stem + ".ii", "-o", stem + ".o"};
    if (target.debug) files.emplace_back("-O0");
    run(toolchain().compile, files, copy, target);
    run(toolchain().link, {stem + ".o", "-o", stem + ".so"}, copy, target);
  }
}

}  // namespace

Compiler::Compiler(const Target& target, fs::path parent) : target_(target) {
  if (parent.empty()) parent = toolchain().folder;
  fs::create_directories(parent);
  std::string name = parent / "XXXXXX";
  if (mkdtemp(name.data()) == nullptr) refuse("could not make a folder in ", parent.string());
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
    const fs::path& file = steps[i].file;
    const Copy copy{folder_ / sentence("copy-", files_ + i), file.parent_path()};
    try {
      write(copy.stem + ".cu", sentence("#line 1 \"", printable(file), "\"\n", source_of(file),
                                        "\n\n#include \"harness/steps/entry.cuh\"\n"));
      (target_.gpu ? compile_for_gpu : compile_for_emulator)(copy, target_);
      results[i].library = copy.stem + ".so";
    } catch (const Error& error) {
      results[i].error = error.what();
    }
  });
  files_ += steps.size();
  return results;
}

}  // namespace flashladder::steps
