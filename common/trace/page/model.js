// Reads the JSON that common/trace/encode.cpp writes. An offset counts bytes from the start of shared memory,
// or of a buffer in global memory.
"use strict";

/**
 * @typedef {[file: number, line: number]} Line
 * @typedef {{name: string, action: string, place: number, bytes: number, buffer: string, bufferBytes: number}} Kind
 * @typedef {{name: string, offset: number, bytes: number, holds: string, elementBytes: number, extents: number[]}} Part
 * @typedef {{barrier?: number, phase?: number, count?: number, a?: number[], b?: number[], values?: number, source?:
 * string, from?: [number, number], product?: number[]}} Operands
 * @typedef {{thread: number, place: number, offset?: number,
 *            partner?: {place: number, warp?: number, warpgroup?: number}}} Finding
 * @typedef {[text: string, calls: number][]} Listing
 * @typedef {{name: string, registers: number, localBytes: number, ptx: Listing, sass: Listing}} KernelCode
 * @typedef {{tensor: string, rows: [batch: number, head: number, row: number][], got: string[], due: string[]}}
 * WrongTensor
 * @typedef {{kernel: string, launch: number, index: number[], grid: number[], threads: number[], sharedBytes: number,
 * parts: Part[], warps: {state: string, events: [number, number, number, Operands?][]}[], finding?: Finding, leftOut:
 * number, writesLeftOut: boolean}} BlockJson
 */

/**
 * @type {{problem: string, seq: number, dim: number, passed: boolean, verdict: string, launches: number,
 *         sharedBase: number, files: {name: string, text: string}[], places: Line[][], kinds: Kind[],
 *         patterns: string[], blobs: string[], blocks: BlockJson[], wrong: WrongTensor[],
 *         code: {kernels: KernelCode[], calls: Line[][], missing: string}}}
 */
const TRACE = JSON.parse(byId("trace").textContent ?? "");

const LANES = 32;
const BANKS = 32;

/** Each is a list of [lane, distance from the base]. */
const PATTERNS = TRACE.patterns.map((text) => text.split(",").flatMap((x, lane) => (x ? [[lane, Number(x)]] : [])));

/** @param {number} pattern @param {number} base */
function unpackLanes(pattern, base) {
  return PATTERNS[pattern].map(([lane, distance]) => ({lane, offset: base + distance}));
}

/** @type {DataView[]} */
const decodedBlobs = [];

/** @param {number} number */
function blob(number) {
  return (
    decodedBlobs[number] ??= new DataView(Uint8Array.from(atob(TRACE.blobs[number]), (c) => c.charCodeAt(0)).buffer)
  );
}

/** @param {number} bits */
function halfToNumber(bits) {
  const exponent = (bits >> 10) & 31, fraction = bits & 1023;
  const normal = exponent === 31 ? (fraction ? NaN : Infinity) : (1024 + fraction) * 2 ** (exponent - 25);
  return (bits & 0x8000 ? -1 : 1) * (exponent === 0 ? fraction * 2 ** -24 : normal);
}

/** @param {number} bits */
function e4m3ToNumber(bits) {
  return (bits & 0x7F) === 0x7F ? NaN : 256 * halfToNumber(((bits & 0x80) << 8) | ((bits & 0x7F) << 7));
}

/** @type {Record<string, {bytes: number, read: (view: DataView, offset: number) => number}>} */
const TYPES = {
  half: {bytes: 2, read: (view, offset) => halfToNumber(view.getUint16(offset, true))},
  e4m3: {bytes: 1, read: (view, offset) => e4m3ToNumber(view.getUint8(offset))},
  float: {bytes: 4, read: (view, offset) => view.getFloat32(offset, true)},
  int: {bytes: 4, read: (view, offset) => view.getInt32(offset, true)},
  byte: {bytes: 1, read: (view, offset) => view.getUint8(offset)},
};

/** @type {Map<string, {served: number, conflicts: number}>} */
const knownPasses = new Map();

