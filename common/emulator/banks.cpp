#include "emulator/banks.h"

#include <algorithm>
#include <span>
#include <utility>

namespace flashladder::emulation {
namespace {

constexpr int kBanks = 32;
constexpr int kWordBytes = 4;

// Of one place. Later visits are taken to cost what these did on average, so an endless loop does not take all memory.
constexpr std::size_t kMostVisits = std::size_t{1} << 16;

/// The passes beyond the first that lanes served together need. Lanes that want the same word share a pass.
/// Accesses are aligned to their width, so two of them share all of their banks or none, and first words suffice.
int conflicts(std::span<uint64_t> addresses) {
  std::ranges::sort(addresses);
  std::array<int, kBanks> words_in_bank{};
  uint64_t previous_word = 0;
  for (const uint64_t address : addresses) {
    const uint64_t word = address / kWordBytes;
    if (word != previous_word) ++words_in_bank[word % kBanks];
    previous_word = word;
  }
  return std::max(std::ranges::max(words_in_bank) - 1, 0);
}

/// How many aligned pieces of this size the sorted addresses lie in.
int pieces(std::span<const uint64_t> addresses, uint64_t bytes) {
  int count = 0;
  uint64_t previous = 0;
  for (const uint64_t address : addresses) count += std::exchange(previous, address / bytes) != address / bytes ? 1 : 0;
  return count;
}

}  // namespace

int extra_passes(std::array<uint64_t, kLanes> addresses, int bytes) {
  // 128 bytes are served together: a warp of 4-byte accesses, half a warp of 8-byte ones, a quarter of 16-byte ones.
  const int together = kBanks * kWordBytes / std::max(bytes, kWordBytes);
  int passes = 0;
  for (int lane = 0; lane < kLanes; lane += together) passes += conflicts(std::span(addresses).subspan(lane, together));
  return passes;
}

void BankCounter::record(int lane, uint64_t address, int bytes, Where where, Way way) {
  auto place = std::ranges::find_if(
      places_, [&](const Place& known) { return known.where == where && known.bytes == bytes && known.way == way; });
  if (place == places_.end()) place = places_.insert(place, {where, bytes, way});

  const std::size_t visit = place->visits[lane]++;
  if (visit >= kMostVisits) return;
  if (visit == place->instructions.size()) place->instructions.emplace_back();
  place->instructions[visit][lane] = address;
}

void BankCounter::flush(Counts& counts) {
  for (Place& place : places_) {
    const auto visits = static_cast<int64_t>(std::ranges::max(place.visits));
    const auto total = [&](auto cost) {
      int64_t sum = 0;
      for (const Addresses& addresses : place.instructions) sum += cost(addresses);
      return sum * visits / std::ssize(place.instructions);
    };
    if (place.way == Way::shared) {
      counts.shared_accesses += visits;
      counts.bank_conflicts += total([&](const Addresses& one) { return extra_passes(one, place.bytes); });
      continue;
    }
    for (Addresses& addresses : place.instructions) std::ranges::sort(addresses);
    counts.global_accesses += visits;
    counts.global_lines += total([](const Addresses& one) { return pieces(one, 4 * kSectorBytes); });
    (place.way == Way::from_global ? counts.sectors_read : counts.sectors_written) +=
        total([](const Addresses& one) { return pieces(one, kSectorBytes); });
  }
  places_.clear();
}

}  // namespace flashladder::emulation
