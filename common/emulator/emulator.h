// How a program steers the emulator. The kernels themselves are reached through emulator_backend(), in api/backend.h.
//
//   emulation::Counts counts;
//   const emulation::Scope scope({.sm = 80, .counts = &counts});
//   emulator_backend().attention(problem, launch);  // returns when the kernel has ended; a finding is an Error
#pragma once

#include <cstdint>
#include <vector>

namespace flashladder::cuda {
struct PlannedLaunch;
}  // namespace flashladder::cuda

namespace flashladder::emulation {

/// What kernels executed, summed over their threads. It depends neither on the seed nor on the host.
struct Counts {
  int64_t global_bytes_read = 0;  // as requested, before any cache; zero fill reads nothing
  int64_t global_bytes_written = 0;
  int64_t shared_accesses = 0;  // loads, stores and cp.asyncs, one per warp, of matrices too; not TMA's or wgmma's
  int64_t bank_conflicts = 0;   // the extra passes through the 32 banks that those accesses took
  int64_t mmas = 0;             // one per warp for mma.sync, one per warpgroup for wgmma
  int64_t mma_flops = 0;        // 2·M·N·K of each
  int64_t exp2s = 0;            // one per thread

  // Stage 3's branches that depend on the data, each counted once for a warp.
  int64_t softmax_tiles = 0;  // tiles at which a softmax could have rescaled or fallen back
  int64_t rescales = 0;       // ... at which a lazy or deferred softmax rescaled O
  int64_t fallbacks = 0;      // ... at which the surrogate maximum did not serve every row
  int64_t redone_tiles = 0;   // ... at which a deferred maximum overflowed, so that S was made again

  // How threads work together, and what they do while they would otherwise wait.
  int64_t shuffles = 0;               // one per warp
  int64_t barriers = 0;               // sync_block(), one per warp
  int64_t overlapped_reads = 0;       // of shared memory, one per thread, while a cp.async of that thread is in flight
  int64_t exposed_reads = 0;          // ... while none is
  int64_t overlapped_exp2s = 0;       // one per thread, while a wgmma of its warp is in flight
  int64_t overlapped_copy_bytes = 0;  // read by a cp.async or TMA whose waiting warp has multiplied in the meantime

  // Of ordinary CUDA only.
  int64_t allocated_bytes = 0;  // by every cudaMalloc
  int64_t global_accesses = 0;  // loads, stores, atomics and cp.asyncs, one per warp
  int64_t global_lines = 0;     // the 128-byte lines that each of them touches
  int64_t sectors_read = 0;     // the 32-byte sectors that each touches, and those of TMA's copies
  int64_t sectors_written = 0;

  Counts& operator+=(const Counts& other);
  bool operator==(const Counts&) const = default;
};

class Observer;

struct Settings {
  int sm = 90;               // the card to pose as, 75 for sm_75: its shared memory and its instructions
  uint64_t seed = 0;         // picks the order in which warps run; a correct kernel gives the same bits for every seed
  Counts* counts = nullptr;  // if set, each launch adds to it, and runs somewhat slower
  Observer* observer = nullptr;  // see observer.h
  int blocks_at_once = 0;        // 0 for as many as the host has cores

  /// If set, every element of A and B of a 16-bit or TF32 MMA passes through it. That shows whether a kernel's result
  /// really comes from the tensor cores.
  float (*alter_operand)(float) = nullptr;

  /// If set, the host code of ordinary CUDA makes a dry run: its launches are listed here, and nothing is computed.
  std::vector<cuda::PlannedLaunch>* launches = nullptr;
};

/// Applies settings to the calling host thread until it is destroyed. Scopes nest. Other host threads have their own,
/// and may launch at the same time.
class Scope {
 public:
  /// Throws Error if `settings.sm` is no architecture that the kernels support.
  explicit Scope(const Settings& settings);
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  Settings outer_;
};

/// The settings of the calling host thread.
const Settings& settings();

}  // namespace flashladder::emulation
