// flashladder._native: the backends, for Python. Tensors arrive as DLPack capsules, so nothing links libtorch.
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>

#include "api/backend.h"
#include "api/validate.h"
#include "base/refuse.h"

#if FLASHLADDER_GPU
#include "base/cuda_check.h"
#endif

namespace flashladder {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using Array = nb::ndarray<>;
using MaybeArray = std::optional<Array>;

const Backend* find_backend([[maybe_unused]] bool gpu) {
#if FLASHLADDER_GPU
  if (gpu) return &gpu_backend();
#endif
#if FLASHLADDER_EMULATOR
  if (!gpu) return &emulator_backend();
#endif
  return nullptr;
}

const Backend& backend_for(const Array& tensor) {
  const bool gpu = tensor.device_type() == nb::device::cuda::value;
  if (!gpu && tensor.device_type() != nb::device::cpu::value) refuse("tensors must be on an NVIDIA GPU or on the CPU");
  const Backend* backend = find_backend(gpu);
  if (backend == nullptr) {
    refuse(gpu ? "CUDA tensors need the GPU kernels, and this flashladder was built without them; reinstall it with "
                 "nvcc of CUDA 12 or 13 on the PATH"
               : "CPU tensors run on the emulator, and this flashladder was built without it; move them to the GPU, "
                 "or install Boost.Context (libboost-context-dev) and reinstall flashladder");
  }
#if FLASHLADDER_GPU
  // The caller has made this the current device. But a new thread has no context yet, and the driver's calls need one.
  thread_local int has_context_on = -1;
  if (gpu && tensor.device_id() != has_context_on) {
    cuda_check(cudaSetDevice(tensor.device_id()), "could not use the tensors' GPU");
    has_context_on = tensor.device_id();
  }
#endif
  return *backend;
}

/// The caller has checked that the tensor has four axes, adjacent elements in a row, and a type that we take.
/// FP8 arrives as bytes, because older PyTorch cannot export it.
template <class Data>
View<Data> view_of(const Array& tensor) {
  const bool bf16 = tensor.dtype().code == static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat);
  const DType dtype = tensor.itemsize() == 1 ? DType::fp8 : bf16 ? DType::bf16 : DType::fp16;
  const std::int64_t* shape = tensor.shape_ptr();
  return {tensor.data(), dtype, Shape{shape[0], shape[1], shape[2], shape[3]},
          Strides{tensor.stride(0), tensor.stride(1), tensor.stride(2)}};
}

float* floats_of(const MaybeArray& tensor) { return tensor ? static_cast<float*>(tensor->data()) : nullptr; }

/// The caller has checked that the indices are int32, and on q's device.
KeyIndices indices_of(std::string_view name, const MaybeArray& indices, const Shape& q) {
  if (!indices) return {};
  const std::size_t axes = indices->ndim();
  const auto stride = [&](std::size_t from_last, std::int64_t extent) -> std::int64_t {
    if (from_last > axes || indices->shape(axes - from_last) == 1) return 0;
    if (std::cmp_not_equal(indices->shape(axes - from_last), extent)) {
      refuse("the ", name, " of key_range must broadcast to [batch, seq_q], which is [", q.batch, ", ", q.seq,
             "]; one value for each batch entry has the shape [batch, 1]");
    }
    return indices->stride(axes - from_last);
  };
  return {static_cast<const std::int32_t*>(indices->data()), stride(2, q.batch), stride(1, q.seq)};
}

/// The caller has checked that the bias has four axes and a type that we take.
std::optional<Bias> bias_of(const MaybeArray& tensor, const MaybeArray& only_if) {
  if (!tensor) return {};
  const View<const void> view = view_of<const void>(*tensor);
  const BiasType in_16_bits = view.dtype == DType::bf16 ? BiasType::bf16 : BiasType::fp16;
  const std::size_t bytes = tensor->itemsize();
  return Bias{.data = view.data,
              .type = bytes == 2 ? in_16_bits : (bytes == 1 ? BiasType::boolean : BiasType::fp32),
              .shape = view.shape,
              .strides = view.strides,
              .key_stride = tensor->stride(3),
              .only_if = only_if ? static_cast<const bool*>(only_if->data()) : nullptr};
}

/// What exported() in _operator.py gives. problem_of() has the names.
using Options =
    std::tuple<int, std::optional<float>, MaybeArray, MaybeArray, MaybeArray, std::int64_t, std::int64_t, MaybeArray,
               MaybeArray, float, MaybeArray, bool, MaybeArray, MaybeArray, float, MaybeArray, MaybeArray>;

