// The tiles of stage 3's backward pass, and the rings that hold them.
#pragma once

#include "../pipeline/jobs.cuh"
#include "../pipeline/warpgroup.cuh"
#include "tile/accumulator.cuh"
#include "tile/backward_arguments.cuh"
#include "tile/swizzled_tile.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

constexpr int kConsumers = 2;
constexpr int kThreads = (1 + kConsumers) * kWarpgroupThreads;

constexpr int kPatchCols = 64, kRestCols = 32;  // of the pieces in which a consumer makes dQ: see dq.cuh
constexpr int kOutboxBytes = kWarpRows * kPatchCols * sizeof(float);  // of each consumer warp: see outbox.cuh

// In fp16, P is kept kLift times too large (see backward_arguments.cuh). bf16 has the range of a float, and needs no
// lift.
template <class T>
constexpr float kLiftOf = std::is_same_v<T, Half> ? kLift : 1;
template <class T>
constexpr float kLiftLog2Of = std::is_same_v<T, Half> ? kLiftLog2 : 0;

template <int kRowsAtOnce>
using Scores = Accumulator<kWarpRows, kRowsAtOnce>;  // transposed: a row is a key

/// A block's work on one tile of keys. Each step of a job is one tile of query rows, from one of the query heads that
/// attend to these keys.
struct alignas(16) Job {
  int kv_head;  // counted across the batch
  int batch;
  int first_key;
  int part;    // which of the blocks that share the tile's steps; usually there is only one
  Range keys;  // those of the tile that some row sees
  int steps;
  TileRange row_tiles;  // of each head

  [[nodiscard]] __device__ bool is_end() const { return kv_head == kNoMoreJobs; }
};

/// What a consumer needs to know about a step.
struct alignas(16) Step {
  int first_strip;  // where its rows start in dQ's sums, in strips of 16 rows
  int strips;       // from there to the end of the head
  int needs_mask;
  int head;  // counted across the batch
};

/// The keys that a row sees, counted from the tile's first.
struct SeenKeys {
  uint8_t start, end;
};

/// What the softmax needs to know about each query row of a step. It lies in shared memory, beside Q and dO.
template <int kRows>
struct RowNotes {
  static constexpr int kBytes = sizeof(Step) + kRows * (2 * sizeof(float) + sizeof(SeenKeys));

  uint32_t address;
  Shared<Step> step{address};
  Shared<float> lse_log2{(step + 1).address};
  Shared<float> delta{(lse_log2 + kRows).address};  // divided by the lift
  Shared<SeenKeys> seen{(delta + kRows).address};
};

/// Each consumer has 64 keys, and a step has as many rows as give it a patch of 64 × 64 elements of dQ. At dim 256 the
/// consumers share 64 keys: see wide_consumer.cuh.
///
/// Dim 192 has a V of 128. Its dK and dV leave registers for the scores of only 32 rows.
template <class T, int kDim>
struct BackwardTiles {
  static constexpr int kHeadDim = kDim;
  static constexpr int kValueDim = kHeadDim == 192 ? 128 : kHeadDim;
  static constexpr bool kWide = kHeadDim == 256;
  static constexpr int kKeys = (kWide ? 1 : kConsumers) * kWarpgroupRows;  // of a block
  static constexpr int kRows = kHeadDim == 64 ? 128 : 64;                  // of a step
  static constexpr int kRowsAtOnce = kHeadDim == 192 ? 32 : 64;
  static constexpr bool kHasRest = kHeadDim == 192;
  static constexpr int kOutboxes = kKeys / kWarpRows;

  // From dim 128 on the consumers need every register that they can get.
  static constexpr int kConsumerRegisters = kHeadDim == 64 ? 232 : 240;
  static constexpr int kProducerRegisters = kHeadDim == 64 ? 40 : 24;

  using KTile = SwizzledTile<T, kKeys, kHeadDim>;
  using VTile = SwizzledTile<T, kKeys, kValueDim>;
  using QTile = SwizzledTile<T, kRows, kHeadDim>;
  using DoTile = SwizzledTile<T, kRows, kValueDim>;

