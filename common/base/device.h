// What a launcher needs to know about the card, real or emulated.
#pragma once

#include <string>

namespace flashladder {

struct Device {
  std::string name;
  int sm = 0;  // the instruction set in use, 86 for sm_86: the card's own, or an older one if the build targets that
  int multiprocessors = 0;
  int shared_bytes = 0;  // the most shared memory that one block may have
};

constexpr int kOldestSm = 75;
constexpr int kKiB = 1024;

/// The shared memory that one block may have on an architecture.
constexpr int shared_bytes_of(int sm) {
  if (sm < 80) return 64 * kKiB;
  if (sm == 80 || sm == 87) return 163 * kKiB;
  if (sm >= 90 && sm < 120) return 227 * kKiB;
  return 99 * kKiB;
}

}  // namespace flashladder
