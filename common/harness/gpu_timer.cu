// Times what the host puts on the default stream, and measures the card's clock meanwhile:
//
//     rest_kernel    event    the calls    event    finish_kernel
//
// The rest is one thread that waits. That keeps the card awake and cool, which a sleep on the host would not.
#include <memory>

#include "base/cuda_check.h"
#include "harness/gpu_timer.h"
#include "ptx/whereabouts.cuh"

namespace flashladder::harness {
namespace {

constexpr auto kPatienceNanoseconds = static_cast<uint64_t>(1e9 * kPatienceSeconds);

struct Moment {
  uint64_t cycles = 0, nanoseconds = 0;
};

/// In host memory that the GPU can reach.
struct Board {
  volatile bool all_enqueued = false;
  bool host_was_late = false;
  uint32_t multiprocessor = 0;  // each has its own count of cycles
  Moment rest, start, finish;
};

__device__ Moment now() { return {static_cast<uint64_t>(clock64()), nanoseconds()}; }

__global__ void rest_kernel(Board* board, uint64_t rest_nanoseconds) {
  const uint64_t end = nanoseconds() + rest_nanoseconds;
  while (nanoseconds() + rest_nanoseconds / 4 < end) continue;
  board->rest = now();  // the clock of the last quarter is the one that the calls start with
  while (nanoseconds() < end) continue;
  while (!board->all_enqueued && nanoseconds() < end + kPatienceNanoseconds) continue;
  board->host_was_late = !board->all_enqueued;
  board->multiprocessor = multiprocessor_index();
  board->start = now();
}

/// Has a block on every multiprocessor.
__global__ void finish_kernel(Board* board) {
  const Moment finish = now();
  if (multiprocessor_index() == board->multiprocessor) board->finish = finish;
}

double hertz_between(const Moment& first, const Moment& last) {
  if (last.nanoseconds <= first.nanoseconds || last.cycles <= first.cycles) return 0;
  return 1e9 * static_cast<double>(last.cycles - first.cycles) /
         static_cast<double>(last.nanoseconds - first.nanoseconds);
}

using Event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;

Event make_event() {
  cudaEvent_t event = nullptr;
  cuda_check(cudaEventCreate(&event), "could not create an event");
  return {event, cudaEventDestroy};
}

Board* make_board() {
  Board* board = nullptr;
  cuda_check(cudaHostAlloc(&board, sizeof(Board), cudaHostAllocMapped | cudaHostAllocPortable),
             "could not allocate host memory for the GPU");
  return board;
}

}  // namespace

Reading time_on_gpu(int multiprocessors, double rest_seconds, const std::function<void()>& enqueue) {
  static Board* const board = make_board();
  const Event start = make_event(), stop = make_event();
  cuda_check(cudaStreamSynchronize(nullptr), "a kernel failed");  // an earlier rest may still be using the board
  *board = {.all_enqueued = rest_seconds == 0};

  rest_kernel<<<1, 1>>>(board, static_cast<uint64_t>(1e9 * rest_seconds));
  cuda_check(cudaEventRecord(start.get()), "could not record an event");
  enqueue();
  cuda_check(cudaEventRecord(stop.get()), "could not record an event");
  finish_kernel<<<multiprocessors, 1>>>(board);
  cuda_check(cudaGetLastError(), "could not read the card's clock");
  board->all_enqueued = true;
  cuda_check(cudaStreamSynchronize(nullptr), "a kernel failed");

  float milliseconds = 0;
  cuda_check(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()), "could not read the events");
  return {.seconds = milliseconds / 1e3,
          .hertz = hertz_between(board->start, board->finish),
          .rested_hertz = hertz_between(board->rest, board->start),
          .host_was_late = board->host_was_late};
}

}  // namespace flashladder::harness
