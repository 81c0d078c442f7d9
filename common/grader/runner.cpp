// The labs' way into harness/steps:  flashladder_lab_runner REQUEST.json [DESCRIPTOR]
//
// runs.py writes the request, and reads the reply from the descriptor. The student's code runs in a child process,
// which does not have that descriptor. Without one, the code runs in this process, for a debugger.
#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iostream>

#include <nlohmann/json.hpp>
#include <pthread.h>
#include <unistd.h>

#include "base/refuse.h"
#include "emulator/count_keys.h"
#include "emulator/cuda/buffers.h"
#include "harness/steps/debugger.h"
#include "harness/steps/race.h"

namespace flashladder::steps {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

int reply_descriptor = -1;

// ---- Requests ----

Function function_of(const json& request) {
  const auto signature = std::ranges::find(kSignatures, request["function"].get<std::string>(), &Signature::name);
  if (signature == kSignatures.end()) refuse("a lab cannot ask for ", request["function"].dump());
  return signature->function;
}

/// The warps run in a fixed order, so a fault always shows as the same finding.
harness::MachineChoice machine_of(const json& request) { return {request["backend"], request["arch"]}; }

Compiled compiled_of(const json& request) {
  Compiled compiled{function_of(request), request["library"].get<std::string>()};
  for (const json& kernel : request["kernels"]) compiled.kernels.push_back({kernel["name"], kernel["registers"]});
  return compiled;
}

/// Standard normal, unless the request names a file with the tensors as floats.
Case case_of(const json& request) {
  const Function function = function_of(request);
  const bool backward = function == Function::attention_backward;
  harness::Inputs inputs =
      harness::normal_inputs(workload_for(function, {.batch = request["batch"],
                                                     .heads = request["heads"],
                                                     .seq_q = request["seq"],
                                                     .seq_k = request["seq"],
                                                     .dim = request["dim"],
                                                     .mask = request["causal"] ? Mask::causal : Mask::none}));
  Tensor d_o = backward ? harness::normal_d_o(inputs) : Tensor{};
  if (request.contains("inputs")) {
    std::ifstream file(request["inputs"].get<std::string>(), std::ios::binary);
    for (Tensor* tensor : {&inputs.q, &inputs.k, &inputs.v, &d_o}) {
      if (tensor->bits.empty()) continue;
      tensor->transform([&](const harness::Index& /*at*/, float x) {
        if (!file.read(reinterpret_cast<char*>(&x), sizeof(x))) refuse("could not read the inputs");
        return x;
      });
    }
  }
  Case problem(function, std::move(inputs), d_o, 0x1p28);  // samples rows only of the problem that is timed
  problem.signless = request["signless"];
  return problem;
}

// ---- Replies ----

/// JSON has no NaN, so the numbers are strings.
json record(const std::vector<double>& numbers) {
  json texts = json::array();
  for (const double x : numbers) texts.push_back(std::isfinite(x) ? json(x).dump() : sentence(x));
  return texts;
}

json record(const WrongRows& wrong, std::int64_t heads) {
  json rows;
  for (const reference::Index& at : wrong.rows) rows.push_back(at.row);
  const reference::Index& first = wrong.rows.front();
  return {{"tensor", wrong.tensor},
          {"text", ""},
          {"head", first.batch * heads + first.head},
          {"row", first.row},
          {"o", record(wrong.got)},
          {"due", record(wrong.due)},
          {"rows", rows},
          {"largest_error", wrong.largest_error},
          {"key_tile", wrong.key_tile ? json(*wrong.key_tile) : json()},
          {"factor", wrong.factor() ? json(*wrong.factor()) : json()}};
}

json record(const Result& result, const json& request) {
  // process.py has set the limits that send these, so it says what they mean.
  if (result.signal == SIGXCPU || result.signal == SIGXFSZ || result.signal == SIGKILL) std::raise(result.signal);

  json reply;
  for (const auto& [key, member, written_for] : emulation::kCountKeys) reply["counts"][key] = result.counts.*member;
  for (const WrongRows& wrong : result.wrong) reply["wrong"].push_back(record(wrong, request["heads"]));
  if (!result.wrong.empty()) reply["wrong"][0]["text"] = result.verdict.reason;
  if (!result.wrong.empty() || result.verdict.outcome == harness::Outcome::passed) return reply;
  reply["error"] = result.verdict.reason;
  reply["finding"] = result.finding.empty() ? "error" : result.finding;
  return reply;
}

// ---- What can be asked ----

json card(const json& request) {
  const harness::Opened opened = harness::open_machine(machine_of(request));
  const Device& device = opened.machine->backend().device();
  return {{"device", device.name}, {"sm", device.sm}};
}

json compile(const json& request) {
  const Target target = target_of(*harness::open_machine(machine_of(request)).machine);
  fs::path library = request["library"].get<std::string>();
  Compiler compiler(target,
                    {.debug = request["debug"],
                     .probe = request["probe"].get<std::string>(),
                     .nvcc = request["nvcc"] ? chosen_nvcc() : ""},
                    library.parent_path());
  const Step step{request["file"].get<std::string>(), function_of(request)};
  Compiled compiled = compiler.compile({&step, 1}).front();
  if (!compiled.error.empty()) refuse(compiled.error);
  fs::copy_file(compiled.library, library, fs::copy_options::overwrite_existing);
  if (!target.gpu) {
    fs::copy_file(compiled.library.replace_extension("ii"), library.replace_extension("ii"),  // for screening.py
                  fs::copy_options::overwrite_existing);
  }
  json kernels = json::array();
  for (const auto& [name, registers, spilled_bytes, local_bytes, shared_bytes] : compiled.kernels) {
    kernels.push_back({{"name", name}, {"registers", registers}, {"spilled_bytes", spilled_bytes}});
  }
  return {{"kernels", kernels}, {"no_nvcc", compiled.no_nvcc}};
}

/// A lab's probe.cuh defines lab_probe(in, out), which returns how many numbers it has written.
json probe(const json& request) {
  struct Probed {
    emulation::Counts counts;
    std::size_t written = 0;
    std::array<float, 1 << 16> out{};
  };
  const Shared<Probed> probed;
  const auto work = [&] {
    const harness::Opened opened = harness::open_machine(machine_of(request));
    auto* const function =
        reinterpret_cast<int (*)(const float*, float*)>(load_symbol(compiled_of(request), "lab_probe"));
    const std::vector<float> in = request["in"];
    std::vector<float> out(probed->out.size(), NAN);
    if constexpr (harness::kHasEmulator) {
      const std::vector<cuda::GlobalBuffer> buffers{{in.data(), in.size() * sizeof(float), "in", true, true},
                                                    {out.data(), out.size() * sizeof(float), "out", false, true}};
      const auto call = [&] { probed->written = function(in.data(), out.data()); };
      probed->counts = count(request["signless"], [&] { cuda::with_buffers(buffers, call); });
    }
    std::ranges::copy(out, probed->out.begin());
  };
  const Ending ending = reply_descriptor < 0 ? ending_of(work) : run_apart(0, work);
  if (!ending.cause.empty()) return record(failure(ending), request);
  json reply = record({.counts = probed->counts}, request);
  const auto out = std::span(probed->out).first(std::min(probed->written, probed->out.size()));
  reply["out"] = record(std::vector<double>(out.begin(), out.end()));
  return reply;
}

json run(const json& request) {
  using harness::Rule;
  const Compiled compiled = compiled_of(request);
  const Case problem = case_of(request);
  const Rule rule = request["fp8"] ? Rule::quantized : request["exact"] ? Rule::exact : Rule::approximate;
  Candidate candidate = candidate_of({.rule = rule}, compiled, machine_of(request), 0);
  candidate.tile = {request["tile"][0], request["tile"][1]};
  if (request["do"] == "count") {
    candidate.load = [&](const harness::Machine& machine) { return load(machine, compiled, true); };
    candidate.tile = {};
  }
  if (reply_descriptor < 0) {
    const harness::Opened opened = harness::open_machine(candidate.machine);
    count(problem.signless, [&] { PlacedCase(*opened.machine, problem).solve(candidate.load(*opened.machine)); });
    return {};
  }

  json reply = record(check_apart(candidate, {&problem, 1}), request);
  if (request["do"] != "time" || reply.contains("error") || reply.contains("wrong")) return reply;
  const auto time = time_apart({&candidate, 1}, problem, {}, [](const std::string& /*doing*/) {}).front();
  if (const auto* timing = std::get_if<harness::Timing>(&time)) return {{"seconds", timing->median}};
  return record(std::get<Result>(time), request);
}

json debugger(const json& request) {
  Stop stop{request["file"].get<std::string>(), request["line"], request["finding"]};
  if (!request["block"].is_null()) stop.block = request["block"].get<std::array<int, 3>>();
  if (!request["thread"].is_null()) stop.thread = request["thread"].get<std::array<int, 3>>();
  return {{"text", debugger_text(request["program"], stop, compiled_of(request).library.parent_path())}};
}

json serve(const json& request) try {
  if (request["do"] == "card") return card(request);
  if (request["do"] == "compile") return compile(request);
  if (request["do"] == "probe") return probe(request);
  if (request["do"] == "debugger") return debugger(request);
  return run(request);
} catch (const Error& error) {
  return {{"error", error.what()}, {"finding", "error"}};
}

}  // namespace
}  // namespace flashladder::steps

int main(int count, char** arguments) try {
  using namespace flashladder::steps;
  if (count != 2 && count != 3) flashladder::refuse("this program is for ./run lab check");
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);  // what a kernel prints before a crash must not be lost
  if (count == 3) {
    reply_descriptor = std::stoi(arguments[2]);
    pthread_atfork(nullptr, nullptr, [] { close(reply_descriptor); });
  }
  const json reply = serve(json::parse(std::ifstream(arguments[1])));
  if (count == 2) {
    if (reply.contains("error")) std::cerr << reply["error"].get<std::string>() << '\n';
    return 0;
  }
  const std::string text = reply.dump(-1, ' ', false, json::error_handler_t::replace);
  return write(reply_descriptor, text.data(), text.size()) == std::ssize(text) ? 0 : 2;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
