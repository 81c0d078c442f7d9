// Lays the instructions out on the timeline.
//
// The emulator runs one warp at a time. Here all warps run side by side, and each waits only where its kernel says so.
// The lengths are a rough model that makes the order visible. They are no measurement.
"use strict";

const COPY_STEPS = 40;   // from the start of a copy until it can have landed
const TENSOR_CORES = 4;  // warp w uses number w % 4

/** @param {Instruction} instruction */
function stepsOf(instruction) {
  if (instruction.usesBanks) return Math.max(instruction.passes.served, 1);
  if (instruction.action === "exp") return 2;
  return instruction.onGlobal ? new Set(instruction.lanes.map(({offset}) => offset >> 7)).size : 1;
}

/**
 * Links each wait of one warp to the groups of `action` that it is for.
 * @param {Instruction[]} warp @param {string} action
 */
function linkGroups(warp, action) {
  /** @type {Instruction[][]} the last one is still open */
  const groups = [[]];
  for (const instruction of warp) {
    if (instruction.action === action) groups[groups.length - 1].push(instruction);
    if (instruction.action === action + "_commit") groups.push([]);
    if (instruction.action === action + "_wait") {
      instruction.awaits = groups.splice(0, groups.length - 1 - (instruction.operands.count ?? 0)).flat();
    }
  }
}

/**
 * Links each wait at a barrier or an mbarrier to the arrivals and copies of its round.
 * @param {Instruction[]} all
 */
function linkRounds(all) {
  /** @type {Map<string, Instruction[]>} */
  const rounds = new Map();
  for (const instruction of all) {
    const arrives = ["barrier_sync", "barrier_arrive", "mbarrier_arrive", "tma"].includes(instruction.action);
    if (!arrives && instruction.action !== "mbarrier_wait") continue;
    const round = rounds.get(instruction.round) ?? [];
    rounds.set(instruction.round, round);
    if (arrives) round.push(instruction);
    if (instruction.action !== "tma") instruction.awaits = round;
  }
}

/**
 * Gives each instruction its start and its end. Returns the length of the timeline.
 * @param {Block} block
 */
function schedule(block) {
  for (const warp of block.warps)
    for (const action of ["cp_async", "wgmma"]) linkGroups(warp, action);
  linkRounds(block.warps.flat());

  const now = block.warps.map(() => 0), next = block.warps.map(() => 0), tensorCoreFree = range(TENSOR_CORES).fill(0);
  /** @param {Instruction} i */
  const isPlaced = (i) => i.index < next[i.warp];
  /** @param {Instruction} i */
  const hasArrived = (i) => isPlaced(i) || (i.action === "barrier_sync" && i.index === next[i.warp]);
  /** @param {Instruction} i */
  const arrival = (i) => (isPlaced(i) ? i.done : now[i.warp]);

  /** @param {Instruction} i */
  function place(i) {
    const awaited = i.isWait ? i.awaits.filter(hasArrived) : [];
    i.start = now[i.warp];
    i.end = awaited.reduce((end, other) => Math.max(end, arrival(other)), i.start) + stepsOf(i);
    i.done = i.action === "barrier_sync" ? i.start : i.end;
    if (i.action === "cp_async" || i.action === "tma") i.done += COPY_STEPS;
    if (i.action === "wgmma") {
      const core = i.warp % TENSOR_CORES;
      i.done = tensorCoreFree[core] = Math.max(tensorCoreFree[core], i.end) + (i.operands.product?.[1] ?? 0) / 8;
    }
    for (const other of block.isStuckAt(i) ? [] : awaited) {
      if (other.isBackground && (!other.awaitedBy || i.end < other.awaitedBy.end)) other.awaitedBy = i;
    }
    now[i.warp] = i.end;
    ++next[i.warp];
  }

  for (;;) {
    const heads = block.warps.flatMap((warp, w) => warp[next[w]] ?? []);
    if (heads.length === 0) break;
    const ready = heads.filter((i) => !i.isWait || i.awaits.every(hasArrived));
    place((ready.length ? ready : heads).reduce((first, i) => (now[i.warp] < now[first.warp] ? i : first)));
  }

  const stuck = block.warps.flatMap((warp) => warp.slice(-1).filter((i) => block.isStuckAt(i)));
  const duration = Math.max(...now, 1) * (block.json.finding ? 1.15 : 1);
  for (const instruction of stuck) instruction.end = duration;
  return duration;
}
