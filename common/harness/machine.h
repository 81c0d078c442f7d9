// Where kernels run: a backend, and the memory that its tensors live in.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "api/backend.h"
#include "harness/gpu_timer.h"

namespace flashladder::harness {

class OutOfMemory : public Error {
 public:
  using Error::Error;
};

using Buffer = std::unique_ptr<std::byte, void (*)(void*)>;

/// As it stands, a machine whose memory is the host's, which is what the emulator's backend takes.
class Machine {
 public:
  explicit Machine(const Backend& backend) : backend_(&backend) {}
  virtual ~Machine() = default;

  [[nodiscard]] const Backend& backend() const { return *backend_; }

  /// Takes another table of kernels for the same device.
  void use(const Backend& backend) { backend_ = &backend; }

  /// Uninitialised and aligned to 256 bytes. Throws OutOfMemory.
  [[nodiscard]] virtual Buffer allocate(std::size_t bytes) const;

  // These return when the work is done. Either side of a copy may be host memory or the machine's.
  virtual void fill(void* to, std::byte value, std::size_t bytes) const;
  virtual void copy(void* to, const void* from, std::size_t bytes) const;

  /// Waits for the kernels on the default stream, and throws Error if one of them failed.
  virtual void wait() const {}

 private:
  const Backend* backend_;
};

/// What one launch takes from a multiprocessor, and how much of it is then in use.
struct Resources {
  int threads = 0, registers = 0, shared_bytes = 0, local_bytes = 0;
  int blocks_per_multiprocessor = 0;
  double occupancy = 0;  ///< resident warps, as a share of the most there can be
};

/// What a real card adds.
class Gpu : public Machine {
 public:
  using Machine::Machine;

  /// Lets the card rest, and then times what `enqueue` puts on the default stream. Unless the rest is 0, it lasts until
  /// `enqueue` has returned, so the host's cost is not in the time.
  [[nodiscard]] virtual Reading time(double rest_seconds, const std::function<void()>& enqueue) const = 0;

  /// How many other processes have the card open for computing. 0 if the driver does not say.
  [[nodiscard]] virtual int other_processes() const = 0;

  [[nodiscard]] virtual std::size_t l2_bytes() const = 0;
  [[nodiscard]] virtual Resources resources_of(const Footprint& launch) const = 0;
  [[nodiscard]] virtual std::string driver() const = 0;
  [[nodiscard]] virtual std::string toolkit() const = 0;
};

/// Null for the emulator.
inline const Gpu* as_gpu(const Machine& machine) { return dynamic_cast<const Gpu*>(&machine); }

}  // namespace flashladder::harness
