// The backward pass, whose gradients are all still 0. README.md has the task.
// [delta_kernel]
/// Dᵢ = dOᵢ · Oᵢ. One warp takes one row. o and d_o are [all rows, dim].
__global__ void delta_kernel(const __half* o, const __half* d_o, float* delta, int dim) {
  const size_t row = (size_t{blockIdx.z} * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  if (threadIdx.x == 0) delta[row] = 0;  // TODO 2
}
// [dq]
    // TODO 3: make this tile of dS, and add its part to dq.
    // TODO 4: a key past the end, or behind the causal mask, has no weight. A row past the end has no LSE.

// [dk and dv]
  // TODO 5: under the causal mask, skip the tiles of rows that see none of these keys.
  for (int first_row = 0; first_row < seq; first_row += kTileRows) {
    load_tile<kHeadDim>(q_tile, q + head_start, first_row, seq);
    load_tile<kHeadDim>(do_tile, d_o + head_start, first_row, seq);
    __syncthreads();  // the tiles are complete

    Scores s = {};
    add_scores<kHeadDim>(s, k_tile, q_tile);  // Sᵀ = K Qᵀ

    // TODO 1: make this tile of Pᵀ, and add its part to dv.
    // TODO 2: write delta_kernel(). Then make this tile of dSᵀ, and add its part to dk.
    // TODO 4: the same mask as in dq_kernel().

    __syncthreads();  // every thread is done with the tiles, so they may be overwritten
  }
  store<kHeadDim>(dk_out + head_start, first_key, seq, dk, scale);
  store<kHeadDim>(dv_out + head_start, first_key, seq, dv, 1);
