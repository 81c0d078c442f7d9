// The matrices of an MMA, D = A·B + C, with the lane and the register that hold each element.
"use strict";

const productChoices = {
  numbers: true
};

/**
 * The layouts that common/ptx/instructions.cuh draws.
 * @param {Instruction} mma @param {string} matrix @param {number} row @param {number} col
 * @returns {{lane: number, register: string} | undefined} nothing for an operand in shared memory
 */
function holderOf(mma, matrix, row, col) {
  const isTf32 = mma.kind.name.endsWith("_tf32"), isWgmma = mma.action === "wgmma";
  if (isWgmma && (matrix === "B" || (matrix === "A" && mma.operands.a))) return undefined;
  if (mma.isFp8 && matrix === "A")
    return {lane: 4 * (row % 8) + ((col % 16) >> 2), register: `byte ${col % 4} of a[${2 * (col >> 4) + (row >> 3)}]`};
  if (mma.isFp8 && matrix === "B")
    return {lane: 4 * col + ((row % 16) >> 2), register: `byte ${row % 4} of b${row >> 4}`};
  const [across, along] = matrix === "B" ? [col, row] : [row, col];
  if (isTf32 && matrix === "A") return {lane: 4 * (row % 8) + (col % 4), register: `a[${2 * (col >> 2) + (row >> 3)}]`};
  if (isTf32 && matrix === "B") return {lane: 4 * col + (row % 4), register: `b${row >> 2}`};

  const lane = 4 * (across % 8) + ((along % 8) >> 1), quarter = 2 * (col >> 3) + (row >> 3);
  const half = `the ${along % 2 ? "high" : "low"} half of `;
  if (mma.kind.name.startsWith("wmma")) return {lane, register: `x[${2 * quarter + (along % 2)}]`};
  if (matrix === "A") return {lane, register: half + `a[${quarter}]`};
  if (matrix === "B") return {lane, register: half + `b${row >> 3}`};
  return {lane, register: `d${isWgmma ? `[${col >> 3}]` : ""}[${2 * (row >> 3) + (col % 2)}]`};
}

/** @param {Block} block @param {Instruction} mma @param {() => void} redraw */
function productView(block, mma, redraw) {
  if (!mma.operands.product) return null;
  const [depth, columns, ...blobs] = mma.operands.product, operandType = depth === 8 ? TYPES.float : TYPES.half;
  const firstRow = mma.action === "wgmma" ? 16 * (mma.warp % 4) : 0, {numbers} = productChoices;
  const readout = readoutLine("Point at an element to see its lane and its register.");

  /**
   * Marks the row of A and the column of B that make an element of D.
   * @param {string} name @param {number} row @param {number} col
   */
  function showTerms(name, row, col) {
    for (const cell of view.querySelectorAll(".term")) cell.classList.remove("term");
    if (name !== "D") return;
    const terms = `#grid-A tr:nth-child(${row + 2}) td, #grid-B td:nth-child(${col + 2}), #grid-C tr:nth-child(${
      row + 2}) td:nth-child(${col + 2})`;
    for (const cell of view.querySelectorAll(terms)) cell.classList.add("term");
  }

  const figures = ["A", "B", "C", "D"].map((name, i) => {
    const rows = name === "B" ? depth : 16, cols = name === "A" ? depth : columns,
          type = i < 2 ? operandType : TYPES.float;
    /** @param {number} row @param {number} col */
    const valueOf = (row, col) => type.read(blob(blobs[i]), (row * cols + col) * type.bytes);
    const inShared = !holderOf(mma, name, 0, 0), rowShift = name === "B" ? 0 : firstRow;
    /** @type {GridPlan} */
    const plan = {
      id: "grid-" + name,
      label: "Matrix " + name,
      rows: range(rows),
      cols,
      cellWidth: numbers ? fittingWidth(22, 30, 46) :
        inShared         ? fittingWidth(cols, 5, 18) :
                           18,
      readout,
      rowLabel: (row) => row + rowShift,
      visit: (row, col) => showTerms(name, row, col),
      cell(row, col) {
        const value = valueOf(row, col), lane = holderOf(mma, name, row, col)?.lane, label = lane?.toString();
        const classes = Number.isNaN(value) ? "nan" : inShared ? "fetched" : "";
        return numbers ? {text: shortNumber(value), corner: label, lane, classes} :
                         {text: label, lane, classes, shade: inShared ? Math.tanh(value / 2) : 0};
      },
      describe(row, col) {
        const holder = holderOf(mma, name, row, col);
        const place = holder ? `${holder.register} of lane ${holder.lane}` :
                               sharedName(block, mma.operandOffset(i ? "b" : "a", row + rowShift, col));
        return `${name}[${row + rowShift}][${col}] = ${longNumber(valueOf(row, col))}, in ${place}`;
      },
    };
    const role = [
      inShared ? "in shared memory" : "in registers", inShared ? "in shared memory" : "in registers",
      "the accumulator before", "the accumulator after"
    ][i];
    return make("figure", make("figcaption", make("b", name), ` ${rows} × ${cols}, ${role}`), grid(plan));
  });

  const view = make(
    "section.view.product" + (numbers ? ".numbers" : ""),
    make(
      "div.bar",
      make("h3", "D = A·B + C"),
      field("product-numbers", "values", numbers, (on) => ((productChoices.numbers = on === 1), redraw())),
      make("span.muted", `The ${numbers ? "small " : ""}number and the colour show the lane that holds an element.`),
    ),
    mma.action === "wgmma" &&
      make("p.muted", `This warp has the rows ${firstRow} to ${firstRow + 15} of its warpgroup's 64.`),
    mma.kind.name.startsWith("wmma") &&
      make("p.muted", "These lanes are the emulator's. CUDA promises no layout for a wmma fragment."),
    make("div.figures", figures),
    readout,
  );
  return view;
}
