// TMA. A copy poisons its box when it is issued, and lands when a thread has waited for the phase that it counts in.
#pragma once

#include <utility>
#include <vector>

#include <flashladder/attention.h>

#include "base/dtypes.h"
#include "ptx/mbarrier.cuh"
#include "ptx/red.cuh"

namespace flashladder::emulation {

struct TensorMap {
  const std::byte* data;
  Shape shape;
  Strides strides;
  int element_bytes;
  int box_rows;
};

/// Refuses what the driver's encoder refuses.
inline TensorMap make_tensor_map(const View<const void>& tensor, int box_rows) {
  if (tensor.data == nullptr || tensor.shape.seq == 0) return {};

  const int bytes = bytes_of(tensor.dtype);
  const Shape& shape = tensor.shape;
  const Strides strides = tensor.strides.value();
  if (reinterpret_cast<uintptr_t>(tensor.data) % 16 != 0) refuse("TMA needs a tensor that is aligned to 16 bytes");
  if (box_rows < 1 || box_rows > 256) refuse("TMA cannot copy a box of ", box_rows, " rows");
  for (const int64_t extent : {shape.batch, shape.heads, shape.seq, shape.dim}) {
    if (extent < 1 || extent > int64_t{1} << 32) refuse("TMA cannot take an axis of ", extent, " elements");
  }
  for (const int64_t stride : {strides.batch * bytes, strides.heads * bytes, strides.seq * bytes}) {
    if (stride % 16 != 0 || stride < 0 || stride >= int64_t{1} << 40) refuse("TMA cannot stride ", stride, " bytes");
  }
  return {static_cast<const std::byte*>(tensor.data), shape, strides, bytes, box_rows};
}

constexpr int kBoxRowBytes = 128;

/// The part of a tensor that one copy reads, as 16-byte chunks, row by row.
struct Box {
  TensorMap map;
  int64_t batch, head, first_row, first_col;

  [[nodiscard]] int bytes() const { return map.box_rows * kBoxRowBytes; }

  [[nodiscard]] int64_t col_at(int offset) const { return first_col + offset % kBoxRowBytes / map.element_bytes; }

  /// A row of the tensor may end inside a chunk.
  [[nodiscard]] int bytes_in_chunk(int offset) const {
    return static_cast<int>(std::min<int64_t>((map.shape.dim - col_at(offset)) * map.element_bytes, kChunkBytes));
  }

  /// The chunk `offset` bytes into the box, or null if it lies outside the tensor.
  [[nodiscard]] const std::byte* chunk(int offset) const {
    const int64_t row = first_row + offset / kBoxRowBytes, col = col_at(offset);
    const auto within = [](int64_t index, int64_t extent) { return index >= 0 && index < extent; };
    const Shape& shape = map.shape;
    const Strides& strides = map.strides;
    if (!within(batch, shape.batch) || !within(head, shape.heads)) return nullptr;
    if (!within(row, shape.seq) || !within(col, shape.dim)) return nullptr;
    return map.data + (batch * strides.batch + head * strides.heads + row * strides.seq + col) * map.element_bytes;
  }
};

inline void load_box(uint32_t to, const Box& box, uint32_t barrier_address, Where where) {
  if (box.map.data == nullptr) fail(where, "bad operand/tensor-map", "the tensor map describes no data");
  if (to % 1024 != 0)
    fail(where, "misaligned/tma", "a TMA box at shared byte ", to - kSharedBase, ", no multiple of 1,024");
  if (box.first_col * box.map.element_bytes % kChunkBytes != 0) {
    fail(where, "misaligned/tma", "a TMA box at column ", box.first_col);
  }
  Block& block = this_block();
  MBarrierState& barrier = find_mbarrier(barrier_address, where);
  const Accessor tma{this_warp().clock, barrier.actor, kInFlight, where, this_thread().index, this_warp().met};
  if (!tma.sees_write(barrier.initialised)) {
    SharedMemory::race(tma, "uses", barrier_address, barrier.initialised, "initialised");
  }

  for (int offset = 0; offset < box.bytes(); offset += kChunkBytes) {
    block.shared.start_copy(tma, to + offset);
    if (box.chunk(offset) != nullptr) block.counts.global_bytes_read += kChunkBytes;
  }
  Clock before;  // what is over when the copy starts
  this_warp().publish(before);
  const auto land = [to, box, &block, before, time = barrier.phase + 1]() mutable {
    const bool overlapped = this_warp().multiplied > before.seen(this_thread().index);
    for (int offset = 0; offset < box.bytes(); offset += kChunkBytes) {
      block.shared.land_copy(swizzle_128(to + offset), box.chunk(offset), time, kChunkBytes,
                             box.bytes_in_chunk(offset));
      if (overlapped && box.chunk(offset) != nullptr) block.counts.overlapped_copy_bytes += kChunkBytes;
    }
  };
  barrier.copies.push_back({barrier.phase, this_thread().index, where, land});
  barrier.missing_bytes -= box.bytes();
  this_warp().publish(barrier.arrived);
  end_phase_if_complete(barrier);
}

template <class T>
void tma_load(Shared<T> to, const TensorMap& map, int batch, int head, int row, int col, MBarrier barrier,
              Where where = Where::current()) {
  load_box(to.address, {map, batch, head, row, col}, barrier.address, where);
}

/// It reads and writes as late as it may: each at its thread's wait. Without a wait, it writes when the thread ends.
inline void send_floats(float* to, Shared<float> from, int bytes, bool adds, Where where) {
  require_sm(90, {adds ? "tma_reduce_add" : "tma_store", where});
  check_global(to, kChunkBytes, where);
  if (bytes % kChunkBytes != 0) fail(where, "misaligned/tma", "TMA is to write ", bytes, " bytes");
  const Accessor needs_fence{this_warp().clock, kFirstTensorCores + this_warp().index / kWarpsPerGroup, 0, where};
  for (int done = 0; done < bytes; done += kChunkBytes)
    this_block().shared.read(needs_fence, from.address + done, kChunkBytes);

  this_thread().tma_reads.work.emplace_back([=] {
    std::vector<FragmentC> chunks(bytes / kChunkBytes);
    for (int i = 0; i < std::ssize(chunks); ++i) {
      const uint32_t address = from.address + i * kChunkBytes;
      std::memcpy(&chunks[i], this_block().shared.read(this_thread().accessor(where), address, kChunkBytes),
                  kChunkBytes);
    }
    this_thread().tma_writes.work.emplace_back([=, chunks = std::move(chunks)] {
      float* next = to;
      for (const FragmentC& x : chunks) {
        adds ? red_add(next, x, where) : store(next, x, where);
        next += 4;
      }
    });
  });
}

inline void tma_store(float* to, Shared<float> from, int bytes, Where where = Where::current()) {
  send_floats(to, from, bytes, false, where);
}

inline void tma_reduce_add(float* to, Shared<float> from, int bytes, Where where = Where::current()) {
  send_floats(to, from, bytes, true, where);
}

inline void tma_wait_for_reads() { this_thread().tma_reads.finish(); }

inline void tma_wait_for_writes() {
  tma_wait_for_reads();
  this_thread().tma_writes.finish();
}

}  // namespace flashladder::emulation

namespace flashladder::inline FLASHLADDER_BACKEND {
using emulation::TensorMap, emulation::make_tensor_map, emulation::tma_load;
using emulation::tma_store, emulation::tma_reduce_add, emulation::tma_wait_for_reads, emulation::tma_wait_for_writes;
}  // namespace flashladder::inline FLASHLADDER_BACKEND
