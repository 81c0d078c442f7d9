// bench._harness: the C++ harness, for the commands peers and model. _harness.pyi describes each function.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <optional>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "api/validate.h"
#include "base/refuse.h"
#include "cli/files/atomic_write.h"
#include "cli/files/replacing.h"
#include "cli/json.h"
#include "cli/request.h"
#include "cli/result_tables.h"
#include "cli/spelling.h"
#include "cli/sweep.h"
#include "emulator/emulator.h"
#include "harness/check_gradients.h"
#include "harness/hard_inputs.h"
#include "harness/rotation.h"

namespace flashladder {
namespace {

namespace nb = nanobind;
namespace fs = std::filesystem;
using namespace harness;
using namespace nb::literals;
using HostArray = nb::ndarray<nb::c_contig, nb::device::cpu>;  // of fp16, bf16, or FP8 as bytes
using Strings = std::vector<std::string>;

Opened open_device(bool gpu) { return open_machine({gpu ? "gpu" : "emulator"}); }

template <class T>
T field(nb::handle object, const char* name) {
  return nb::cast<T>(object.attr(name));
}

/// The result is empty if the array is no tensor of attention.
Tensor tensor_from(const HostArray& array) {
  if (array.ndim() != 4 || array.itemsize() > 2) return {};
  const std::int64_t* sizes = array.shape_ptr();
  const Shape shape{sizes[0], sizes[1], sizes[2], sizes[3]};
  const auto bits = [&]<class T>(const T* data) { return std::vector<std::uint16_t>(data, data + array.size()); };
  if (array.itemsize() == 1) return {shape, DType::fp8, bits(static_cast<const std::uint8_t*>(array.data()))};
  const bool bf16 = array.dtype().code == static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat);
  return {shape, bf16 ? DType::bf16 : DType::fp16, bits(static_cast<const std::uint16_t*>(array.data()))};
}

/// Whether a contender returned a result of the right shape, and of the right type for inputs of `dtype`.
bool fits(const Tensor& result, const Shape& shape, DType dtype) {
  return result.shape == shape && result.dtype == output_of(dtype);
}

Verdict misfit() { return {Outcome::failed, "its result has the wrong shape or type", NAN, NAN, NAN, NAN, NAN}; }

// In the three functions below, `problem` is a Problem of problems.py.

Workload workload_from(nb::handle problem) {
  const auto size = [&](const char* name) { return field<std::optional<std::int64_t>>(problem, name).value_or(0); };
  const cli::Options options{.batch = size("batch"),
                             .heads = size("heads"),
                             .kv_heads = size("kv_heads"),
                             .seq = size("seq"),
                             .seq_k = size("seq_k"),
                             .dim = size("dim"),
                             .dtype = cli::dtype_from(field<std::string>(problem, "dtype")),
                             .mask = field<bool>(problem, "causal") ? Mask::causal : Mask::none,
                             .pass = field<bool>(problem, "backward") ? Pass::backward : Pass::forward};
  Workload workload = cli::workload_from(options, {});
  if (const auto window = field<std::optional<std::array<std::int64_t, 2>>>(problem, "window")) {
    workload.window = {window->front(), window->back()};
  }
  std::tie(workload.key_start, workload.key_end) =
      field<std::tuple<std::vector<std::int32_t>, std::vector<std::int32_t>>>(problem, "key_range");
  if (field<bool>(problem, "deterministic")) workload.pass = Pass::deterministic_backward;
  workload.dropout_p = field<float>(problem, "dropout");
  workload.dim_v = size("dim_v");
  workload.softcap = field<float>(problem, "softcap");
  workload.sinks = field<bool>(problem, "sinks");
  if (field<bool>(problem, "bias")) {
    workload.bias = Shape{1, workload.heads, workload.seq_q, workload.seq_k};
    workload.bias_type = workload.dtype == DType::bf16 ? BiasType::bf16 : BiasType::fp16;
  }
  return workload;
}

files::Inputs read_file(nb::handle problem) {
  const auto path = field<fs::path>(problem, "file");
  files::ReadOptions options{
      {}, cli::dtype_from(field<std::string>(problem, "dtype")), field<Strings>(problem, "tensors")};
  if (const auto layout = field<std::string>(problem, "layout"); !layout.empty())
    options.layout = layout == "bshd" ? files::Layout::bshd : files::Layout::bhsd;
  files::Inputs read = files::read_inputs(path, options);
  if (!read.key_start.empty() || !read.key_end.empty() || !read.seq_lens.empty())
    refuse(path.string(), " has key ranges or seq_lens, which only ladder takes");
  if (read.q.bits.empty() || read.k.bits.empty()) refuse(path.string(), " has no queries or no keys");
  return read;
}

Inputs inputs_for(nb::handle problem, Workload workload) {
  const auto kind = field<std::string>(problem, "inputs");
  if (kind == "normal") return normal_inputs(workload);
  const bool fp8 = workload.dtype == DType::fp8;
  if (fp8) workload.dtype = DType::bf16;
  Inputs inputs{.mask = workload.mask};
  if (kind == "file") {
    const files::Inputs read = read_file(problem);
    inputs.q = repeated(read.q, workload.q_shape());
    inputs.k = repeated(read.k, workload.k_shape());
    inputs.v = repeated(read.v, workload.k_shape());
  } else {
    inputs = normal_inputs(workload);
    change_inputs(inputs, kind);
  }
  if (fp8) quantize_with_one_descale(inputs);
  return inputs;
}

/// A problem's inputs in host memory, and the checks of what contenders make of them.
class Referee {
 public:
  Referee(nb::handle problem, bool gpu)
      : gpu_(gpu),
        standard_normal_(field<std::string>(problem, "inputs") == "normal"),
        quantising_(field<bool>(problem, "quantising")),
        workload_(workload_from(problem)),
        inputs_(inputs_for(problem, workload_)) {
    use_dropout_seed(std::nullopt);
    check_score_range(inputs_, answer_, workload_.pass != Pass::forward);
    if (workload_.pass == Pass::forward) return;
    d_o_ = normal_d_o(inputs_);
    sampled_d_o_ = only_rows_of(answer_, d_o_);
  }

