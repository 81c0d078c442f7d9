// Views of global memory. A view turns indices into an address, with 64-bit offsets; ptx/memory.cuh moves the data.
#pragma once

#include <flashladder/attention.h>

#include "base/dtypes.h"
#include "tile/range.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

template <class T>
struct Matrix {
  T* data;
  int64_t row_stride;
  int rows, cols;
  int first_row = 0;  // the matrix has no rows before this one

  __device__ T* operator()(int row, int col) const { return data + row * row_stride + col; }
  [[nodiscard]] __device__ bool contains(int row, int col) const {
    return first_row <= row && row < rows && col < cols;
  }

  /// A view of some rows, in which row `origin` becomes row 0. The other rows are never read, and count as zeros.
  [[nodiscard]] __device__ Matrix only_rows(Range kept, int origin) const {
    return {(*this)(origin, 0), row_stride, kept.end - origin, cols, kept.start - origin};
  }
};

/// At most kMaxDim columns of a 16-bit tensor whose strides are filled in. It may have none that far out.
template <class Data>
View<Data> columns_from(View<Data> view, int64_t first_col) {
  using Element = std::conditional_t<std::is_const_v<Data>, const uint16_t, uint16_t>;
  view.shape.dim = std::clamp<int64_t>(view.shape.dim - first_col, 0, kMaxDim);
  if (view.data != nullptr && view.shape.dim != 0) view.data = static_cast<Element*>(view.data) + first_col;
  return view;
}

/// [batch, heads, seq, dim]: a matrix for each head.
template <class T>
struct Tensor {
  T* data;
  Strides strides;
  int rows, cols;

  template <class Data>
  explicit Tensor(const View<Data>& view)
      : data(static_cast<T*>(view.data)),
        strides(view.strides.value_or(Strides{})),
        rows(static_cast<int>(view.shape.seq)),
        cols(static_cast<int>(view.shape.dim)) {}

  __device__ Matrix<T> operator()(int batch, int head) const {
    return {data + batch * strides.batch + head * strides.heads, strides.seq, rows, cols};
  }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
