// `out` gets the strips of a warp, the rows of a block and the keys of a tile, at the dim that is in[0].
extern "C" __attribute__((visibility("default"))) int lab_probe(const float* in, float* out) {
  out[0] = in[0] == 64 ? kStrips<64> : kStrips<128>;
  out[1] = in[0] == 64 ? kBlockRows<64> : kBlockRows<128>;
  out[2] = in[0] == 64 ? kTileKeys<64> : kTileKeys<128>;
  return 3;
}
