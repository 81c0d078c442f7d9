// Compiles or runs a student's kernel:  flashladder_lab_runner REQUEST.json REPLY.json
//
// runs.py writes the request, and starts one process for each, so that a crash or a hang costs only that one.
// "run" and "time" leave O in a file. "judge" reads that file, and never loads the kernel.
#include <array>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <new>

#include <dlfcn.h>
#include <nlohmann/json.hpp>

#include "base/refuse.h"
#include "emulator/cuda/buffers.h"
#include "grader/runner/wrong_rows.h"
#include "harness/open.h"
#include "harness/rotation.h"
#include "harness/steps/compile.h"
#include "harness/steps/loaded.h"
#include "harness/timing.h"

namespace flashladder::labs {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

/// JSON has no NaN, so the numbers are strings.
json record(const std::vector<double>& numbers) {
  json texts = json::array();
  for (const double x : numbers) texts.push_back(std::isfinite(x) ? json(x).dump() : sentence(x));
  return texts;
}

json record(const emulation::Counts& counts) {
  return {{"bytes_read", counts.global_bytes_read},
          {"allocated_bytes", counts.allocated_bytes},
          {"overlapped_copy_bytes", counts.overlapped_copy_bytes},
          {"bank_conflicts", counts.bank_conflicts},
          {"mmas", counts.mmas},
          {"mma_flops", counts.mma_flops},
          {"exp2s", counts.exp2s},
          {"shuffles", counts.shuffles},
          {"barriers", counts.barriers},
          {"overlapped_reads", counts.overlapped_reads},
          {"exposed_reads", counts.exposed_reads},
          {"overlapped_exp2s", counts.overlapped_exp2s}};
}

json record(const std::vector<WrongRow>& rows, const Shape& shape) {
  json indices;
  double largest_error = 0;
  for (const WrongRow& wrong : rows) {
    indices.push_back(wrong.due->index.row);
    if (std::isfinite(wrong.error)) largest_error = std::max(largest_error, wrong.error);
  }
  const reference::Index& first = rows.front().due->index;
  return {{"head", first.batch * shape.heads + first.head}, {"row", first.row}, {"o", record(rows.front().o)},
          {"due", record(rows.front().due->exact)},         {"rows", indices},  {"largest_error", largest_error}};
}

/// Does the work on the emulator as the request asks, and returns the counts.
json count([[maybe_unused]] const json& request, const std::function<void()>& work) {
#if FLASHLADDER_HAS_EMULATOR
  emulation::Settings settings = emulation::settings();
  if (request["signless"]) settings.alter_operand = [](float x) { return std::abs(x); };
  const emulation::Scope scope(settings);
#endif
  return record(harness::count(work));
}

void compile(const json& request, const harness::Machine& machine) {
  steps::Target target = steps::target_of(machine);
  target.debug = request["debug"];
  fs::path library = request["library"].get<std::string>();
  steps::Compiler compiler(target, library.parent_path());
  const std::array<steps::Step, 1> files{{{.file = request["file"].get<std::string>()}}};
  steps::Compiled compiled = compiler.compile(files).front();
  if (!compiled.error.empty()) refuse(compiled.error);
  fs::copy_file(compiled.library, library, fs::copy_options::overwrite_existing);
  if (target.gpu) return;
  fs::copy_file(compiled.library.replace_extension("ii"), library.replace_extension("ii"),  // for screening.py
                fs::copy_options::overwrite_existing);
}

/// A lab's probe.cuh defines lab_probe(in, out), which returns how many numbers it has written.
void probe(const json& request, json& reply) {
  void* const library = dlopen(request["library"].get<std::string>().c_str(), RTLD_NOW);
  if (library == nullptr) refuse("could not be loaded: ", dlerror());
  auto* const function = reinterpret_cast<int (*)(const float*, float*)>(dlsym(library, "lab_probe"));
  const std::vector<float> in = request["in"];
  std::vector<float> out(std::size_t{1} << 16, NAN);
  if constexpr (harness::kHasEmulator) {
    const std::vector<cuda::GlobalBuffer> buffers{{in.data(), in.size() * sizeof(float), "in", true, true},
                                                  {out.data(), out.size() * sizeof(float), "out", false, true}};
    int written = 0;
    const auto call = [&] { written = function(in.data(), out.data()); };
    reply["counts"] = count(request, [&] { cuda::with_buffers(buffers, call); });
    reply["out"] = record(std::vector<double>(out.begin(), out.begin() + written));
  }
}

/// Standard normal, unless the request names a file with Q, K and V as floats.
harness::Inputs inputs_of(const json& request) {
  harness::Inputs inputs = harness::normal_inputs({.batch = request["batch"],
                                                   .heads = request["heads"],
                                                   .seq_q = request["seq"],
                                                   .seq_k = request["seq"],
                                                   .dim = request["dim"],
                                                   .mask = request["causal"] ? Mask::causal : Mask::none});
  if (!request.contains("inputs")) return inputs;
  std::ifstream file(request["inputs"].get<std::string>(), std::ios::binary);
  for (harness::Tensor* tensor : {&inputs.q, &inputs.k, &inputs.v}) {
    tensor->transform([&](const harness::Index& /*at*/, float x) {
      if (!file.read(reinterpret_cast<char*>(&x), sizeof(x))) refuse("could not read the inputs");
      return x;
    });
  }
  return inputs;
}

reference::Answer answer_to(harness::Inputs inputs, bool signless) {
  for (harness::Tensor* tensor : {&inputs.q, &inputs.k, &inputs.v}) {
    if (signless) tensor->transform([](const harness::Index& /*at*/, float x) { return std::abs(x); });
  }
  return reference::attend(inputs, 0x1p28);  // samples rows only of the problem that is timed
}

std::streamsize bytes_of(const harness::Tensor& tensor) { return std::ssize(tensor.bits) * 2; }

void judge(const json& request, json& reply) {
  const harness::Inputs inputs = inputs_of(request);
  harness::Output output{.o = inputs.q};
  std::ifstream file(request["o"].get<std::string>(), std::ios::binary);
  if (!file.read(reinterpret_cast<char*>(output.o.bits.data()), bytes_of(output.o))) refuse("it has left no O");

  const harness::Rule rule = request["exact"] ? harness::Rule::exact : harness::Rule::approximate;
  const reference::Answer answer = answer_to(inputs, request["signless"]);
  if (harness::check(output, answer, rule).outcome != harness::Outcome::passed)
    reply["wrong"] = record(wrong_rows(output, answer, rule), output.o.shape);
}

void run(const json& request, const harness::Machine& machine, json& reply) {
  harness::Trial trial(machine, inputs_of(request), steps::placement_on(machine));
  const steps::Loaded loaded(request["library"].get<std::string>());
  const auto attention = [&](const Problem& problem) { loaded.call(machine, problem); };

  harness::Output output;
  reply["counts"] = count(request, [&] { output = trial.observe(attention); });
  if (!output.stray_write.empty()) refuse("out of range: the kernel wrote ", output.stray_write);
  std::ofstream(request["o"].get<std::string>(), std::ios::binary)
      .write(reinterpret_cast<const char*>(output.o.bits.data()), bytes_of(output.o));
  if (request["do"] != "time") return;

  const harness::Gpu& gpu = *harness::as_gpu(machine);
  harness::Rotation problems(gpu, trial.problem());
  const std::array<harness::Contender, 1> call{[&] { attention(problems.next()); }};
  reply["seconds"] = harness::time_contenders(gpu, call, {}).front().median;
}

void serve(const json& request, json& reply) {
  if (request["do"] == "judge") return judge(request, reply);

  // The warps run in a fixed order, so a fault always shows as the same finding.
  const harness::Opened opened = harness::open_machine({request["backend"], request["arch"]});
  const Device& device = opened.machine->backend().device();
  reply = {{"device", device.name}, {"sm", device.sm}};
  if (request["do"] == "compile") compile(request, *opened.machine);
  if (request["do"] == "probe") probe(request, reply);
  if (request["do"] == "run" || request["do"] == "time") run(request, *opened.machine, reply);
}

}  // namespace
}  // namespace flashladder::labs

int main(int count, char** arguments) try {
  if (count != 3) flashladder::refuse("this program is for ./run lab check");
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);  // what a kernel prints before a crash must not be lost
  nlohmann::json reply = nlohmann::json::object();
  try {
    flashladder::labs::serve(nlohmann::json::parse(std::ifstream(arguments[1])), reply);
  } catch (const std::bad_alloc&) {
    reply["error"] = "memory: it asks for more than a check allows";
  } catch (const flashladder::harness::OutOfMemory& error) {
    reply["error"] = flashladder::sentence("memory: ", error.what());
  } catch (const flashladder::Error& error) {
    reply["error"] = error.what();
  }
  std::ofstream(arguments[2]) << reply.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
