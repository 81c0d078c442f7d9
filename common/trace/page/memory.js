// What shared memory holds at a moment, and what its bytes are called.
"use strict";

const UNWRITTEN = 0, WRITTEN = 1, IN_FLIGHT = 2;

/**
 * Plays all writes up to the start of `chosen`, and then `chosen` itself. A copy shows the values that it will bring.
 * @param {Block} block @param {Instruction} chosen
 */
function sharedMemoryAt(block, chosen) {
  const size = block.json.sharedBytes, bytes = new Uint8Array(size), states = new Uint8Array(size);
  const now = chosen.isWait ? chosen.end : chosen.start;
  const earlier = block.inOrder.filter((i) => i.writesShared && i.end <= now && i !== chosen);
  for (const write of chosen.writesShared ? [...earlier, chosen] : earlier) {
    const values = new Uint8Array(blob(write.operands.values ?? 0).buffer);
    const inFlight = write.isBackground && (write.awaitedBy?.end ?? Infinity) > now;
    for (const {offset, bytes: length, lane = 0} of write.footprint()) {
      if (offset < 0 || offset + length > size) continue;
      bytes.set(values.subarray(lane * length, (lane + 1) * length), offset);
      states.fill(inFlight ? IN_FLIGHT : WRITTEN, offset, offset + length);
    }
  }
  return {view: new DataView(bytes.buffer), states};
}

/**
 * The part that holds an offset, or else the nearest.
 * @template {Part} P @param {P[]} parts @param {number} offset
 */
function partNear(parts, offset) {
  /** @param {Part} part */
  const distance = (part) => Math.max(part.offset - offset, offset - (part.offset + part.bytes - 1), 0);
  return parts.reduce((best, part) => (distance(part) < distance(best) ? part : best));
}

/**
 * "[3][8]". The first index has no limit.
 * @param {number} element @param {number[]} extents
 */
function indicesText(element, extents) {
  let text = "";
  for (let axis = extents.length - 1; axis >= 0; --axis) {
    const above = axis === 0 ? 0 : Math.floor(element / extents[axis]);
    text = `[${element - above * extents[axis]}]` + text;
    element = above;
  }
  return text;
}

/**
 * "k_tile[3][8]", as the source would write it.
 * @param {Block} block @param {number} offset
 */
function sharedName(block, offset) {
  if (block.json.parts.length === 0) return `shared byte ${offset}`;
  const part = partNear(block.json.parts, offset), into = offset - part.offset;
  if (part.extents.length === 0 && into !== 0) return `byte ${into} of ${part.name}`;
  return part.name + indicesText(Math.floor(into / part.elementBytes), part.extents);
}

/**
 * "k[3][8]" for row 3 and column 8.
 * @param {string} buffer @param {number} offset
 */
function globalName(buffer, offset) {
  return "qkvo".includes(buffer) ? buffer + indicesText(offset >> 1, [0, TRACE.dim]) : `byte ${offset}`;
}

/**
 * The parts as matrices. An array of more than two dimensions gives one for each of its last two.
 * @param {Part[]} parts @returns {(Part & {rowBytes: number, guessed: boolean})[]}
 */
function matricesOf(parts) {
  return parts.flatMap((part) => {
    const {extents, elementBytes} = part, rank = extents.length, guessed = rank < 2;
    if (rank < 2) return [{...part, rowBytes: guessRowBytes(part), guessed}];
    const rowBytes = extents[rank - 1] * elementBytes, bytes = extents[rank - 2] * rowBytes || part.bytes;
    return range(Math.ceil(part.bytes / bytes)).map((i) => {
      const name = part.name + indicesText(i, extents.slice(0, -2));
      return {
        ...part,
        name,
        offset: part.offset + i * bytes,
        bytes: Math.min(bytes, part.bytes - i * bytes),
        rowBytes,
        guessed
      };
    });
  });
}

/**
 * A pointer does not say how long its rows are. Most tiles have 2ⁿ rows of dim elements and some padding.
 * @param {Part} part
 */
function guessRowBytes(part) {
  const scalar = TYPES[part.holds || "half"].bytes, scalars = part.bytes / scalar;
  if (scalars <= TRACE.dim) return part.bytes;
  const widths = [0, 8, 4, 2, 1, 16].map((padding) => TRACE.dim + padding);
  return scalar * (widths.find((width) => Number.isInteger(Math.log2(scalars / width))) ?? TRACE.dim);
}