  void use_dropout_seed(std::optional<std::uint64_t> seed) {
    inputs_.dropout_p = seed ? workload_.dropout_p : 0;
    inputs_.dropout_seed = seed.value_or(0);
    // The gradients take far longer to check than O, so they get the smallest sample.
    answer_ = reference::attend(inputs_, workload_.pass == Pass::forward ? reference::kDefaultBudget : 0);
  }

  [[nodiscard]] nb::list tensors() const {
    nb::list all;
    for (const Tensor* tensor : {&inputs_.q, &inputs_.k, &inputs_.v, &d_o_, &sampled_d_o_}) {
      if (tensor->bits.empty()) break;
      const auto [batch, heads, seq, dim] = tensor->shape;
      const nb::ndarray<nb::pytorch, std::int16_t> bits(const_cast<std::uint16_t*>(tensor->bits.data()),
                                                        {tensor->bits.size()}, nb::find(this));
      all.append(nb::make_tuple(nb::cast(bits).attr("view")(batch, heads, seq, dim), tensor->descale({})));
    }
    return all;
  }

  [[nodiscard]] std::vector<float> bias() const { return inputs_.bias ? inputs_.bias->values : std::vector<float>(); }
  [[nodiscard]] const std::vector<float>& sinks() const { return inputs_.sinks; }

  [[nodiscard]] Rung rung(const std::string& name, bool ours) const {
    Workload in_kernel = workload_;
    if (quantising_) in_kernel.dtype = DType::fp8;
    Rung rung = ours ? rung_or_reason(open_device(gpu_).machine->backend(), in_kernel, name) : Rung{name, name};
    if (ours && quantising_) rung.exact = false;
    rung.is_step = true;  // it allocates its own workspace
    return rung;
  }

