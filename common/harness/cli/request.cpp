#include "harness/cli/request.h"

#include <algorithm>
#include <bit>
#include <filesystem>
#include <iostream>
#include <thread>
#include <utility>

#include <unistd.h>

#include "api/validate.h"
#include "base/refuse.h"
#include "harness/cli/on_demand.h"
#include "harness/cli/table.h"
#include "harness/files/atomic_write.h"
#include "harness/placed.h"

namespace flashladder::cli {
namespace {

using namespace harness;

const Workload kEmulatorDefault{.batch = 1, .heads = 2, .seq_q = 512, .dim = 128};

bool same_file(const std::string& a, const std::string& b) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (a.empty() || b.empty() || fs::is_directory(a, ignored) || fs::is_other(a, ignored)) return false;
  return fs::weakly_canonical(fs::absolute(a)) == fs::weakly_canonical(fs::absolute(b));
}

/// A rough guess, good to a small factor. Kernels work on whole tiles, and those without tensor cores are slower.
double emulator_seconds(const Backend& backend, const Workload& w, const std::vector<Rung>& rungs) {
  constexpr double kCudaCoreFlopsPerCore = 4e8, kTensorCoreFlopsPerCore = 1.5e9;
  const auto padded = [](std::int64_t length) { return std::max<std::int64_t>(1, (length + 127) / 128) * 128; };
  Workload tiles = w;
  tiles.seq_q = padded(w.seq_q);
  tiles.seq_k = padded(w.seq_k);
  tiles.dim = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(w.dim, 64))));

  double seconds = 0;
  for (const Rung& rung : rungs) {
    if (rung.left_out()) continue;
    seconds += tiles.flops() / (backend.find(rung.runs).stage < 2 ? kCudaCoreFlopsPerCore : kTensorCoreFlopsPerCore);
  }
  return seconds / std::max(1U, std::thread::hardware_concurrency());
}

void refuse_if_slow(const Backend& backend, const Workload& workload, const std::vector<Rung>& rungs, bool from_file) {
  constexpr double kPatience = 120, kQuick = 20;  // seconds
  const double seconds = emulator_seconds(backend, workload, rungs);
  if (seconds <= kPatience) return;

  Workload small = workload;
  while (emulator_seconds(backend, small, rungs) > kQuick) {
    std::int64_t& longer = small.seq_q > small.seq_k ? small.seq_q : small.seq_k;
    std::int64_t& halved = small.batch > 1 ? small.batch : small.heads > 1 ? small.heads : longer;
    halved = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(halved - 1)));
  }
  if (small.seq_q < workload.seq_q && workload.seq_q == workload.seq_k) small.seq_k = small.seq_q;
  small.kv_heads = small.heads;
  const std::string flags = sentence("--batch ", small.batch, " --heads ", small.heads, " --seq ", small.seq_q,
                                     small.seq_k == small.seq_q ? "" : sentence(" --seq-k ", small.seq_k));
  refuse("the emulator would take about ", duration_text(seconds), "; try ",
         from_file ? "tensors of " + small.text() : flags, ", or insist with --force");
}

}  // namespace

Workload workload_from(const Options& options, const Workload& usual) {
  const auto given_or = [](std::int64_t given, std::int64_t otherwise) { return given != 0 ? given : otherwise; };
  const std::int64_t heads = given_or(options.heads, std::max(usual.heads, options.kv_heads));
  const std::int64_t seq = given_or(options.seq, usual.seq_q);
  return {.batch = given_or(options.batch, usual.batch),
          .heads = heads,
          .kv_heads = given_or(options.kv_heads, heads),
          .seq_q = seq,
          .seq_k = given_or(options.seq_k, seq),
          .dim = given_or(options.dim, usual.dim),
          .dtype = options.dtype.value_or(DType::fp16),
          .mask = options.mask,
          .scale = options.scale};
}

