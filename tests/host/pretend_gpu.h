// A GPU whose memory is the host's, and whose clock only the kernels advance.
#pragma once

#include <string>

#include <gtest/gtest.h>

#include "harness/machine.h"

namespace flashladder::test {

constexpr std::size_t kL2Bytes = 100'000, kMemoryBytes = 1 << 20;

inline double clock_seconds = 0;
inline int pretend_processes = 0;

class PretendGpu final : public harness::Gpu {
 public:
  using Gpu::Gpu;

  [[nodiscard]] harness::Buffer allocate(std::size_t bytes) const override {
    if (bytes > kMemoryBytes) throw harness::OutOfMemory("full");
    return Machine::allocate(bytes);
  }
  [[nodiscard]] harness::Reading time(double /*rest_seconds*/, const std::function<void()>& enqueue) const override {
    clock_seconds = 0;
    enqueue();
    return {.seconds = clock_seconds, .hertz = 1.5e9, .rested_hertz = 1.5e9};
  }
  [[nodiscard]] int other_processes() const override { return pretend_processes; }
  [[nodiscard]] std::size_t l2_bytes() const override { return kL2Bytes; }
  [[nodiscard]] harness::Resources resources_of(const Footprint& /*launch*/) const override {
    return {.blocks_per_multiprocessor = 2};
  }
  [[nodiscard]] std::string driver() const override { return "1.2"; }
  [[nodiscard]] std::string toolkit() const override { return "3.4"; }
};

inline void expect_contains(const std::string& text, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) EXPECT_NE(text.find(part), std::string::npos) << part << " in\n" << text;
}

}  // namespace flashladder::test
