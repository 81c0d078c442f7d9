// No softmax at all: P is S. The result is not attention. `./run paper interval` counts this loop's cycles, to learn
// how many the products take alone.
#include "launch.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

template <class T, class Tiles>
struct NoSoftmax {
  __device__ explicit NoSoftmax(float /*scale*/) {}

  __device__ auto update(typename Tiles::Scores& s, typename Tiles::Output& /*o*/, bool /*masked*/) {
    return to_operand<T>(s);
  }

  __device__ RowTotals<Tiles::kWarpRows> finish() {
    RowTotals<Tiles::kWarpRows> rows{};
    for (float& sum : rows.sum) sum = 1;  // or the compiler would see that O is not needed
    return rows;
  }
};

void launch_none(const Call& call) { launch_at_paper_sizes<NoSoftmax>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
