// Both products on the tensor cores, with many bank conflicts. README.md has the task.
// [element]
/// Where element (row, col) of a tile lies in shared memory. Every write and every read asks here.
template <int kHeadDim>
__device__ __half* element(__half* tile, unsigned row, unsigned col) {
  return tile + row * kHeadDim + col;  // TODO
}
