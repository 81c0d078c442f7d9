// No softmax at all: P is S. The result is not attention. `./run paper interval` counts this loop's cycles, to learn
// how many the products take alone.
#include "launch.cuh"
#include "softmax.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, class Tiles>
struct NoMaximum {
  using Scores = typename Tiles::Scores;
  static constexpr bool kCanOverflow = false;

  __device__ explicit NoMaximum(float /*scale*/) {}
  __device__ void start(Scores& /*s*/) {}
  __device__ void exponentiate(Scores& /*s*/) {}
  __device__ void to_exponents(Scores& /*s*/) {}
  [[nodiscard]] __device__ auto operand(const Scores& s) const { return to_operand<T>(s); }
  [[nodiscard]] __device__ bool must_move() const { return false; }
  __device__ Factors move(int /*r*/) { return {1, 1}; }
  [[nodiscard]] __device__ float offset(int /*r*/) const { return 0; }
};

template <class T, int kHeadDim>
struct NoSum {
  using Output = Accumulator<kWarpRows, kHeadDim>;
  static constexpr bool kSeparate = false;

  __device__ void add(const auto& /*p*/) {}
  __device__ void next_tile() {}
  __device__ void scale(int /*r*/, Factors /*factors*/) {}
  [[nodiscard]] __device__ float total(const Output& /*o*/, int /*r*/) const { return 1; }
};

void launch_none(const Call& call) { launch_attention<NoMaximum, NoSum, ElementTypes<Half, E4M3>>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
