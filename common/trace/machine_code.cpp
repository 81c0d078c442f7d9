#include "trace/machine_code.h"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <map>
#include <sstream>

#include "api/execute.h"
#include "emulator/cuda/kernels.h"

namespace flashladder::trace {
namespace {

using Kernels = std::map<std::string, KernelCode>;  // by symbol

std::vector<std::string> words_of(std::string line) {
  std::ranges::replace_if(line, [](char letter) { return letter == ',' || letter == '('; }, ' ');
  std::istringstream words(line);
  return {std::istream_iterator<std::string>(words), {}};
}

/// .param .u32 name    .param .align 16 .b8 name[48]    .param .u64 .ptr .align 1 name
KernelCode::Parameter parameter_of(const std::vector<std::string>& words) {
  if (words.at(1) == ".align") return {std::stoi(words.back().substr(words.back().find('[') + 1)), std::stoi(words[2])};
  const int bytes = std::stoi(words[1].substr(2)) / 8;
  return {bytes, bytes};
}

/// .loc 3 155 3, function_name $L__info_string3, inlined_at 1 157 7    is a file, a line and a column, and its
/// caller's.
void read_ptx(std::istream&& ptx, Kernels& kernels) {
  KernelCode* kernel = nullptr;
  std::map<std::vector<std::string>, emulation::Calls> places;
  std::map<std::string, std::string> files;  // they are listed last, so a call has the file's number at first
  emulation::Calls calls;
  bool in_parameters = false;
  for (std::string line; std::getline(ptx >> std::ws, line);) {
    const std::vector<std::string> words = words_of(line);
    if (words.empty() || line.starts_with("//")) continue;
    if (const auto entry = std::ranges::find(words, ".entry"); entry != words.end()) {
      kernel = &kernels[entry[1]];
      in_parameters = true;
    } else if (std::ranges::count(words, ".func") != 0) {
      kernel = nullptr;
    } else if (words[0] == ".file") {
      files[words[1]] = line.substr(line.find('"') + 1, line.rfind('"') - line.find('"') - 1);
    } else if (kernel == nullptr) {
      continue;
    } else if (words[0] == ".param" && in_parameters) {
      kernel->parameters.push_back(parameter_of(words));
    } else if (words[0] == ".loc") {
      calls = words.size() > 4 ? places[{words.end() - 3, words.end()}] : emulation::Calls{};
      calls.insert(calls.begin(), {words[1], std::stoi(words[2])});
      places[{words.begin() + 1, words.begin() + 4}] = calls;
    } else if (line.starts_with('{') && in_parameters) {
      in_parameters = false;
    } else if (line.front() != '.' && line.find(';') != line.npos) {
      std::erase(line, '\t');
      kernel->ptx.push_back({line, calls});
    }
  }
  for (auto& [symbol, code] : kernels) {
    for (PtxInstruction& instruction : code.ptx) {
      for (emulation::SourceLine& call : instruction.calls) call.file = files[call.file];
    }
  }
}

std::string disassembled(const steps::Compiled& compiled) {
  const std::filesystem::path beside = std::filesystem::path(compiled.nvcc).parent_path() / "nvdisasm";
  const auto [status, listing] = execute({exists(beside) ? beside : "nvdisasm", "-c", "-gi", "-hex", compiled.cubin});
  if (status == kNoSuchProgram)
    refuse("it needs nvdisasm, beside nvcc or on the PATH; pip has it as nvidia-cuda-nvdisasm");
  if (status != 0) refuse("nvdisasm failed: ", listing.substr(0, listing.find('\n')));
  return listing;
}

}  // namespace

std::vector<KernelCode> machine_code_of(const steps::Compiled& compiled) {
  if (compiled.cubin.empty()) refuse("it needs nvcc");
  const std::string listing = disassembled(compiled);
  Kernels kernels;
  read_ptx(std::ifstream(compiled.ptx), kernels);

  std::vector<KernelCode> all;
  for (const steps::KernelUse& use : compiled.kernels) {
    KernelCode& kernel = kernels[use.name];
    const std::size_t start = listing.find("\n.text." + use.name + ":");
    if (start == listing.npos) continue;
    kernel.name = cuda::kernel_name(use.name);
    kernel.use = use;
    kernel.sass =
        harness::parse_sass(std::string_view(listing).substr(start, listing.find("\t.section", start) - start));
    all.push_back(std::move(kernel));
  }
  return all;
}

}  // namespace flashladder::trace
