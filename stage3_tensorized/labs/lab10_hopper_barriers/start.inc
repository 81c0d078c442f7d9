// Hopper's pipeline: a producer loads the tiles, and two consumers take turns. README.md has the task.
//
// TODO: three of the consumers' waits and releases are missing or in the wrong place.
// [first V]
// [release K]
    release_and_mask(tile);
    wgmma_wait<1>();  // only for S
// [release V]
