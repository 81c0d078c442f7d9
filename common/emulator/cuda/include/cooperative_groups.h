// Blocks, tiles of up to a warp, and reduce(). They are made of barriers and shuffles, as on a GPU.
#pragma once

namespace cooperative_groups {

/// The block, or a tile of neighbouring threads.
class thread_group {
 public:
  explicit thread_group(unsigned tile = 0) : tile_(tile) {}

  unsigned size() const { return tile_ != 0 ? tile_ : blockDim.x * blockDim.y * blockDim.z; }
  unsigned num_threads() const { return size(); }
  unsigned thread_rank() const {
    return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % size();
  }
  FLASHLADDER_INLINE void sync() const { tile_ != 0 ? __syncwarp(mask()) : __syncthreads(); }

 protected:
  unsigned first_lane() const { return flashladder::cuda::lane() & -tile_; }
  unsigned mask() const { return ~0U >> (warpSize - tile_) << first_lane(); }

 private:
  unsigned tile_;
};

struct thread_block : thread_group {
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 group_dim() { return blockDim; }
  static dim3 dim_threads() { return blockDim; }
};

template <unsigned kSize, class Parent = void>
class thread_block_tile : public thread_group {
  static_assert(kSize <= warpSize && (kSize & (kSize - 1)) == 0,
                "the emulator has tiles of 1, 2, 4, 8, 16 and 32 threads");

 public:
  explicit thread_block_tile(const thread_group& parent) : thread_group(kSize), parent_(parent) {}
  template <class Other>
  thread_block_tile(const thread_block_tile<kSize, Other>& other) : thread_block_tile(other.parent_) {}

  static constexpr unsigned size() { return kSize; }
  static constexpr unsigned num_threads() { return kSize; }
  unsigned meta_group_rank() const { return parent_.thread_rank() / kSize; }
  unsigned meta_group_size() const { return (parent_.size() + kSize - 1) / kSize; }

  FLASHLADDER_INLINE auto shfl(auto value, int rank) const { return __shfl_sync(mask(), value, rank, kSize); }
  FLASHLADDER_INLINE auto shfl_up(auto value, unsigned by) const { return __shfl_up_sync(mask(), value, by, kSize); }
  FLASHLADDER_INLINE auto shfl_down(auto value, unsigned by) const {
    return __shfl_down_sync(mask(), value, by, kSize);
  }
  FLASHLADDER_INLINE auto shfl_xor(auto value, int bits) const { return __shfl_xor_sync(mask(), value, bits, kSize); }
  FLASHLADDER_INLINE int any(int yes) const { return __any_sync(mask(), yes); }
  FLASHLADDER_INLINE int all(int yes) const { return __all_sync(mask(), yes); }
  FLASHLADDER_INLINE unsigned ballot(int yes) const { return __ballot_sync(mask(), yes) >> first_lane(); }

 private:
  template <unsigned, class>
  friend class thread_block_tile;

  thread_group parent_;
};

struct grid_group {
  static size_t block_rank() { return (size_t{blockIdx.z} * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
  static size_t num_blocks() { return size_t{gridDim.x} * gridDim.y * gridDim.z; }
  static size_t thread_rank() { return block_rank() * thread_group().size() + thread_group().thread_rank(); }
  static size_t size() { return num_blocks() * thread_group().size(); }
  static size_t num_threads() { return size(); }

  template <bool kHas = false>
  static void sync() {
    static_assert(kHas, "the emulator has no barrier for a whole grid; launch a second kernel");
  }
};

inline thread_block this_thread_block() { return thread_block(); }
inline grid_group this_grid() { return {}; }
inline thread_group tiled_partition(const thread_group&, unsigned size) { return thread_group(size); }
FLASHLADDER_INLINE void sync(const auto& group) { group.sync(); }

template <unsigned kSize, class Parent>
thread_block_tile<kSize, Parent> tiled_partition(const Parent& parent) {
  return thread_block_tile<kSize, Parent>(parent);
}

#define FLASHLADDER_OPERATION(name, expression)         \
  template <class T>                                    \
  struct name {                                         \
    T operator()(T a, T b) const { return expression; } \
  };

FLASHLADDER_OPERATION(plus, a + b)
FLASHLADDER_OPERATION(less, b < a ? b : a)
FLASHLADDER_OPERATION(greater, a < b ? b : a)
FLASHLADDER_OPERATION(bit_and, a& b)
FLASHLADDER_OPERATION(bit_or, a | b)
FLASHLADDER_OPERATION(bit_xor, a ^ b)

template <unsigned kSize, class Parent, class T>
FLASHLADDER_INLINE T reduce(const thread_block_tile<kSize, Parent>& tile, T value, auto operation) {
  for (int bits = kSize / 2; bits > 0; bits /= 2) value = operation(value, tile.shfl_xor(value, bits));
  return value;
}

}  // namespace cooperative_groups
