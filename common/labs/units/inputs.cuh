// Your inputs for breaking the surrogate maximum: 128 rows of Q and 64 of K, each of 64 columns. V is random.
// Every value must be from −2 to 2, and the scores are Q Kᵀ / 8. These two run on the host.
#pragma once

inline float my_q([[maybe_unused]] int row, [[maybe_unused]] int col) {
  return 0;  // TODO
}

inline float my_k([[maybe_unused]] int key, [[maybe_unused]] int col) {
  return 0;  // TODO
}
