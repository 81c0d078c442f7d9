// Both products on the tensor cores, with tiles that are too small. README.md has the task.
// [kStrips]

struct TileSizes {
  int strips;  // of 16 query rows, in each warp
  int keys;    // in a tile: a multiple of 16
};

// TODO: these fit any card, and are slow on all.
constexpr TileSizes kSizesForDim64 = {.strips = 1, .keys = 16};
constexpr TileSizes kSizesForDim128 = {.strips = 1, .keys = 16};

template <int kHeadDim>
constexpr int kStrips = kHeadDim == 64 ? kSizesForDim64.strips : kSizesForDim128.strips;
// [kBlockRows]
template <int kHeadDim>
constexpr int kBlockRows = kWarps * 16 * kStrips<kHeadDim>;
// [kTileKeys]
template <int kHeadDim>
constexpr int kTileKeys = kHeadDim == 64 ? kSizesForDim64.keys : kSizesForDim128.keys;
// [attention]
template <int kHeadDim>
void launch(const __half* q, const __half* k, const __half* v, __half* o, int batch, int heads, int seq, bool causal) {
  static_assert(kTileKeys<kHeadDim> % 16 == 0, "the keys of a tile come in multiples of 16");
  const auto kernel = attention_kernel<kHeadDim>;
  const int shared_bytes = (kBlockRows<kHeadDim> + 2 * kTileKeys<kHeadDim>) * kHeadDim * sizeof(__half);
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);  // needed above 48 KiB
  const dim3 grid((seq + kBlockRows<kHeadDim> - 1) / kBlockRows<kHeadDim>, heads, batch);
  kernel<<<grid, kThreads, shared_bytes>>>(q, k, v, o, seq, causal);
}

/// q, k, v and o are [batch, heads, seq, dim] in GPU memory. The caller finds any error with cudaGetLastError().
void attention(const __half* q, const __half* k, const __half* v, __half* o, int batch, int heads, int seq, int dim,
               bool causal) {
  (dim == 64 ? launch<64> : launch<128>)(q, k, v, o, batch, heads, seq, causal);
}
