// [kSizesForDim64]
constexpr TileSizes kSizesForDim64 = {.strips = 2, .keys = 128};  // the registers allow no more
// [kSizesForDim128]
constexpr TileSizes kSizesForDim128 = {.strips = 2, .keys = 32};  // the shared memory allows no more