/** One instruction of one warp. */
class Instruction {
  /** @param {number} warp @param {number} index @param {[number, number, number, Operands?]} json */
  constructor(warp, index, [pattern, base, kind, operands = {}]) {
    this.warp = warp;
    this.index = index;
    this.pattern = pattern;
    this.base = base;
    this.kind = TRACE.kinds[kind];
    this.action = this.kind.action;
    this.operands = operands;
    /** Its line, and then the lines that called that. */
    this.calls = TRACE.places[this.kind.place];
    this.onGlobal = this.kind.buffer !== "";
    this.usesBanks = !this.onGlobal && ["read", "write", "atomic", "ldmatrix", "cp_async"].includes(this.action);
    this.writesShared = this.action === "tma" || (this.usesBanks && !["read", "ldmatrix"].includes(this.action));
    this.isFp8 = this.kind.name.endsWith("_e4m3");
    this.isBackground = ["cp_async", "tma", "wgmma"].includes(this.action);
    this.isWait = this.action.endsWith("_wait") || this.action === "barrier_sync";

    // schedule() fills these in.
    this.start = 0;
    this.end = 0;
    this.done = 0;  // when work in the background could be over
    /** @type {Instruction | null} the wait after which its result may be used */
    this.awaitedBy = null;
    /** @type {Instruction[]} for a wait, what it waits for */
    this.awaits = [];
  }

  get lanes() {
    return unpackLanes(this.pattern, this.base);
  }

  /** Of a copy, where in global memory each lane reads. Lanes that copy zeros are missing. */
  get sources() {
    return this.operands.from ? unpackLanes(...this.operands.from) : [];
  }

  /** The barrier's round or the mbarrier's phase that it belongs to. */
  get round() {
    return `${this.operands.barrier ?? 0} ${this.operands.phase ?? 0}`;
  }

  /**
   * How the banks serve it. Up to 128 bytes go together, so each group of lanes needs at least one pass.
   * @returns {{lanes: number[], passes: Map<number, {word: number, lanes: number[]}>[]}[]} a pass maps banks to words
   */
  bankGroups() {
    const together = 128 / Math.max(this.kind.bytes, 4), all = this.lanes;
    return range(LANES / together).flatMap((group) => {
      const lanes = all.filter(({lane}) => Math.floor(lane / together) === group);
      /** @type {Map<number, {word: number, lanes: number[]}>[]} */
      const passes = [];
      for (const {lane, offset} of lanes) {
        for (const word of range(Math.ceil(this.kind.bytes / 4)).map((i) => (offset >> 2) + i)) {
          const bank = word & (BANKS - 1);
          let pass = passes.find((taken) => (taken.get(bank)?.word ?? word) === word);
          if (!pass) passes.push((pass = new Map()));
          pass.set(bank, {word, lanes: [...(pass.get(bank)?.lanes ?? []), lane]});
        }
      }
      return lanes.length ? [{lanes: lanes.map(({lane}) => lane), passes}] : [];
    });
  }

  /** All its passes through the banks, and how many of them are due to conflicts. */
  get passes() {
    if (!this.usesBanks) return {served: 0, conflicts: 0};
    const key = `${this.pattern} ${this.kind.bytes} ${this.base & 3}`;
    let known = knownPasses.get(key);
    if (!known) {
      const groups = this.bankGroups(), served = groups.reduce((sum, group) => sum + group.passes.length, 0);
      knownPasses.set(key, (known = {served, conflicts: served - groups.length}));
    }
    return known;
  }

  /**
   * Of a wgmma: where an element of its operand lies in shared memory.
   * @param {"a" | "b"} operand @param {number} row @param {number} col
   */
  operandOffset(operand, row, col) {
    const [start, panel, group] = this.operands[operand] ?? [];
    if (operand === "b" && (this.operands.a || this.isFp8)) [row, col] = [col, row];  // these read Bᵀ
    const byte = this.isFp8 ? col : 2 * col;
    const address = start + (row >> 3) * group + (row & 7) * 128 + (byte >> 7) * panel + (byte & 127);
    return (address ^ ((address >> 3) & 0x70)) - TRACE.sharedBase;
  }

