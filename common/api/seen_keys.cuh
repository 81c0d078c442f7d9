// Which keys some query sees. The others may hold anything, so the quantiser must not look at them.
//
// Key ranges may leave gaps anywhere. A small kernel searches them once for all heads, and writes a bit for each key.
// Without key ranges it is not launched.
#pragma once

#include "api/quantize.h"
#include "ptx/barrier.cuh"
#include "ptx/launch.cuh"
#include "tile/key_mask.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::quantizing {

using quantizer::kKeysInWord;

/// Bit i says whether key `first_key` + i is in the range.
__device__ inline uint32_t bits_in(Range keys, int first_key) {
  const Range bits = Range{keys.start - first_key, keys.end - first_key} & Range{0, kKeysInWord};
  return bits.empty() ? 0 : ~0U >> (kKeysInWord - bits.end) & ~0U << bits.start;
}

struct SeenKeys {
  KeyMask mask;
  int seq_q;
  int words;        // for each batch entry
  uint32_t* found;  // [batch, words]

  SeenKeys(const Problem& problem, uint32_t* workspace)
      : mask(problem),
        seq_q(static_cast<int>(problem.q.shape.seq)),
        words(ceil_div(static_cast<int>(problem.k.shape.seq), kKeysInWord)),
        found(workspace) {}

  /// Bit i is for key `first_key` + i, at least up to the next multiple of kKeysInWord.
  [[nodiscard]] __device__ uint32_t operator()(int batch, int first_key) const {
    if (!mask.has_row_ranges()) return bits_in(mask.of_batch(batch).band().keys_of(Range{0, seq_q}).some, first_key);
    const int word = first_key / kKeysInWord;
    return word < words ? load(found + int64_t{batch} * words + word) >> first_key % kKeysInWord : 0;
  }
};

/// A block for each word.
template <int kWarps>
__global__ void search_keys_kernel(const SeenKeys keys) {
  const int block = static_cast<int>(blockIdx.x), first_key = block % keys.words * kKeysInWord;
  const KeyMask mask = keys.mask.of_batch(block / keys.words);
  const Range first = mask.band().rows_of(first_key);
  const Range rows = Range{first.start, first.end + kKeysInWord - 1} & Range{0, keys.seq_q};

  uint32_t seen = 0;
#pragma unroll 4
  for (int row = rows.start + thread_index(); row < rows.end; row += kWarps * kWarpSize) {
    seen |= bits_in(mask.keys_of(row), first_key);
  }
  for (int distance = 1; distance < kWarpSize; distance *= 2) seen |= shuffle_xor(seen, distance);

  const Shared<uint32_t> of_warps{shared_memory()};
  if (lane_index() == 0) store(of_warps + thread_index() / kWarpSize, seen);
  sync_block();  // every warp's result is there
  if (thread_index() != 0) return;
  for (int other = 1; other < kWarps; ++other) seen |= load(of_warps + other);
  store(keys.found + block, seen);
}

template <int kWarps = 8>
void launch_key_search(const Call& call, const SeenKeys& keys) {
  const int64_t blocks = call.problem.k.shape.batch * keys.words;
  if (!keys.mask.has_row_ranges() || blocks == 0) return;
  launch(call, search_keys_kernel<kWarps>, {blocks, kWarps * kWarpSize, kWarps * sizeof(uint32_t)}, keys);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::quantizing
