// flashladder's public C++ API:  O = softmax(scale · Q Kᵀ + bias + mask) V.
//
// Later releases may append members to these aggregates and values to these enums. Nothing is removed or reordered.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>

struct CUstream_st;  // what cudaStream_t points to; declared here so that this header needs no CUDA header

namespace flashladder {

/// A request that was refused, or a CUDA call that failed. what() names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum class DType {
  fp16,
  bf16,
  fp8,  ///< e4m3, for q, k and v on Hopper; o is then bf16
};

enum class Mask {
  none,
  causal,           ///< query i sees key j ≤ i + seq_k − seq_q: aligned bottom-right, as in FlashAttention
  causal_top_left,  ///< query i sees key j ≤ i, as in PyTorch
};

struct Shape {
  std::int64_t batch = 0, heads = 0, seq = 0, dim = 0;
  bool operator==(const Shape&) const = default;
};

/// Distances in elements, none negative. The elements of a row are adjacent.
struct Strides {
  std::int64_t batch = 0, heads = 0, seq = 0;
};

/// A tensor in GPU memory, which the caller owns. Every row must start on a multiple of 16 bytes.
template <class Data>
struct View {
  Data* data = nullptr;
  DType dtype = DType::fp16;
  Shape shape = {};
  std::optional<Strides> strides = {};  ///< contiguous if absent
};

/// What FP8 tensors are multiplied by to give their true values: in GPU memory, one finite float for each head of each
/// batch entry, contiguous. Null means 1.
struct Descales {
  const float* q = nullptr;  ///< [batch, heads]
  const float* k = nullptr;  ///< [batch, kv_heads]
  const float* v = nullptr;  ///< [batch, kv_heads]
};

/// With d = i + seq_k − seq_q, query i sees keys d − left to d + right, both included. −1 means no limit on that side.
struct Window {
  std::int64_t left = -1, right = -1;
  bool operator==(const Window&) const = default;
};

/// One key index for each query, in GPU memory: data[batch · batch_stride + i · seq_stride]. A stride of 0 repeats it.
struct KeyIndices {
  const std::int32_t* data = nullptr;
  std::int64_t batch_stride = 0, seq_stride = 0;
};

/// Query i sees the keys from its start up to, but not including, its end. Both are clamped to 0 to seq_k. In each
/// batch entry, the keys and values below the lowest start and from the highest end on may hold anything, even NaN.
struct KeyRange {
  KeyIndices start = {};  ///< 0 if its data is null
  KeyIndices end = {};    ///< seq_k if its data is null
};

/// Sets each attention weight to 0 with probability p, and divides the others by 1 − p. The lse does not change.
struct Dropout {
  float p = 0;
  const std::uint64_t* seed = nullptr;  ///< in GPU memory. The same seed and shapes give the same mask.
};

enum class BiasType {
  fp32,
  fp16,
  bf16,
  boolean,  ///< one byte: 0 hides the key, and any other value adds nothing
};

/// Added to the scaled scores. It is in GPU memory, is read in place, and need only be aligned to one element.
/// −inf hides a key, whose K and V must still be finite.
struct Bias {
  const void* data = nullptr;
  BiasType type = BiasType::fp32;
  Shape shape = {};                     ///< [batch, heads, seq_q, seq_k], with 1 for each axis along which it repeats
  std::optional<Strides> strides = {};  ///< contiguous if absent
  std::int64_t key_stride = 1;          ///< any other is slower
  /// If this is set and false, in GPU memory, the whole call writes no output. So the GPU can choose whether the
  /// result of an earlier call, without the bias, is replaced.
  const bool* only_if = nullptr;
};

