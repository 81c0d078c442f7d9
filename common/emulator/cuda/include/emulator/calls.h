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
void* shared_pointer(std::uint32_t address);

/// If `address` does not hold `expected`, that gets what it holds. A CAS, a minimum and a maximum `compare`.
bool swap_if_equal(void* address, void* expected, const void* changed, int bytes, bool compares);

// ---- A thread's arrays: local_arrays.cpp ----

/// While this lives, the array is checked. The compiler was told that it is `added_bytes` longer.
struct LocalArray {
  LocalArray(const char* name, const SharedType* type, void* start, int bytes, int added_bytes, bool unset);
  LocalArray(const LocalArray&) = delete;
  ~LocalArray();

  const char* name;
  const SharedType* type;
  char* start;
  int bytes, added;
  const LocalArray* older = nullptr;
};

// ---- A thread and its warp: lanes.cpp ----

int lane();
std::uint32_t living_lanes();
int sync_threads(bool yes);  ///< how many threads said yes
void sync_lanes(std::uint32_t mask);
std::uint32_t vote(std::uint32_t mask, bool yes);
void shuffle(std::uint32_t mask, void* result, const void* value, int bytes, int source_lane);
void fence();  ///< races.cpp

// ---- Numbers, and wmma: instructions.cpp ----

float half_to_float(std::uint16_t bits);
std::uint16_t float_to_half(float x);
std::uint16_t float_to_bfloat16(float x);
float fp8_to_float(std::uint8_t bits, bool is_e5m2);
std::uint8_t float_to_fp8(float x, bool is_e5m2, bool saturates);
void wmma_m16n16k16(float (&d)[8], const std::uint32_t (&a)[4], const std::uint32_t (&b)[4], bool in_bfloat16);

// ---- PTX: inline_ptx/ ----

/// The text starts with two letters for each operand, and a '|'. The operands are made by asm_operands.h.
void run_ptx(const char* text, ...);

constexpr std::uint64_t kIsValue = std::uint64_t{1} << 63;  ///< where an address may stand; no address has this bit

struct TensorMapRequest {
  const void* data;
  int element_bytes, rank;
  const std::uint64_t *extents, *strides;
  const std::uint32_t* box;
  bool is_plain;  ///< the 128-byte swizzle, every element, and zeros outside
};

bool encode_tensor_map(void* to, const TensorMapRequest& wanted);

}  // namespace flashladder::cuda
#pragma GCC visibility pop
