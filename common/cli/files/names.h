// Which of a file's tensors are q, k, v, the key ranges and seq_lens.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/files/stored_array.h"

namespace flashladder::files {

constexpr std::array<const char*, 3> kQkvNames = {"q", "k", "v"};
constexpr std::array<const char*, 3> kRangeNames = {"key_start", "key_end", "seq_lens"};

struct Chosen {
  std::array<Entry, 3> qkv;
  std::array<std::optional<Entry>, 3> range;
  std::vector<std::string> notes;  ///< names that had to be guessed, and what the file holds that is not used
};

/// `names` are those of q, k and v. With none, it takes q, k and v, or query, key and value, in any case. If these are
/// missing, it takes three names that differ only in such a word, as q_proj, k_proj and v_proj do.
/// It refuses a file that seems to hold a mask or another setting, unless "-NAME" follows the three names.
Chosen choose_tensors(Contents contents, std::span<const std::string> names);

}  // namespace flashladder::files
