// One query on a long cache. The parts are not yet split, finished or merged. README.md has the task.
// [merge]
/// Attention over all keys of `count` parts, from parts[0], parts[stride], ... Each part has at least one key.
__device__ Partial merge(const Partial* parts, int count, int stride) {
  return parts[0];  // TODO 1
}
// [partial]
  for (int c = 0; c < kLaneCols; ++c) result[col + c] = {o[c], 0};  // TODO 2
// [keys of the block]
  const int first_key = 0, keys = seq;  // TODO 3: the block takes `keys` keys, from `first_key` on
