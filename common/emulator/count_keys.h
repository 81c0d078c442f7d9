// The one table of the emulator's counts, for sums, result files and the labs. emulator.h says what each one means.
#pragma once

#include <array>
#include <cstdint>

#include "emulator/emulator.h"

namespace flashladder::emulation {

struct CountKey {
  const char* key;  // in JSON, in CSV and in a lab's limits
  int64_t Counts::* member;
  enum { any_kernel, steps_only, not_written } written_for = steps_only;
};

inline constexpr std::array kCountKeys{
    CountKey{"global_bytes_read", &Counts::global_bytes_read, CountKey::any_kernel},
    CountKey{"global_bytes_written", &Counts::global_bytes_written, CountKey::any_kernel},
    CountKey{"bank_conflicts", &Counts::bank_conflicts, CountKey::any_kernel},
    CountKey{"mmas", &Counts::mmas, CountKey::any_kernel},
    CountKey{"exp2s", &Counts::exp2s, CountKey::any_kernel},
    CountKey{"shared_accesses", &Counts::shared_accesses},
    CountKey{"shuffles", &Counts::shuffles},
    CountKey{"barriers", &Counts::barriers},
    CountKey{"overlapped_reads", &Counts::overlapped_reads},
    CountKey{"overlapped_exp2s", &Counts::overlapped_exp2s},
    CountKey{"exposed_reads", &Counts::exposed_reads},
    CountKey{"overlapped_copy_bytes", &Counts::overlapped_copy_bytes},
    CountKey{"mma_flops", &Counts::mma_flops},
    CountKey{"allocated_bytes", &Counts::allocated_bytes},
    CountKey{"global_accesses", &Counts::global_accesses},
    CountKey{"global_lines", &Counts::global_lines},
    CountKey{"sectors_read", &Counts::sectors_read},
    CountKey{"sectors_written", &Counts::sectors_written},
    CountKey{"softmax_tiles", &Counts::softmax_tiles, CountKey::not_written},
    CountKey{"rescales", &Counts::rescales, CountKey::not_written},
    CountKey{"fallbacks", &Counts::fallbacks, CountKey::not_written},
    CountKey{"redone_tiles", &Counts::redone_tiles, CountKey::not_written},
};
static_assert(kCountKeys.size() * sizeof(int64_t) == sizeof(Counts), "each count has a row");

}  // namespace flashladder::emulation
