// The tiles of stage 3's backward pass, and the rings that hold them.
#pragma once

#include "../tlp/tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

using tlp::kNoMoreJobs, tlp::kWarpgroupRows, tlp::kWarpgroupThreads, tlp::kWarpgroupWarps, tlp::kWarpRows, tlp::Ring;

constexpr int kConsumers = 2;
constexpr int kKeys = kConsumers * kWarpgroupRows;  // of a block
constexpr int kThreads = (1 + kConsumers) * kWarpgroupThreads;
constexpr int kProducerRegisters = 24, kConsumerRegisters = 240;

constexpr int kRowsAtOnce = 64;
using Scores = Accumulator<kWarpRows, kRowsAtOnce>;  // transposed: a row is a key

/// A tile of keys. A step is one tile of query rows from one of the query heads that attend to them.
struct alignas(16) Job {
  int kv_head;  // counted across the batch
  int first_key;
  int unseen;  // how many of its first keys no row sees
  int part;    // if several blocks share the steps
  int steps;
};

/// What a consumer needs to know about a step.
struct alignas(16) Step {
  int first_strip;  // of its rows in dQ's sums
  int strips;       // that exist
  int needs_mask;
};

/// The keys that a row sees, counted from the tile's first.
struct SeenKeys {
  int16_t start, end;
};

/// The numbers that come with a step's rows.
template <int kRows>
struct RowNotes {
  static constexpr int kBytes = sizeof(Step) + kRows * (2 * sizeof(float) + sizeof(SeenKeys));

  uint32_t address;
  Shared<Step> step{address};
  Shared<float> reference{(step + 1).address}, delta{reference + kRows};
  Shared<SeenKeys> seen{(delta + kRows).address};
};

/// A step has as many rows as give each consumer 64 × 64 elements of dQ.
template <class T, int kHeadWidth>
struct BackwardTiles {
  static constexpr int kWidth = kHeadWidth;
  static constexpr int kRows = 8192 / kWidth;  // of a step

  using Gradient = Accumulator<kWarpRows, kWidth>;
  using KeysTile = SwizzledTile<T, kKeys, kWidth>;
  using RowsTile = SwizzledTile<T, kRows, kWidth>;

  struct Rows {
    static constexpr int kBytes = 2 * RowsTile::kBytes;
    uint32_t address;

    /// kRowsAtOnce rows. A tile with more than that has one panel, so a part of it is a tile too.
    using Part = SwizzledTile<T, kRowsAtOnce, kWidth>;
    [[nodiscard]] __device__ Part q(int first_row) const { return {address + first_row * Part::kRowBytes}; }
    [[nodiscard]] __device__ Part d_o(int first_row) const { return {q(first_row).address + RowsTile::kBytes}; }
  };

  using KRing = Ring<KeysTile, 2>;
  using VRing = Ring<KeysTile, 1>;
  using RowRing = Ring<Rows, 3>;
  using DsRing = Ring<SwizzledTile<T, kKeys, kRows>, 2>;
  using Jobs = tlp::JobRing<Job>;

  static constexpr int kTileBytes =
      KRing::kTileBytes + VRing::kTileBytes + RowRing::kTileBytes + DsRing::kTileBytes + Jobs::kTileBytes;
  static constexpr int kNoteBytes = RowRing::kSlots * RowNotes<kRows>::kBytes;
  static constexpr int kSharedBytes = kTileBytes + kNoteBytes + KRing::kBarrierBytes + VRing::kBarrierBytes +
                                      RowRing::kBarrierBytes + DsRing::kBarrierBytes + Jobs::kBarrierBytes;

  /// The number of the next step. After 12 steps, both rings that count steps have made an even number of laps.
  __device__ static uint32_t after(uint32_t step) { return step == 11 ? 0 : step + 1; }

  struct Rings {
    KRing k{shared_memory(), shared_memory() + kTileBytes + kNoteBytes};
    VRing v{k.tiles + k.kTileBytes, k.barriers + k.kBarrierBytes};
    RowRing rows{v.tiles + v.kTileBytes, v.barriers + v.kBarrierBytes};
    DsRing ds{rows.tiles + rows.kTileBytes, rows.barriers + rows.kBarrierBytes};
    Jobs jobs{{ds.tiles + ds.kTileBytes, ds.barriers + ds.kBarrierBytes}};

    /// They belong to tile n of `rows`, whose barriers protect them too.
    [[nodiscard]] __device__ RowNotes<kRows> notes(uint32_t n) const {
      return {k.tiles + kTileBytes + n % RowRing::kSlots * RowNotes<kRows>::kBytes};
    }
  };
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
