// Writes o and lse in the format that the path's extension names.
#include <system_error>
#include <utility>

#include "cli/files/atomic_write.h"
#include "cli/files/npy.h"
#include "cli/files/replacing.h"
#include "cli/files/safetensors.h"
#include "cli/files/stored_array.h"
#include "cli/files/tensor_files.h"
#include "cli/files/zip.h"
#include "harness/bytes.h"

namespace flashladder::files {
namespace {

namespace fs = std::filesystem;

enum class Format { safetensors, npz, folder };

Format format_of(const fs::path& path) {
  const std::string extension = lower_case(path.extension().string());
  if (extension == ".safetensors") return Format::safetensors;
  if (extension == ".npz") return Format::npz;
  std::error_code error;
  if (fs::is_directory(path, error) || (extension.empty() && !fs::exists(path, error))) return Format::folder;
  refuse_file(path, "the output holds o and lse, so it must be a .safetensors file, an .npz file or a folder");
}

void write_npz(const fs::path& path, const StoredArray& o, const StoredArray& lse) {
  write_atomically(path, zip_bytes({{"o.npy", npy_bytes(o)}, {"lse.npy", npy_bytes(lse)}}));
}

void write_folder(const fs::path& folder, const StoredArray& o, const StoredArray& lse) {
  std::error_code error;
  const bool created = fs::create_directory(folder, error);
  try {
    // Both are on the disk before either replaces anything.
    PendingFile o_file(folder / "o.npy", npy_bytes(o)), lse_file(folder / "lse.npy", npy_bytes(lse));
    o_file.commit();
    lse_file.commit();
  } catch (...) {
    if (created) fs::remove(folder, error);
    throw;
  }
}

}  // namespace

void check_output_path(const fs::path& path) {
  std::error_code error;
  if (format_of(path) == Format::npz) naming_file(path, require_libzip);
  if (format_of(path) != Format::folder) {
    check_destination(path, Kind::outputs);
  } else if (fs::is_directory(path, error)) {
    check_destination(path / "o.npy", Kind::array);
    check_destination(path / "lse.npy", Kind::array);
  } else {
    check_writable(path.has_filename() ? path : path.parent_path());  // where a file can be made, so can a folder
  }
}

void write_outputs(const fs::path& path, const Tensor& o, std::span<const float> lse, Arrangement arrangement) {
  check_output_path(path);
  const Format format = format_of(path);
  const Shape lse_shape{o.shape.batch, o.shape.heads, o.shape.seq, 1};
  if (std::ssize(lse) != o.rows() || std::ssize(o.bits) != o.rows() * o.shape.dim) {
    refuse_file(path, "o and lse do not have the sizes of their shape");
  }

  // NumPy has no bfloat16 and would load it as raw bytes. float32 holds the same values.
  const bool widen = o.dtype == DType::bf16 && format != Format::safetensors;
  std::vector<float> wide(widen ? o.bits.size() : 0);
  for (std::size_t i = 0; i < wide.size(); ++i) wide[i] = reference::decode(o.bits[i], o.dtype);

  const StoredArray o_array = widen ? store(wide.data(), Element::float32, o.shape, arrangement)
                                    : store(o.bits.data(), element_of(o.dtype), o.shape, arrangement);
  StoredArray lse_array = store(lse.data(), Element::float32, lse_shape, arrangement);
  lse_array.extents.pop_back();

  switch (format) {
    case Format::safetensors: write_atomically(path, safetensors_bytes({{"o", o_array}, {"lse", lse_array}})); break;
    case Format::npz: write_npz(path, o_array, lse_array); break;
    case Format::folder: write_folder(path, o_array, lse_array); break;
  }
}

}  // namespace flashladder::files
