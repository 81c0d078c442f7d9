// A place in a kernel's source.
#pragma once

#include <bit>
#include <cstdint>
#include <source_location>
#include <span>
#include <string>
#include <vector>

namespace flashladder::emulation {

struct SourceLine {
  std::string file;
  int line = 0;
  bool operator==(const SourceLine&) const = default;
};

/// A line, then the line that called its function, and so on up to the kernel. It is never empty.
using Calls = std::vector<SourceLine>;

/// A library kernel passes its line to each instruction. Ordinary CUDA does not, so its place is an address in its
/// machine code, and the line is looked up only for a finding. Either takes 8 bytes, because every access keeps one.
class Where {
 public:
  Where() = default;

  static Where current(std::source_location caller = std::source_location::current()) {
    return Where(std::bit_cast<uintptr_t>(caller));
  }

  static Where before(const void* return_address) {
    return Where((reinterpret_cast<uintptr_t>(return_address) - 1) | kIsCode);
  }

  bool operator==(const Where& other) const {
    return bits_ == other.bits_ || (same_line(other) && source().column() == other.source().column() &&
                                    source().file_name() == other.source().file_name());
  }

  [[nodiscard]] bool same_line(Where other) const {
    return bits_ == other.bits_ || (((bits_ | other.bits_) & kIsCode) == 0 && source().line() == other.source().line());
  }

  /// For a hash table. Two places in ordinary CUDA are equal if their keys are.
  [[nodiscard]] uintptr_t key() const { return bits_; }

  friend std::vector<Calls> calls_of(std::span<const Where> places);

 private:
  static constexpr uintptr_t kIsCode = uintptr_t{1} << 63;  // no address of a program has this bit

  explicit Where(uintptr_t bits) : bits_(bits) {}
  [[nodiscard]] std::source_location source() const { return std::bit_cast<std::source_location>(bits_); }

  uintptr_t bits_ = 0;
};

/// Starts another program for the places that it has not seen yet, so ask for many at once.
std::vector<Calls> calls_of(std::span<const Where> places);

/// "stage2_flash_v2/03_mma.cu:40", or "stage2_flash_v2/03_mma.cu:40 (called from line 152)"
std::string line_of(Where where);

}  // namespace flashladder::emulation