  [[nodiscard]] Verdict verdict(const Rung& rung, const std::vector<HostArray>& results) const {
    const Rule rule = rung.exact ? Rule::exact
                      : quantising_
                          ? Rule::quantized
                          : rule_for(open_device(gpu_).machine->backend().find(rung.runs), inputs_, standard_normal_);
    BackwardOutput output{.forward = {tensor_from(results.at(0))}};
    const DType dtype = workload_.dtype;
    Verdict of_o = fits(output.forward.o, workload_.o_shape(), dtype) ? check(output.forward, answer_, rule) : misfit();
    if (results.size() == 1 || !of_o.reason.empty()) return of_o;
    output.dq = tensor_from(results.at(1));
    output.dk = tensor_from(results.at(2));
    output.dv = tensor_from(results.at(3));
    if (!fits(output.dq, inputs_.q.shape, dtype) || !fits(output.dk, inputs_.k.shape, dtype) ||
        !fits(output.dv, inputs_.v.shape, dtype)) {
      return misfit();
    }
    if (inputs_.bias) {
      const Tensor d_bias = tensor_from(results.at(4));
      if (!fits(d_bias, inputs_.bias->shape, dtype)) return misfit();
      auto& values = output.d_bias.emplace();
      for (const std::uint16_t bits : d_bias.bits) values.push_back(reference::decode(bits, dtype));
    }
    return check_gradients(output, inputs_, sampled_d_o_);
  }

  [[nodiscard]] std::string record(std::vector<Rung> rungs) const {
    return cli::cell_record({workload_, answer_.rows_per_head, std::move(rungs)}).dump();
  }

