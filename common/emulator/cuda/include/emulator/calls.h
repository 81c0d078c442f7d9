// All that a file of ordinary CUDA asks of the emulator. A finding is thrown as an Error.
#pragma once

#include <cstddef>
#include <cstdint>

#include "indices.h"
#include "shared_type.h"

#pragma GCC visibility push(default)
namespace flashladder::cuda {

// ---- The host: host_calls.cpp ----

struct Card {
  int sm, multiprocessors, shared_bytes;
};

constexpr int kSharedBytesUnasked = 48 * 1024;  ///< for more, a program must call cudaFuncSetAttribute

enum class Memory { host, gpu, either };

Card card();
void* allocate(std::size_t bytes, bool host_may_use);  ///< null if there is no room
void release(void* buffer);
void copy(void* to, Memory to_memory, const void* from, Memory from_memory, std::size_t bytes);
void fill(void* to, int byte, std::size_t bytes);

// ---- Launches: kernels.cpp ----

/// run(closure) calls a kernel with its arguments.
struct KernelCall {
  void (*run)(const void*);
  const void* closure;
  std::size_t bytes;
};

struct Argument {
  const void* bytes;  ///< null for an integer
  std::size_t size;
  std::int64_t integer;
};

/// Every kernel starts with this, and returns if it is true. `tag` names a type that is local to the kernel, and the
/// numbers are its __launch_bounds__.
bool turns_back(const char* tag, int most_threads = 0, int blocks = 0, int cluster = 0);

void allow_shared_bytes(KernelCall call, int bytes);  ///< to every kernel, if the call is null
void run_kernel(dim3 grid, dim3 block, std::size_t shared_bytes, KernelCall call, const Argument* arguments, int count);

// ---- A thread's memory: accesses.cpp ----

void* static_shared(const void* key, const char* name, const SharedType* type, std::size_t bytes,
                    std::size_t alignment);
void* dynamic_shared();
void name_shared(const char* name, const SharedType* type, const void* start, std::size_t bytes);
bool is_shared(const void* pointer);
std::uint32_t shared_address(const void* pointer);

/// If `address` does not hold `expected`, that gets what it holds.
bool swap_if_equal(void* address, void* expected, const void* changed, int bytes);

// ---- A thread and its warp: lanes.cpp ----

int lane();
std::uint32_t living_lanes();
void sync_threads();
void sync_lanes(std::uint32_t mask);
std::uint32_t vote(std::uint32_t mask, bool yes);
void shuffle(std::uint32_t mask, void* result, const void* value, int bytes, int source_lane);
void trap();

// ---- Single instructions: instructions.cpp. common/ptx/instructions.cuh says what they do. ----

struct alignas(64) TensorMapBytes {
  std::byte opaque[128];
};

float half_to_float(std::uint16_t bits);
std::uint16_t float_to_half(float x);
float fast_exp2(float x);
std::uint32_t pack_e4m3(float a, float b, float c, float d);
std::uint32_t pack_bytes(float a, float b, float c, float d);

void ldmatrix(std::uint32_t (&m)[4], const void* row);
void ldmatrix_trans(std::uint32_t (&m)[4], const void* row);
void mma_m16n8k16(float (&d)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1);
void mma_m16n8k8_tf32(float (&d)[4], const float (&a)[4], float b0, float b1);
void wmma_m16n16k16(float (&d)[8], const std::uint32_t (&a)[4], const std::uint32_t (&b)[4]);

void cp_async(void* to, const void* from, bool in_bounds = true);
void cp_async_commit();
void cp_async_wait_group(int pending);

void bar_sync(int id, int threads);
void bar_arrive(int id, int threads);

void mbarrier_init(std::uint64_t* barrier, int arrivals);
void mbarrier_arrive(std::uint64_t* barrier);
void mbarrier_arrive_expect_tx(std::uint64_t* barrier, int bytes);
void mbarrier_wait(std::uint64_t* barrier, int parity);
void fence_proxy_async();

TensorMapBytes tensor_map_of(const void* data, int element_bytes, int matrices, int rows, int cols, int box_rows);
void tma_load(void* to, const TensorMapBytes* map, int matrix, int row, int col, std::uint64_t* barrier);

void wgmma_fence();
void wgmma_commit();
void wgmma_wait_group(int pending);
void setmaxnreg(int registers, bool more);
void wgmma_ss(float (&d)[16][4], std::uint64_t a, std::uint64_t b, bool accumulate);
void wgmma_rs_of_width(int columns, float* d, const std::uint32_t (&a)[4], std::uint64_t b);
void wgmma_ss_e4m3(float (&d)[16][4], std::uint64_t a, std::uint64_t b, bool accumulate);
void wgmma_rs_e4m3_of_width(int columns, float* d, const std::uint32_t (&a)[4], std::uint64_t b, bool accumulate);

}  // namespace flashladder::cuda
#pragma GCC visibility pop