void refuse_if_tensors_do_not_fit(const Machine& machine, const Workload& w) {
  const double bytes = w.tensor_bytes();
  try {
    const Buffer room = machine.allocate(static_cast<std::size_t>(std::min(bytes, 0x1p62)));
  } catch (const OutOfMemory&) {
    refuse("q, k, v and o", w.pass == Pass::forward ? "" : " with their gradients", " take ", bytes_text(bytes),
           ", and ", machine.backend().device().name, " has less free");
  }
}

void say_that_there_is_no_gpu(const std::string& cause) {
  std::cerr << "No GPU to use (" << cause << "), so the emulator runs the kernels.\n";
}

void check_outputs(const Options& options) {
  for (const std::string& path : {options.json, options.csv, options.output}) {
    if (same_file(options.input, path)) refuse(path, " is the input, which would be lost; write to another file");
    for (const std::string& source : options.sources) {
      if (same_file(source, path)) refuse(path, " is a kernel's source, which would be lost; write to another file");
    }
    if (same_file(options.baseline, path)) refuse(path, " is the baseline, which would be lost; write to another file");
  }
  if (same_file(options.json, options.csv)) refuse("--json and --csv name the same file");
  if (!options.json.empty()) files::check_writable(options.json);
  if (!options.csv.empty()) files::check_writable(options.csv);
  if (!options.output.empty()) files::check_output_path(options.output);
}

static constexpr const char* kEraseLine = "\r\033[K";

ProgressLine::ProgressLine() : terminal_(isatty(STDERR_FILENO) != 0) {}
ProgressLine::~ProgressLine() { erase(); }

void ProgressLine::erase() const { std::cerr << (terminal_ ? kEraseLine : ""); }

void ProgressLine::show(const std::string& step) const {
  std::cerr << (terminal_ ? kEraseLine + step + " ..." : step + '\n');
}

Request prepare(const Options& options, const Opened& opened) {
  const Machine& machine = *opened.machine;
  const bool emulated = as_gpu(machine) == nullptr, from_file = !options.input.empty();
  for (const std::string& name : options.kernels) static_cast<void>(machine.backend().find(name));
  check_outputs(options);

  Request request;
  Workload workload = workload_from(options, emulated ? kEmulatorDefault : kGpuDefault);
  std::vector<std::string> notes;
  if (from_file) {
    files::Inputs read = files::read_inputs(options.input, options.layout, options.dtype);
    request.inputs = {std::move(read.q), std::move(read.k), std::move(read.v), options.scale, options.mask};
    request.arrangement = read.arrangement;
    notes = std::move(read.notes);
    workload = workload_of(request.inputs);
    workload.dtype = options.dtype.value_or(workload.dtype);
  }
  workload.pass = options.pass;
  if (workload.scores() == 0 && options.output.empty()) refuse(options.input, " has no queries or no keys to measure");
  request.rungs = choose_rungs(machine.backend(), workload, options.kernels);
  if (emulated && !options.force) refuse_if_slow(machine.backend(), workload, request.rungs, from_file);
  refuse_if_tensors_do_not_fit(machine, workload);
  require_kernels(machine.backend(), workload, request.rungs);

  if (!opened.no_gpu.empty()) say_that_there_is_no_gpu(opened.no_gpu);
  for (const std::string& note : notes) std::cerr << "Note: " << note << '\n';
  if (!from_file) {
    request.inputs = normal_inputs(workload);
  } else if (workload.dtype == DType::fp8) {
    std::cerr << "Note: quantised q, k and v to fp8, with a descale for each head\n";
    quantize(machine, request.inputs);
  }
  return request;
}

Ladder climb_with_progress(const Options& options, const Machine& machine, Request request) {
  const ProgressLine line;
  return climb(
      machine, std::move(request.inputs), options.input.empty(), std::move(request.rungs),
      [&](const std::string& step) { line.show(step); }, reference::kDefaultBudget, options.pass);
}

}  // namespace flashladder::cli