  /**
   * The bytes of shared memory that it uses.
   * @returns {{offset: number, bytes: number, lane?: number}[]}
   */
  footprint() {
    if (this.usesBanks) return this.lanes.map((lane) => ({...lane, bytes: this.kind.bytes}));
    if (this.action === "tma") return [{offset: this.base, bytes: this.kind.bytes}];
    if (this.action !== "wgmma") return [];
    const bytes = this.isFp8 ? 1 : 2, depth = 32 / bytes;
    /** @param {"a" | "b"} operand @param {number} rows @param {number} cols */
    const elements = (operand, rows, cols) =>
      range(rows * cols).map((i) => ({offset: this.operandOffset(operand, Math.floor(i / cols), i % cols), bytes}));
    const columns =
      this.operands.product?.[1] ?? (this.operands.a ? 128 : 64);  // a finding can come before the product
    return [...elements("b", depth, columns), ...(this.operands.a ? elements("a", 64, depth) : [])];
  }

  /** @param {number} offset */
  touches(offset) {
    return this.footprint().some((piece) => offset >= piece.offset && offset < piece.offset + piece.bytes);
  }

  /** @param {Line} line */
  isOn([file, line]) {
    return this.calls.some((call) => call[0] === file && call[1] === line);
  }

  /** Whether the result of an MMA, or the argument of an exponential, has a NaN. */
  hasNan() {
    const number = this.operands.product?.[5] ?? (this.action === "exp" ? this.operands.values : undefined);
    if (number === undefined) return false;
    return new Float32Array(blob(number).buffer).some(Number.isNaN);
  }
}

/** The recorded block of one launch. */
class Block {
  /** @param {BlockJson} json */
  constructor(json) {
    this.json = json;
    this.warps = json.warps.map(({events}, warp) => events.map((event, i) => new Instruction(warp, i, event)));
    this.hasFp8 = this.warps.flat().some((i) => i.isFp8);
    this.matrices = matricesOf(json.parts);
    this.duration = schedule(this);
    this.inOrder = this.warps.flat().sort((a, b) => a.start - b.start || a.warp - b.warp);
    this.fault = this.findFault();
    this.partner = this.findPartner();
  }

  /** The instruction at which the emulator stopped. An unwritten read is the first of its kind, and others the last. */
  findFault() {
    const finding = this.json.finding;
    if (!finding) return undefined;
    const here = this.warps[finding.thread >> 5].filter((i) => i.kind.place === finding.place);
    if (!TRACE.verdict.includes(": unwritten: ")) here.reverse();
    const offset = finding.offset, lane = finding.thread % LANES;
    const exact = here.find((i) => offset !== undefined && i.touches(offset));
    return exact ?? here.find((i) => i.lanes.some((taking) => taking.lane === lane));
  }

  /** The earlier access of a race. */
  findPartner() {
    const {partner, offset = 0} = this.json.finding ?? {};
    if (!partner) return undefined;
    /** @param {number} warp */
    const mayBe = (warp) => warp === (partner.warp ?? warp) && warp >> 2 === (partner.warpgroup ?? warp >> 2);
    const here = this.inOrder.filter((i) => i.kind.place === partner.place && mayBe(i.warp)).reverse();
    /** @param {Instruction} i */
    const fits = (i) => i.touches(offset) || (i.action === "mbarrier_init" && i.base === offset);
    const inRace =
      this.fault?.footprint().filter((piece) => piece.offset <= offset && offset < piece.offset + piece.bytes);
    const racesWithItself = partner.warp === this.fault?.warp && (inRace?.length ?? 0) > 1 && this.fault?.writesShared;
    return here.find((i) => fits(i) && (i !== this.fault || racesWithItself)) ?? here[0];
  }

  /**
   * Whether the warp was still in this wait when the emulator stopped.
   * @param {Instruction} instruction
   */
  isStuckAt(instruction) {
    const isLast = instruction.index === this.warps[instruction.warp].length - 1;
    return isLast && instruction.isWait && this.json.warps[instruction.warp].state === "waiting";
  }
}
