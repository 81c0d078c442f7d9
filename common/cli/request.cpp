#include "cli/request.h"

#include <algorithm>
#include <bit>
#include <filesystem>
#include <iostream>
#include <thread>
#include <utility>

#include <unistd.h>

#include "api/validate.h"
#include "base/refuse.h"
#include "cli/files/replacing.h"
#include "cli/files/rounding_loss.h"
#include "cli/table.h"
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

bool is_an_array_in(const std::string& folder, const std::filesystem::path& path) {
  std::error_code missing;
  return path.extension() == ".npy" &&
         std::filesystem::equivalent(folder, std::filesystem::absolute(path).parent_path(), missing);
}

/// A rough guess, good to a small factor. Kernels work on whole tiles, and those without tensor cores are slower.
/// It takes no account of the tiles that a window or key ranges let a kernel skip.
double emulator_seconds(const Backend& backend, const Workload& w, const std::vector<Rung>& rungs) {
  constexpr double kCudaCoreFlopsPerCore = 4e8, kTensorCoreFlopsPerCore = 1.5e9;
  const auto padded = [](std::int64_t length) { return std::max<std::int64_t>(1, (length + 127) / 128) * 128; };
  const auto dim = std::bit_ceil(static_cast<std::uint64_t>(std::max<std::int64_t>(w.dim, 64)));
  const Workload tiles{.batch = w.batch,
                       .heads = w.heads,
                       .seq_q = padded(w.seq_q),
                       .seq_k = padded(w.seq_k),
                       .dim = static_cast<std::int64_t>(dim),
                       .mask = w.mask,
                       .pass = w.pass};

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
  refuse("the emulator would take about ", duration_text(seconds), from_file ? " for " + workload.text() : "", "; try ",
         from_file ? "tensors of " + small.text() : flags, ", or add --force to run it anyway");
}

/// The rows to run. Refuses a problem that is not worth starting.
std::vector<Rung> accepted_rungs(const Options& options, const Machine& machine, const Workload& workload) {
  std::vector<Rung> rungs = choose_rungs(machine.backend(), workload, options.kernels);
  const bool from_file = !options.input.empty(), measures = options.output.empty();
  if (as_gpu(machine) == nullptr && !options.force) refuse_if_slow(machine.backend(), workload, rungs, from_file);
  refuse_if_tensors_do_not_fit(machine, workload);
  if (measures && workload.useful_scores() == 0) refuse("no query sees a key in ", workload.text());
  return rungs;
}

Workload workload_from_headers(const Options& options, const files::InputHeaders& headers) {
  Workload workload = workload_from(options, {});
  workload.batch = headers.q.batch;
  workload.heads = headers.q.heads;
  workload.kv_heads = headers.k.heads;
  workload.seq_q = headers.q.seq;
  workload.seq_k = headers.k.seq;
  workload.dim = headers.q.dim;
  workload.dtype = headers.dtype;
  return workload;
}

double loss_between(const Tensor& exact, const Tensor& rounded) {
  files::RoundingLoss loss;
  for (std::int64_t row = 0; row < exact.rows(); ++row) {
    for (Index at = exact.index_of(row * exact.shape.dim); at.col < exact.shape.dim; ++at.col)
      loss.add(exact[at], rounded[at]);
    loss.end_row();
  }
  return loss.worst();
}

void quantize_with_note(const Machine& machine, Inputs& inputs, std::vector<std::string>& notes) {
  constexpr double kUsualLoss = 0x1p-4;  // only an underflow loses more
  double worst = 0;
  for (const auto& [name, tensor] : {std::pair{"q", &inputs.q}, {"k", &inputs.k}, {"v", &inputs.v}}) {
    Tensor fp8 = quantized(machine, *tensor);
    worst = std::max(worst, loss_between(*tensor, fp8));
    *tensor = std::move(fp8);
    if (worst <= kUsualLoss) continue;
    refuse(name, " has rows that are too small for fp8 beside the largest value of their head: quantising ",
           files::loss_text(worst), "; use --dtype bf16, which has a wider range");
  }
  notes.push_back("quantised q, k and v to fp8 with a descale for each head, which " + files::loss_text(worst));
}

/// --causal and --window count from the last of all keys. In a partly filled cache, the user may mean the last filled
/// one.
void refuse_if_ambiguous(const Workload& w) {
  if (!end_would_be_ambiguous(w.problem())) return;
  for (auto ends = w.key_end.begin(); ends != w.key_end.end(); ends += w.seq_q) {
    const std::int32_t filled = *std::max_element(ends, ends + w.seq_q);
    if (filled == w.seq_k) continue;
    refuse("key_end stops at ", filled, " of ", w.seq_k, " keys, so --causal and --window could count from either; ",
           "for a partly filled cache, save its lengths as seq_lens in place of key_end");
  }
}

Request request_from_file(const Options& options, const Machine& machine, std::vector<std::string>& notes) {
  const files::InputHeaders headers =
      files::open_inputs(options.input, {options.layout, options.dtype, options.tensors});
  Workload workload = workload_from_headers(options, headers);
  accepted_rungs(options, machine, workload);  // before gigabytes are unpacked

  files::Inputs read = headers.read();
  notes = std::move(read.notes);
  workload.key_start = std::move(read.key_start);
  workload.key_end = std::move(read.key_end);
  workload.seq_lens = std::move(read.seq_lens);
  refuse_if_ambiguous(workload);
  Request request{.inputs = inputs_of(workload, std::move(read.q), std::move(read.k), std::move(read.v)),
                  .rungs = accepted_rungs(options, machine, workload),  // key ranges can change the choice
                  .arrangement = read.arrangement};
  if (workload.useful_scores() == 0) notes.emplace_back("no query sees a key, so o is 0");
  if (workload.dtype == DType::fp8) quantize_with_note(machine, request.inputs, notes);
  return request;
}

Request request_from_flags(const Options& options, const Machine& machine) {
  const Workload workload = workload_from(options, as_gpu(machine) == nullptr ? kEmulatorDefault : kGpuDefault);
  std::vector<Rung> rungs = accepted_rungs(options, machine, workload);
  return {normal_inputs(workload), std::move(rungs)};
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
          .scale = options.scale,
          .pass = options.pass,
          .window = options.window};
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
    if (same_file(options.input, path) || is_an_array_in(options.input, path)) {
      refuse(path, " is the input, which would be lost; write to another file");
    }
    if (same_file(options.baseline, path)) refuse(path, " is the baseline, which would be lost; write to another file");
  }
  if (same_file(options.json, options.csv)) refuse("--json and --csv name the same file");
  if (!options.json.empty()) files::check_destination(options.json, files::Kind::result_json);
  if (!options.csv.empty()) files::check_destination(options.csv, files::Kind::result_csv);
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
  for (const std::string& name : options.kernels) static_cast<void>(machine.backend().find(name));
  check_outputs(options);

  std::vector<std::string> notes;
  Request request =
      options.input.empty() ? request_from_flags(options, machine) : request_from_file(options, machine, notes);
  if (!opened.no_gpu.empty()) say_that_there_is_no_gpu(opened.no_gpu);
  for (const std::string& note : notes) std::cerr << "Note: " << note << '\n';
  return request;
}

Ladder run_request(const Options& options, const Machine& machine, Request request) {
  const ProgressLine line;
  return check_and_time(
      machine, std::move(request.inputs), std::move(request.rungs), [&](const std::string& step) { line.show(step); },
      {.standard_normal = options.input.empty(), .pass = options.pass, .timing = options.timing(kTimeLimit)});
}

}  // namespace flashladder::cli
