// Shared memory as a matrix, and one access to it as banks.
"use strict";

/** What the reader has chosen. */
const sharedChoices = {
  numbers: false,
  unswizzled: false,
  allRows: false,
  /** @type {string | undefined} until the next instruction that touches shared memory */
  matrix: undefined,
  /** @type {Map<string, {type?: string, cols?: number}>} for each matrix */
  shapes: new Map(),
};

/**
 * For each byte, the lanes that use it.
 * @param {Instruction | undefined} instruction
 */
function usersOfBytes(instruction) {
  /** @type {Map<number, number[]>} */
  const users = new Map();
  for (const {offset, bytes, lane} of instruction?.footprint() ?? []) {
    for (let byte = offset; byte < offset + bytes; ++byte)
      users.set(byte, [...(users.get(byte) ?? []), ...(lane === undefined ? [] : [lane])]);
  }
  return users;
}

/**
 * Sixteen rows or more, and all that are in use.
 * @param {number} count @param {number[]} used
 */
function rowsAround(count, used) {
  const near = new Set((used.length ? used : range(16)).flatMap((row) => range(8).map((i) => (row & ~7) + i)));
  for (let row = Math.min(...near) & ~15; near.size < 16; ++row) near.add(row);
  return range(count).filter((row) => near.has(row));
}

/** @param {Block} block @param {Instruction} chosen @param {() => void} redraw */
function sharedMatrixView(block, chosen, redraw) {
  const matrices = block.matrices;
  if (matrices.length === 0) return null;
  const other = chosen === block.fault ? block.partner : chosen === block.partner ? block.fault : undefined;
  const faultOffset = other || chosen === block.fault ? block.json.finding?.offset : undefined;
  const about =
    faultOffset ?? (chosen.footprint()[0] ?? chosen.awaits.find((i) => i.writesShared)?.footprint()[0])?.offset;
  const matrix = matrices.find(({name}) => name === sharedChoices.matrix) ?? partNear(matrices, about ?? 0);
  const {rowBytes: usualRowBytes, guessed} = matrix;
  sharedChoices.matrix = matrix.name;

  const shape = sharedChoices.shapes.get(matrix.name) ?? {};
  sharedChoices.shapes.set(matrix.name, shape);
  const likelyType = matrix.bytes % 2 ? "byte" : "half";
  const typeName = shape.type ?? (matrix.holds || (block.hasFp8 ? "e4m3" : likelyType)), type = TYPES[typeName];
  const cols = shape.cols ?? Math.min(Math.ceil(usualRowBytes / type.bytes), 512), rowBytes = cols * type.bytes;
  const rowCount = Math.ceil(matrix.bytes / rowBytes), canUnswizzle = rowBytes % 128 === 0;
  /** @param {number} row @param {number} col */
  const offsetOf = (row, col) => matrix.offset + row * rowBytes +
    ((col * type.bytes) ^ (canUnswizzle && sharedChoices.unswizzled ? (row & 7) * 16 : 0));

  const {view, states} = sharedMemoryAt(block, chosen), users = usersOfBytes(chosen), rivals = usersOfBytes(other);
  /** @param {number} offset */
  const exists = (offset) => offset >= matrix.offset && offset + type.bytes <= matrix.offset + matrix.bytes;
  /** @param {number} offset */
  const isKnown = (offset) =>
    exists(offset) && (states[offset] === WRITTEN || (chosen.writesShared && users.has(offset)));
  const usedRows = [
    ...(chosen.action === "tma" ? [] : users.keys()), ...(other?.action === "tma" ? [] : rivals.keys()),
    about ?? -Infinity
  ].map((offset) => Math.floor((offset - matrix.offset) / rowBytes));
  const someRows = rowsAround(rowCount, [...new Set(usedRows)].filter((row) => row >= -1 && row <= rowCount));
  const rowsInside = sharedChoices.allRows || someRows.length === 0 ? range(rowCount) : someRows;
  const strayRow =
    faultOffset === undefined || exists(faultOffset) ? [] : [Math.floor((faultOffset - matrix.offset) / rowBytes)];
  const rows = [...new Set([...rowsInside, ...strayRow])].sort((a, b) => a - b);
  const largest = rows.flatMap((row) => range(cols).map((col) => offsetOf(row, col)))
                    .map((offset) => (isKnown(offset) ? Math.abs(type.read(view, offset)) : 0))
                    .reduce((most, x) => (Number.isFinite(x) ? Math.max(most, x) : most), 1e-30);

  /** @param {number} row @param {number} col @returns {Cell} */
  function cell(row, col) {
    const offset = offsetOf(row, col);
    if (!exists(offset))
      return users.has(offset) ? {text: users.get(offset)?.[0]?.toString(), classes: "outside"} : {classes: "absent"};
    const value = isKnown(offset) ? type.read(view, offset) : undefined, lanes = users.get(offset), lane = lanes?.[0];
    const classes = [
      ["unwritten", "", "in-flight"][states[offset]],
      Number.isNaN(value) && "nan",
      lanes?.length === 0 && chosen.action === "wgmma" && "used",
      rivals.has(offset) && (lanes ? "clash" : "rival"),
    ].filter(Boolean).join(" ");
    const startsRun = lane !== undefined && (col === 0 || users.get(offsetOf(row, col - 1))?.[0] !== lane);
    const label = startsRun ? String(lane) : undefined;
    if (sharedChoices.numbers)
      return {text: value === undefined ? "" : shortNumber(value), corner: label, lane, classes};
    return {
      text: label,
      lane,
      classes,
      shade: (lanes && chosen.action !== "tma") || !value ? 0 : Math.max(Math.min(value / largest, 1), -1)
    };
  }

  /** @param {number} row @param {number} col */
  function describe(row, col) {
    const offset = offsetOf(row, col), lanes = users.get(offset), rival = rivals.get(offset);
    if (!exists(offset)) return `Outside ${matrix.name}`;
    return [
      `Row ${row}, column ${col}: ${sharedName(block, offset)}` +
        (isKnown(offset) ? ` = ${longNumber(type.read(view, offset))}` : ""),
      `bank ${(offset >> 2) % BANKS}`,
      ["nobody has written it yet", "", "a copy to it is in flight"][states[offset]],
      lanes?.length && `${chosen.writesShared ? "written" : "read"} by ${lanesText(lanes)}`,
      other && rival && `the other access is by ${rival.length ? lanesText(rival) + " of " : ""}warp ${other.warp}`,
    ].filter(Boolean
    ).join(" · ");
  }

  /** @param {object} target @param {object} change */
  const set = (target, change) => (Object.assign(target, change), redraw());
  const readout = readoutLine("Point at a cell to see its value."), typeNames = Object.keys(TYPES);
  const cellWidth = sharedChoices.numbers ? 36 : fittingWidth(cols, 5, 22);
  /** @param {string} classes @param {string} meaning */
  const key = (classes, meaning) => make("span.key", make("i." + classes), meaning);
  return make(
    "section.view.matrix" + (sharedChoices.numbers ? ".numbers" : ""),
    make(
      "div.bar",
      make("h3", "Shared memory"),
      menu("matrix", "Matrix", matrices.map(({name}) => name), matrices.indexOf(matrix), (i) => set(sharedChoices, {
                                                                                           matrix: matrices[i].name
                                                                                         })),
      menu(
        "type", "Type", typeNames, typeNames.indexOf(typeName), (i) => set(shape, {type: typeNames[i], cols: undefined})
      ),
      guessed &&
        field("cols", "columns", cols, (n) => set(shape, {cols: Math.min(Math.max(Math.round(n) || cols, 1), 512)})),
      field("numbers", "values", sharedChoices.numbers, (on) => set(sharedChoices, {numbers: on === 1})),
      canUnswizzle && field("unswizzled", "undo a swizzle", sharedChoices.unswizzled, (on) => set(sharedChoices, {
                                                                                        unswizzled: on === 1
                                                                                      })),
      someRows.length < rowCount &&
        field(
          "all-rows", `all ${rowCount} rows`, sharedChoices.allRows, (on) => set(sharedChoices, {allRows: on === 1})
        ),
    ),
    grid({id: "shared-grid", label: matrix.name, rows, cols, cellWidth, cell, describe, readout}),
    make(
      "div.bar.muted",
      chosen.usesBanks && make("span.key", paintLane(make("i"), 0), "the lane that uses it"),
      chosen.action === "wgmma" && key("used", "read by this wgmma"),
      other && [key("clash", "both accesses"), key("rival", "only the other access")],
      !sharedChoices.numbers && [key("positive", "positive"), key("negative", "negative")],
      strayRow.length > 0 && key("outside", "outside the array"),
      states.includes(IN_FLIGHT) && key("in-flight", "copy in flight"),
      key("unwritten", "not written"),
    ),
    readout,
  );
}

