// The functions that a file of CUDA may define. entry.cuh calls them.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace flashladder::steps {

enum class Function { attention, attention_backward, decode };

struct Signature {
  Function function;
  std::string_view name, parameters;
  std::string_view yardstick;  ///< the library's kernel that is timed beside it
};

inline constexpr std::array kSignatures{
    Signature{Function::attention, "attention",
              "const __half* q, const __half* k, const __half* v, __half* o, int batch, int heads, int seq, int dim, "
              "bool causal",
              "stage3"},
    Signature{Function::attention_backward, "attention_backward",
              "const __half* q, const __half* k, const __half* v, const __half* o, const float* lse, const __half* "
              "d_o, __half* dq, __half* dk, __half* dv, int batch, int heads, int seq, int dim, bool causal",
              "stage1"},
    Signature{Function::decode, "decode",
              "const __half* q, const __half* k, const __half* v, __half* o, int batch, int heads, int seq, int dim",
              "stage3/decode"}};

constexpr const Signature& signature_of(Function function) { return kSignatures[static_cast<std::size_t>(function)]; }

}  // namespace flashladder::steps
