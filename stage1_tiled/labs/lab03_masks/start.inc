// One kernel, with tiles and the online softmax. It has no mask. README.md has the task.
// [keys seen]
  const auto keys_seen_by = [&](int row) { return seq; };  // TODO 1: how many keys does this row see?
// [tile loop]
  // TODO 3: this visits every tile, even one that no row of the block sees.
  for (int first_key = 0; first_key < seq; first_key += kTileKeys) {
// [mask]
        // TODO 2: if the row must not see this key, s[r][j] must get no weight.
