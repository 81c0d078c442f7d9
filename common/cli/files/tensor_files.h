// Users' tensors: q, k and v from a file, o and lse to one. Every failure is an Error of one line that names the file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <flashladder/attention.h>

#include "reference/tensor.h"

namespace flashladder::files {

using reference::Tensor;

/// The order of a file's axes. With three axes there is no batch, and with two no heads either.
enum class Layout { bhsd, bshd };

/// How a file arranged q, and so how o is written.
struct Arrangement {
  Layout layout = Layout::bhsd;
  int axes = 4;
};

struct ReadOptions {
  std::optional<Layout> layout = {};  ///< if absent, bhsd, unless the shapes look like bshd
  std::optional<DType> dtype = {};    ///< if absent, bf16 if any of the three is stored as bfloat16, and otherwise fp16
  std::vector<std::string> names = {};  ///< as choose_tensors() takes them
};

struct Inputs {
  /// Of one type, and finite outside the unused part of a cache. For fp8 they have yet to be quantised: they are fp16
  /// if all three are stored so, and otherwise bf16.
  Tensor q, k, v;
  std::vector<std::int32_t> key_start, key_end;  ///< each is [batch, seq_q], or empty if the file has none
  std::vector<std::int32_t> seq_lens;            ///< [batch], likewise
  Arrangement arrangement;
  std::vector<std::string> notes;  ///< for the user: what was rounded, and what was ignored
};

/// What the headers say. With it a command can refuse a file before it unpacks gigabytes.
struct InputHeaders {
  Shape q, k;  ///< the library takes them
  DType dtype = DType::fp16;
  std::function<Inputs()> read;
};

/// Opens a .safetensors file, an .npz file or a folder of .npy files, and reads no element yet.
InputHeaders open_inputs(const std::filesystem::path& path, const ReadOptions& options = {});

inline Inputs read_inputs(const std::filesystem::path& path, const ReadOptions& options = {}) {
  return open_inputs(path, options).read();
}

/// Refuses a path that write_outputs() would refuse, so that a command can fail before it does its work.
void check_output_path(const std::filesystem::path& path);

/// Writes a .safetensors file, an .npz file or, for a path with no extension, a folder with o.npy and lse.npy.
/// `lse` is [batch, heads, seq]; in the file it has the axes of o but the last.
void write_outputs(const std::filesystem::path& path, const Tensor& o, std::span<const float> lse,
                   Arrangement arrangement);

}  // namespace flashladder::files