  struct Rows {
    static constexpr int kBytes = QTile::kBytes + DoTile::kBytes;
    uint32_t address;
    [[nodiscard]] __device__ QTile whole_q() const { return {address}; }
    [[nodiscard]] __device__ DoTile whole_d_o() const { return {address + QTile::kBytes}; }

    /// Some rows of a tile. If it has several panels, they stay as far apart as in the whole.
    template <int kCols>
    using Part = SwizzledTile<T, kCols == 64 ? kRowsAtOnce : kRows, kCols>;
    [[nodiscard]] __device__ Part<kHeadDim> q(int first_row) const { return {address + first_row * QTile::kRowBytes}; }
    [[nodiscard]] __device__ Part<kValueDim> d_o(int first_row) const {
      return {whole_d_o().address + first_row * DoTile::kRowBytes};
    }
  };

  using KRing = Ring<KTile, kHeadDim == 64 ? 2 : 1>;
  using VRing = Ring<VTile, 1>;
  using RowRing = Ring<Rows, kHeadDim == 128 ? 3 : 2, true>;
  using DsRing = Ring<SwizzledTile<T, kKeys, kRows>, 2>;
  using FullOutboxes = Ring<SwizzledTile<T, 0, 64>, kOutboxes / kWarpgroupWarps, kWide>;  // only barriers
  using Jobs = JobRing<Job, 1, kHeadDim == 64 ? 4 : 2>;

  static constexpr int kTileBytes = KRing::kTileBytes + VRing::kTileBytes + RowRing::kTileBytes + DsRing::kTileBytes +
                                    kOutboxes * kOutboxBytes + Jobs::kTileBytes;
  static constexpr int kNoteBytes = RowRing::kSlots * RowNotes<kRows>::kBytes;
  static constexpr int kSharedBytes = kTileBytes + kNoteBytes + KRing::kBarrierBytes + VRing::kBarrierBytes +
                                      RowRing::kBarrierBytes + DsRing::kBarrierBytes + Jobs::kBarrierBytes +
                                      sizeof(uint64_t) + FullOutboxes::kBarrierBytes;

  static_assert(kSharedBytes <= shared_bytes_of(90));

  /// Where a consumer's piece of a step's dQ starts. At dim 64 the consumers share out the rows, and otherwise the
  /// columns.
  __device__ static Place dq_corner(int consumer, int cols) {
    if (cols == kRestCols) return {0, kConsumers * kPatchCols + kRestCols * consumer};
    return kHeadDim == 64 ? Place{64 * consumer, 0} : Place{0, 64 * consumer};
  }

  /// The number of the next step. After 12 steps, the rings that count steps have made an even number of laps.
  __device__ static uint32_t after(uint32_t step) { return step == 11 ? 0 : step + 1; }

  struct Rings {
    KRing k{shared_memory(), shared_memory() + kTileBytes + kNoteBytes};
    VRing v{k.tiles + k.kTileBytes, k.barriers + k.kBarrierBytes};
    RowRing rows{v.tiles + v.kTileBytes, v.barriers + v.kBarrierBytes};
    DsRing ds{rows.tiles + rows.kTileBytes, rows.barriers + rows.kBarrierBytes};
    Jobs jobs{{outbox(kOutboxes), ds.barriers + ds.kBarrierBytes}};

    /// TMA reports here, and not to `rows`, if the producer must first clean what lands.
    MBarrier to_clean{ds.barriers + ds.kBarrierBytes + Jobs::kBarrierBytes};

    /// Entry kConsumers · i + c is consumer c's ith hand_over(). If kWide, entry n stands for the P of step n.
    FullOutboxes outboxes{0, (to_clean + 1).address};

    [[nodiscard]] __device__ uint32_t outbox(int warp) const { return ds.tiles + ds.kTileBytes + warp * kOutboxBytes; }

    /// They belong to tile n of `rows`, whose barriers protect them too.
    [[nodiscard]] __device__ RowNotes<kRows> notes(uint32_t n) const {
      return {k.tiles + kTileBytes + n % RowRing::kSlots * RowNotes<kRows>::kBytes};
    }
  };
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