 private:
  bool gpu_, standard_normal_, quantising_;
  Workload workload_;
  Inputs inputs_;
  reference::Answer answer_;
  Tensor d_o_, sampled_d_o_;
};

Verdict check_causal(const std::array<HostArray, 4>& qkvo, std::optional<float> scale,
                     const std::vector<std::int32_t>& key_start, const std::array<std::vector<float>, 3>& descales) {
  Inputs inputs{tensor_from(qkvo[0]), tensor_from(qkvo[1]), tensor_from(qkvo[2]), scale, Mask::causal, {}, key_start};
  std::tie(inputs.q.descales, inputs.k.descales, inputs.v.descales) = std::tie(descales[0], descales[1], descales[2]);
  const Output output{tensor_from(qkvo[3])};
  return fits(output.o, inputs.q.shape, inputs.q.dtype) ? check(output, reference::attend(inputs), Rule::exact)
                                                        : misfit();
}

nb::tuple count_paths([[maybe_unused]] const nb::callable& work) {
#if FLASHLADDER_HAS_EMULATOR
  emulation::Counts counts;
  const emulation::Scope scope({.counts = &counts});
  const nb::object result = work();
  nb::dict paths;
  paths["softmax_tiles"] = counts.softmax_tiles;
  paths["rescales"] = counts.rescales;
  paths["fallbacks"] = counts.fallbacks;
  paths["redone_tiles"] = counts.redone_tiles;
  return nb::make_tuple(result, paths);
#else
  refuse("only the emulator counts, and this flashladder was built without it");
#endif
}

void bind_checking(nb::module_& module) {
  nb::class_<Verdict>(module, "Verdict")
      .def_prop_ro("failed", [](const Verdict& verdict) { return verdict.outcome == Outcome::failed; })
      .def_ro("worst_head", &Verdict::worst_head)
      .def_ro("allowance_used", &Verdict::allowance_used);
  nb::class_<Rung>(module, "Rung")
      .def_ro("skipped", &Rung::skipped)
      .def_ro("workspace_bytes", &Rung::workspace_bytes)
      .def_rw("runs", &Rung::runs)
      .def_rw("verdict", &Rung::verdict)
      .def_rw("timing", &Rung::timing);
  nb::class_<Referee>(module, "Referee")
      .def(nb::init<nb::handle, bool>())
      .def("tensors", &Referee::tensors)
      .def("bias", &Referee::bias)
      .def("sinks", &Referee::sinks)
      .def("rung", &Referee::rung)
      .def("use_dropout_seed", &Referee::use_dropout_seed, "seed"_a.none())
      .def("verdict", &Referee::verdict)
      .def("record", &Referee::record);
  module.def("check_causal", check_causal, "qkvo"_a, "scale"_a.none(), "key_start"_a, "descales"_a);
  module.def("count_paths", count_paths);
  module.def("problem_text", [](nb::handle problem) { return workload_from(problem).text(); });
  module.def("describe_file", [](nb::handle problem) {
    const files::Inputs read = read_file(problem);
    const Shape& q = read.q.shape;
    return std::tuple{q.batch, q.heads, q.seq, read.k.shape.seq, q.dim, read.notes};
  });
  module.def("paper_grid", [](const std::vector<std::int64_t>& dims, const std::vector<std::int64_t>& lengths) {
    nb::list cells;
    for (const Workload& w : cli::paper_grid(DType::fp16, lengths.empty() ? cli::kPaperLengths : lengths, dims)) {
      cells.append(nb::make_tuple(w.batch, w.heads, w.seq_q, w.dim, w.mask != Mask::none));
    }
    return cells;
  });
}

void bind_timing(nb::module_& module) {
  nb::enum_<Pace>(module, "Pace").value("burst", Pace::burst).value("sustained", Pace::sustained);
  nb::class_<TimingPlan>(module, "TimingPlan").def(nb::init<Pace, double>()).def_ro("pace", &TimingPlan::pace);
  nb::class_<Reading>(module, "Reading").def(nb::init<double>()).def_rw("seconds", &Reading::seconds);
  nb::class_<Timing>(module, "Timing").def_ro("median", &Timing::median);
  module.attr("GRID_TIME_LIMIT") = kGridTimeLimit;
  module.def("pace_text", cli::pace_text);
  module.def("time_on_gpu", [](double rest_seconds, const std::function<void()>& enqueue) {
    static const Opened opened = open_device(true);
    return as_gpu(*opened.machine)->time(rest_seconds, enqueue);
  });
  module.def("rotated_copies", rotated_copies);
  module.def("time_in_rounds", [](const std::vector<Stopwatch>& contenders, const TimingPlan& plan, bool gpu) {
    return time_in_rounds(as_gpu(*open_device(gpu).machine), contenders, plan);
  });
  module.def("speedup", [](const Timing& kernel, const Timing& baseline) {
    const Speedup speedup = speedup_of(kernel, baseline);
    return std::tuple{speedup.value, cli::speedup_text(speedup), cli::margin_text(speedup)};
  });
}

void bind_command_line(nb::module_& module) {
  module.def("count_from", cli::count_from, "text"_a, "least"_a = 1);
  module.def("number_from", cli::number_from);
  module.def("names_from", cli::names_from);
  module.def("dtype_from", [](const std::string& text) { return std::string(name_of(cli::dtype_from(text))); });

  module.attr("MARGIN_LEGEND") = cli::kMarginLegend;
  module.def("machine_text", [](bool gpu) { return cli::machine_text(*open_device(gpu).machine); });
  module.def("table_text", [](const Strings& titles, const std::vector<Strings>& rows) {
    std::vector<cli::Table::Column> columns;
    for (const std::string& title : titles) {
      columns.push_back({title, columns.empty() || title.empty() ? cli::Table::Align::left : cli::Table::Align::right});
    }
    cli::Table table(std::move(columns));
    for (const Strings& row : rows) table.add(row);
    return table.text();
  });

  module.def("check_output", [](const fs::path& json, const std::vector<fs::path>& inputs) {
    for (const fs::path& input : inputs) cli::check_outputs({.input = input, .json = json});
    cli::check_outputs({.json = json});
  });
  module.def("check_layer_output", [](const fs::path& path) { files::check_destination(path, files::Kind::layer); });
  module.def("write_atomically", [](const fs::path& path, const nb::bytes& contents) {
    files::write_atomically(path, {contents.c_str(), contents.size()});
  });
  module.def(
      "document",
      [](const char* command, const nb::bytes& contents, bool gpu, std::optional<Pace> pace) {
        return cli::document(command, *open_device(gpu).machine, pace, cli::Json::parse(contents.c_str()));
      },
      "command"_a, "contents"_a, "gpu"_a, "pace"_a.none());
  module.def("with_dash_as_stdout", [](const nb::callable& work) {
    const files::DashIsStdout dash;
    return work();
  });
}

}  // namespace

NB_MODULE(_harness, module) {
  bind_checking(module);
  bind_timing(module);
  bind_command_line(module);
}

}  // namespace flashladder