struct Problem {
  View<const void> q = {};          ///< [batch, heads, seq_q, dim]; dim is a multiple of 8, or 16 in FP8
  View<const void> k = {};          ///< [batch, kv_heads, seq_k, dim]; kv_heads divides heads
  View<const void> v = {};          ///< [batch, kv_heads, seq_k, dim_v]; dim_v is a multiple of 8
  View<void> o = {};                ///< [batch, heads, seq_q, dim_v]; a row that sees no key is 0
  float* lse = nullptr;             ///< if set, gets ln Σ exp(score) of each row: contiguous [batch, heads, seq_q]
  std::optional<float> scale = {};  ///< 1/√dim if absent
  Mask mask = Mask::none;
  Descales descales = {};
  Window window = {};  ///< a query sees the keys that mask, window and key_range all allow
  KeyRange key_range = {};
  Dropout dropout = {};
  /// Quantises 16-bit q, k and v into the workspace and multiplies in FP8, on Hopper. o keeps q's type.
  bool fp8 = false;
  /// If set, how many keys of each batch entry are filled: contiguous [batch] in GPU memory, clamped to 0 to seq_k.
  /// It takes the place of seq_k in the mask and the window. The other keys and values may hold anything, even NaN.
  const std::int32_t* seq_lens = nullptr;
  std::optional<Bias> bias = {};
  /// Unless it is 0, a scaled score s becomes softcap · tanh(s / softcap), before the bias and the mask.
  float softcap = 0;
  /// If set, one more score for each head, which every row's softmax and lse include and which has no value:
  /// contiguous [heads] in GPU memory.
  const float* sinks = nullptr;
};

/// The gradients of a loss with respect to q, k and v, given its gradient with respect to o. For fp16 and bf16.
/// The outputs are overwritten, and may overlap neither each other nor an input.
struct BackwardProblem {
  Problem forward = {};          ///< as it was given to attention(), with the o and lse that it wrote; all only read
  View<const void> d_o = {};     ///< shaped like o
  View<void> dq = {};            ///< shaped like q; a row that sees no key is 0
  View<void> dk = {};            ///< shaped like k: the sum over the query heads that share it
  View<void> dv = {};            ///< shaped like v, likewise
  bool deterministic = false;    ///< the same bits on every run, at some cost in time
  const float* d_lse = nullptr;  ///< shaped like lse, if the loss depends on that too
  float* d_bias = nullptr;       ///< if set: contiguous, in the bias's own shape, so summed where the bias repeats
  float* d_sinks = nullptr;      ///< if set: [heads]
};

struct Launch {
  std::string_view kernel = "stage3";  ///< a name from kernels()
  CUstream_st* stream = nullptr;       ///< a cudaStream_t of the current device
  void* workspace = nullptr;           ///< GPU memory aligned to 16 bytes, if workspace_bytes() asks for any
  std::size_t workspace_bytes = 0;
};

struct KernelInfo {
  std::string_view name;
  int stage = 0;
  bool exact = false;             ///< meets the accuracy contract on every supported input
  std::span<const DType> dtypes;  ///< the types it takes on a GPU that has them
  bool available = false;         ///< runs on the current device
};

/// The scratch memory that `kernel` needs for `problem`. Reads no tensor, so the data pointers may be null.
/// But sinks, d_bias and d_sinks count as absent if they are null.
std::size_t workspace_bytes(const Problem& problem, std::string_view kernel = "stage3");

/// Enqueues the problem on the stream. Allocates no GPU memory, does not synchronise, can be captured in a CUDA graph
/// and is safe to call from several threads. What the named kernel cannot do it refuses with an Error.
void attention(const Problem& problem, const Launch& launch = {});

/// As workspace_bytes(), for attention_backward().
std::size_t backward_workspace_bytes(const BackwardProblem& problem, std::string_view kernel = "stage3");

/// Enqueues the backward pass of the kernel's stage, with the guarantees of attention().
void attention_backward(const BackwardProblem& problem, const Launch& launch = {});

/// Every kernel, in the order of the ladder. The span stays valid until the program ends.
std::span<const KernelInfo> kernels();

}  // namespace flashladder
