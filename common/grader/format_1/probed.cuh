// What the emulator's compiler gets: the folder's unit, and a way to call single functions of the student's.
#include "given/lab.cu"

#if FLASHLADDER_LAB == 8
/// One warp computes 2x + addend. x, the addend and the result are each 16 × 8, in the order of the lanes' registers.
extern "C" int lab_probe(const float* in, float* out) {
  using namespace flashladder;
  const auto kernel = [&] {
    const int first = 4 * emulation::this_thread().lane();
    FragmentC x, addend;
    for (int i = 0; i < 4; ++i) x[i] = in[first + i], addend[i] = in[128 + first + i];
    const FragmentC result = stage3::ilp::tensor_fma(x, stage3::ilp::multiplier(2), addend);
    for (int i = 0; i < 4; ++i) out[first + i] = result[i];
  };
  emulation::run_grid({.kernel = kernel, .blocks = 1, .threads = 32, .settings = emulation::settings()});
  return 128;
}
#elif FLASHLADDER_LAB == 9
/// The student's 128 rows of Q, and then the 64 of K.
extern "C" int lab_probe(const float* /*in*/, float* out) {
  for (int i = 0; i < 192 * 64; ++i) out[i] = i < 128 * 64 ? my_q(i / 64, i % 64) : my_k(i / 64 - 128, i % 64);
  return 192 * 64;
}
#endif