Problem problem_of(const Array& q, const Array& k, const Array& v, const Array& o, float* lse, const Options& options) {
  const auto& [mask, scale, q_descale, k_descale, v_descale, left, right, start, end, dropout_p, seed, fp8, seq_lens,
               bias, softcap, sinks, needs_bias] = options;
  const View<const void> queries = view_of<const void>(q);
  const Problem problem{.q = queries,
                        .k = view_of<const void>(k),
                        .v = view_of<const void>(v),
                        .o = view_of<void>(o),
                        .lse = lse,
                        .scale = scale,
                        .mask = static_cast<Mask>(mask),
                        .descales = {floats_of(q_descale), floats_of(k_descale), floats_of(v_descale)},
                        .window = {left, right},
                        .key_range = {indices_of("start", start, queries.shape), indices_of("end", end, queries.shape)},
                        .dropout = {dropout_p, seed ? static_cast<const std::uint64_t*>(seed->data()) : nullptr},
                        .fp8 = fp8,
                        .seq_lens = seq_lens ? static_cast<const std::int32_t*>(seq_lens->data()) : nullptr,
                        .bias = bias_of(bias, needs_bias),
                        .softcap = softcap,
                        .sinks = floats_of(sinks)};
  refuse_ambiguous_mask(problem);
  return problem;
}

/// Asks PyTorch for the workspace, if the kernel needs one. The memory is ours for as long as the result lives.
Array new_workspace(const nb::callable& allocate, std::size_t bytes) {
  return bytes == 0 ? Array() : nb::cast<Array>(allocate(bytes));
}

Launch launch_of(std::string_view kernel, std::uintptr_t stream, const Array& workspace) {
  return {kernel, reinterpret_cast<CUstream_st*>(stream), workspace.data(), workspace.nbytes()};
}

void forward(const Array& q, const Array& k, const Array& v, const Array& o, const MaybeArray& lse,
             const Options& options, std::string_view kernel, std::uintptr_t stream, const nb::callable& allocate) {
  const Backend& backend = backend_for(q);
  const ForwardPlan plan = backend.plan(problem_of(q, k, v, o, floats_of(lse), options), kernel);
  const Array workspace = new_workspace(allocate, plan.workspace_bytes);
  const nb::gil_scoped_release unlocked;
  backend.run(plan, launch_of(kernel, stream, workspace));
}

void backward(const std::array<Array, 10>& tensors, const MaybeArray& d_bias, const MaybeArray& d_sinks,
              const Options& options, bool deterministic, std::string_view kernel, std::uintptr_t stream,
              const nb::callable& allocate) {
  const auto& [q, k, v, o, d_o, dq, dk, dv, lse, d_lse] = tensors;
  const Backend& backend = backend_for(q);
  const BackwardProblem problem{.forward = problem_of(q, k, v, o, static_cast<float*>(lse.data()), options),
                                .d_o = view_of<const void>(d_o),
                                .dq = view_of<void>(dq),
                                .dk = view_of<void>(dk),
                                .dv = view_of<void>(dv),
                                .deterministic = deterministic,
                                .d_lse = static_cast<const float*>(d_lse.data()),
                                .d_bias = floats_of(d_bias),
                                .d_sinks = floats_of(d_sinks)};
  const Array workspace = new_workspace(allocate, backend.backward_workspace_bytes(problem, kernel));
  const nb::gil_scoped_release unlocked;
  backend.attention_backward(problem, launch_of(kernel, stream, workspace));
}

void quantize(const Array& from, const Array& to, const Array& descales, std::uintptr_t stream,
              const nb::callable& allocate) {
  const View<const void> tensor = view_of<const void>(from);
  const Array workspace = new_workspace(allocate, quantizer::summary_bytes(tensor.shape));
  const nb::gil_scoped_release unlocked;
  backend_for(from).quantize(
      {tensor, to.data(), floats_of(descales), workspace.data(), reinterpret_cast<CUstream_st*>(stream)});
}

/// Both backends have the same table, so either can name the kernels of one that the build lacks.
nb::list list_kernels(bool gpu) {
  const Backend* backend = find_backend(gpu);
  nb::list rows;
  for (const Kernel& kernel : (backend != nullptr ? backend : find_backend(!gpu))->kernels) {
    nb::list dtypes;
    for (const DType dtype : kernel.dtypes) dtypes.append(name_of(dtype));
    const bool available = backend != nullptr && !backend->unavailable(kernel);
    rows.append(nb::make_tuple(kernel.name, kernel.stage, kernel.exact, dtypes, available));
  }
  return rows;
}

}  // namespace

NB_MODULE(_native, module) {
  nb::exception<Error>(module, "Error", PyExc_RuntimeError).attr("__module__") = "flashladder";
  module.attr("VERSION") = FLASHLADDER_VERSION;
  module.attr("NO_MASK") = static_cast<int>(Mask::none);
  module.attr("BOTTOM_RIGHT") = static_cast<int>(Mask::causal);
  module.attr("TOP_LEFT") = static_cast<int>(Mask::causal_top_left);

  module.def("forward", forward, "q"_a, "k"_a, "v"_a, "o"_a, "lse"_a.none(), "options"_a, "kernel"_a, "stream"_a,
             "allocate"_a);
  module.def("backward", backward, "tensors"_a, "d_bias"_a.none(), "d_sinks"_a.none(), "options"_a, "deterministic"_a,
             "kernel"_a, "stream"_a, "allocate"_a);
  module.def("quantize", quantize);
  module.def("list_kernels", list_kernels);
}

}  // namespace flashladder
