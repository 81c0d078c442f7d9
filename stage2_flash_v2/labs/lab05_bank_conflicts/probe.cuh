// `out` gets the place of each element of a tile of 16 rows: first at dim 64, and then at dim 128.
extern "C" __attribute__((visibility("default"))) int lab_probe(const float* /*in*/, float* out) {
  alignas(1024) static __half tile[16 * 128];
  for (int i = 0; i < 16 * 64; ++i) *out++ = element<64>(tile, i / 64, i % 64) - tile;
  for (int i = 0; i < 16 * 128; ++i) *out++ = element<128>(tile, i / 128, i % 128) - tile;
  return 16 * (64 + 128);
}