/** @param {Block} block @param {Instruction} chosen */
function banksView(block, chosen) {
  const groups = chosen.bankGroups(), {served, conflicts} = chosen.passes;
  const passes = groups.flatMap((group) => group.passes.map((banks, nth) => ({banks, nth, group})));
  const readout = readoutLine("Point at a cell to see its word."), together = 128 / Math.max(chosen.kind.bytes, 4);
  /** @type {GridPlan} */
  const plan = {
    id: "banks-grid",
    label: "Banks",
    rows: range(passes.length),
    cols: BANKS,
    cellWidth: fittingWidth(BANKS, 18, 24),
    readout,
    rowLabel: (row) =>
      (passes[row].nth ? make("span.bad", "conflict") : lanesText(passes[row].group.lanes).slice(0, 14)),
    cell(row, bank) {
      const lanes = passes[row].banks.get(bank)?.lanes;
      return lanes ? {text: lanes[0] + (lanes.length > 1 ? "+" : ""), lane: lanes[0]} : {};
    },
    describe(row, bank) {
      const served = passes[row].banks.get(bank), pass = `Pass ${row + 1}, bank ${bank}: `;
      return pass + (served ? `${sharedName(block, 4 * served.word)} for ${lanesText(served.lanes)}` : "idle");
    },
  };
  return make(
    "section.view.banks",
    make(
      "div.bar",
      make("h3", "Banks"),
      make(
        conflicts ? "b.bad" : "b.good", counted(served, "pass", "passes"),
        conflicts ? `, ${conflicts} of them due to conflicts` : ", no conflict"
      ),
    ),
    make(
      "p.muted",
      `Each row is one pass, in which each of the 32 banks serves one word of 4 bytes. At ${
        counted(chosen.kind.bytes, "byte")} for each lane, `,
      `${together} lanes can share a pass. Lanes that want different words of one bank need more passes.`,
    ),
    grid(plan),
    readout,
  );
}
