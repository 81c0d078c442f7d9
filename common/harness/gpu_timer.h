// One measurement on a GPU.
#pragma once

#include <functional>

namespace flashladder::harness {

/// How long the card waits for the host after its rest. It must not wait for ever, because a call may wait for the
/// card.
constexpr double kPatienceSeconds = 0.05;

/// A clock of 0 was not measured.
struct Reading {
  double seconds = 0;
  double hertz = 0;            ///< the card's clock, in the mean over those seconds
  double rested_hertz = 0;     ///< its clock at the end of the rest
  bool host_was_late = false;  ///< the card started before the host had enqueued everything
};

/// See Gpu::time(). Defined only in a build for a GPU.
Reading time_on_gpu(int multiprocessors, double rest_seconds, const std::function<void()>& enqueue);

}  // namespace flashladder::harness
