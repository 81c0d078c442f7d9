// A solution to lab 9's inputs. Row 0 scores 32 against every key, and the other rows 0.
#pragma once

inline float my_q(int row, int /*col*/) { return row == 0 ? 2 : 0; }
inline float my_k(int /*key*/, int /*col*/) { return 2; }
