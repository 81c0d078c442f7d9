#include "harness/steps/compile.h"

#include <cstdlib>
#include <fstream>
#include <map>
#include <regex>
#include <sstream>
#include <utility>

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

Words operator+(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

/// One compiler's work on a copy of a user's file, in our folder. An #include could not name every path.
class Job {
 public:
  Job(const Step& step, const Target& target, const CompileFlags& flags, std::string stem)
      : step_(step), target_(target), flags_(flags), stem_(std::move(stem)) {}

  /// -arch=sm_90a would also compile for plain sm_90, which has no wgmma. The PTX serves a card newer than the target.
  Compiled for_gpu() {
    const std::string code = sentence("-gencode=arch=compute_", sm(), ",code=[sm_", sm(), ",compute_", sm(), "]");
    run(toolchain().nvcc + nvcc_flags() + Words{code, copy(), "-o", stem_ + ".so"});
    return {step_.function, stem_ + ".so"};
  }

  Compiled for_emulator() {
    if constexpr (harness::kHasEmulator) {
      Words flags{sentence("-D__CUDA_ARCH__=", target_.sm * 10), "-iquote", step_.file.parent_path()};
      for (const std::string& folder : flags_.includes) flags.push_back("-I" + fs::absolute(folder).string());
      for (const std::string& macro : flags_.defines) flags.push_back("-D" + macro);
      run(toolchain().preprocess + flags + Words{copy(flags_.probe), "-o", stem_ + ".ii"}, true);
      write(stem_ + ".ii", cuda::rewrite(sentence(std::ifstream(stem_ + ".ii").rdbuf())));
      run(toolchain().compile + Words{stem_ + ".ii", "-o", stem_ + ".o"} + Words(flags_.debug ? 1 : 0, "-O0"), true);
      run(toolchain().link + Words{stem_ + ".o", "-o", stem_ + ".so"}, true);
    }
    return {step_.function, stem_ + ".so"};
  }

  /// Has no library. -cuda goes as far as the host's compiler, which the emulator's job has run already.
  Compiled checked_by_nvcc() {
    if (flags_.nvcc.empty()) return {.no_nvcc = "FLASHLADDER_NVCC is none"};
    const Words nvcc = Words{flags_.nvcc} + toolchain().nvcc_check +
                       Words{sentence("-gencode=arch=compute_", sm(), ",code=sm_", sm()),
                             "-o",
                             stem_ + ".cpp",
                             "--keep",
                             "--keep-dir",
                             fs::path(stem_).parent_path()};
    try {
      const std::string log = run(nvcc + nvcc_flags() + Words{copy()});
      return {.nvcc = flags_.nvcc, .ptx = stem_ + ".ptx", .cubin = stem_ + ".cubin", .kernels = kernels_in(log)};
    } catch (const Error&) {
      // The error is the file's only if this nvcc can compile a file that is right.
      write(stem_ + ".cu", "#include <cuda_fp16.h>\n__global__ void kernel() {}\n");
      const Executed plain = execute(nvcc + Words{stem_ + ".cu"});
      if (plain.status == 0) throw;
      if (plain.status == kNoSuchProgram) return {.no_nvcc = "there is no " + flags_.nvcc};
      return {.no_nvcc = flags_.nvcc + " does not work here: " + first_error(plain.output, "", step_.function, false)};
    }
  }

 private:
  [[nodiscard]] std::string sm() const { return sentence(target_.sm, target_.hopper ? "a" : ""); }

  [[nodiscard]] std::string copy(const fs::path& probe = {}) const {
    const Signature& signature = signature_of(step_.function);
    write(stem_ + ".cu",
          sentence("#line 1 \"", printable(step_.file), "\"\n", source_of(step_.file), "\n\n",
                   probe.empty() ? "" : "#include \"" + probe.string() + "\"\n",
                   "#include <cuda_fp16.h>\nusing FlashladderFunction = void(", signature.parameters,
                   ");\n#define FLASHLADDER_CALLS_", signature.name, "\n#include \"harness/steps/entry.cuh\"\n"));
    return stem_ + ".cu";
  }

  /// nvcc splits its arguments at commas, and gives them to a shell. So a folder with an odd name gets a link.
  Words nvcc_flags() {
    const auto plain = [&](const fs::path& folder) {
      if (folder.string().find_first_of("\"'$`,\\\n") == std::string::npos) return folder.string();
      const std::string link = sentence(stem_, ".link", links_.size(), ".to");
      fs::create_directory_symlink(folder, link);
      return links_.emplace(link, printable(folder)).first->first;
    };
    Words flags{"-Xcompiler", "-iquote,\"" + plain(step_.file.parent_path()) + '"'};
    for (const std::string& folder : flags_.includes) flags.push_back("-I" + plain(fs::absolute(folder)));
    for (const std::string& macro : flags_.defines) {
      flags.push_back("-D" + std::regex_replace(macro, std::regex(R"([,"\\])"), R"(\$&)"));
    }
    return flags;
  }

  /// Returns what the compiler has printed, or throws its first error.
  std::string run(const Words& words, bool emulated = false) const {
    auto [status, output] = execute(words);
    for (const auto& [link, folder] : links_) {
      for (std::size_t at = 0; (at = output.find(link, at)) != std::string::npos; at += folder.size())
        output.replace(at, link.size(), folder);
    }
    if (status != 0) refuse(first_error(output, project_folder().string(), step_.function, emulated));
    if (const std::string error = misprinted_number(output); !error.empty()) refuse(error);
    return output;
  }

  static std::vector<KernelUse> kernels_in(const std::string& log) {
    const std::string start = "Compiling entry function '";
    std::vector<KernelUse> kernels;
    for (std::size_t at = 0; (at = log.find(start, at)) != log.npos;) {
      at += start.size();
      const auto number_before = [&](const char* words) {
        const std::size_t end = log.find(words, log.find("Function properties", at));
        return end >= log.find(start, at) ? 0 : std::stoi(log.substr(log.rfind(' ', end - 1)));
      };
      kernels.push_back({log.substr(at, log.find('\'', at) - at), number_before(" registers"),
                         number_before(" bytes spill stores"), number_before(" bytes stack frame"),
                         number_before(" bytes smem")});
    }
    return kernels;
  }

  const Step& step_;
  const Target& target_;
  const CompileFlags& flags_;
  std::string stem_;
  std::map<std::string, std::string> links_;  // and the folders that they stand for
};

}  // namespace

std::string chosen_nvcc() {
  const char* const chosen = std::getenv("FLASHLADDER_NVCC");
  if (chosen == nullptr || *chosen == '\0') return "nvcc";
  return chosen == std::string_view("none") ? "" : chosen;
}

Compiler::Compiler(const Target& target, CompileFlags flags, fs::path parent)
    : target_(target), flags_(std::move(flags)) {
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
  const std::size_t jobs = target_.gpu ? 1 : 2;  // for each step: the library, and nvcc's check
  std::vector<Compiled> done(jobs * steps.size());
  reference::in_parallel(done.size(), [&](std::size_t i) {
    const Step& step = steps[i / jobs];
    if (!step.why_it_cannot_run(target_).empty()) return;
    Job job(step, target_, flags_, folder_ / sentence("copy-", files_ + i));
    try {
      done[i] = target_.gpu ? job.for_gpu() : i % jobs == 0 ? job.for_emulator() : job.checked_by_nvcc();
    } catch (const Error& error) {
      done[i].error = error.what();
    }
  });
  files_ += done.size();
  if (target_.gpu) return done;

  std::vector<Compiled> results;
  for (std::size_t i = 0; i < done.size(); i += jobs) {
    // If both have failed, the emulator's error comes first: it may say what to use instead.
    Compiled& result = results.emplace_back(done[done[i].error.empty() ? i + 1 : i]);
    result.function = done[i].function;
    if (result.error.empty()) result.library = done[i].library;
  }
  return results;
}

}  // namespace flashladder::steps
