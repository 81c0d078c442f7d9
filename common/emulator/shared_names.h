// What ordinary CUDA calls the parts of its shared memory, so that a finding can say k_tile[3][8].
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "emulator/cuda/include/emulator/shared_type.h"

namespace flashladder::emulation {

/// A __shared__ variable, a member of one, or a pointer into `extern __shared__` memory.
struct SharedName {
  const char* name = "";
  const cuda::SharedType* type = nullptr;
  uint32_t address = 0;
  std::size_t bytes = 0;  // 0 if it reaches to the next name
  bool varies = false;    // threads give it different addresses, so it names no fixed part

  /// "k_tile[3][8]", also for an address outside it.
  [[nodiscard]] std::string element_text(uint32_t element_address) const;

  /// "64 × 33 elements"
  [[nodiscard]] std::string size_text() const;
};

class SharedNames {
 public:
  void reset(std::size_t dynamic_bytes);

  /// A name may be added any number of times.
  void add(const SharedName& name);

  /// By address, each with its size. Of a struct and its members, only the members.
  [[nodiscard]] std::vector<SharedName> parts() const;

  /// "k_tile[3][8]", or "shared byte 816" if no name covers it.
  [[nodiscard]] std::string text(uint32_t address) const;

  /// The same for an address that lies in no variable, with the size of the nearest. Empty if nothing has a name.
  [[nodiscard]] std::string stray_text(uint32_t address) const;

 private:
  std::vector<SharedName> names_;
  std::size_t dynamic_bytes_ = 0;
};

}  // namespace flashladder::emulation
