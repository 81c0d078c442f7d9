// A matrix of cells. The mouse or the arrows choose a cell, and a line below the matrix describes that cell.
"use strict";

/**
 * @typedef {object} Cell
 * @property {string} [text]
 * @property {number} [lane] gives the cell that lane's colour
 * @property {string} [corner] small text beside the other
 * @property {number} [shade] from −1 to 1
 * @property {string} [classes]
 */

/**
 * @typedef {object} GridPlan
 * @property {string} id
 * @property {string} label
 * @property {number[]} rows the numbers of the rows to draw
 * @property {number} cols
 * @property {number} cellWidth
 * @property {(row: number, col: number) => Cell} cell
 * @property {(row: number, col: number) => string} describe
 * @property {(row: number) => Child} [rowLabel]
 * @property {(row: number, col: number) => void} [visit]
 * @property {HTMLElement} readout
 */

/**
 * The four lanes of a quad share a hue.
 * @param {HTMLElement} element @param {number} lane
 */
function paintLane(element, lane) {
  element.classList.add("lane");
  element.dataset.lane = String(lane);
  element.style.cssText += `--hue:${[205, 35, 140, 300, 60, 255, 175, 335][lane >> 2]};--tone:${lane & 1}`;
  return element;
}

/**
 * Outlines everything that belongs to a lane, in every view.
 * @param {string | undefined} lane
 */
function pointAtLane(lane) {
  for (const element of document.querySelectorAll(".pointed")) element.classList.remove("pointed");
  for (const element of document.querySelectorAll(`[data-lane="${lane}"]`)) element.classList.add("pointed");
}

/** @param {Cell} cell */
function drawCell({text, lane, corner, shade, classes = ""}) {
  const element = make("td." + classes.replaceAll(" ", "."), text && make("span", text), corner && make("sup", corner));
  if (shade)
    element.style.cssText =
      `background-color:rgb(var(${shade > 0 ? "--positive" : "--negative"})/${Math.abs(shade) * 0.45})`;
  return lane === undefined ? element : paintLane(element, lane);
}

/** @param {GridPlan} plan */
function grid({id, label, rows, cols, cellWidth, cell, describe, rowLabel = String, visit, readout}) {
  const every = cellWidth >= 18 ? 1 : 8;
  const head = make("tr", make("th"), range(cols).map((col) => make("th", col % every === 0 && make("span", col))));
  const cells = rows.map((row) => range(cols).map((col) => drawCell(cell(row, col))));
  const table = make("table.grid", head, rows.map((row, i) => make("tr", make("th", rowLabel(row)), cells[i])));
  Object.assign(table, {id, tabIndex: 0, ariaLabel: label});
  table.style.setProperty("--cell", cellWidth + "px");

  let down = Math.max(cells.findIndex((row) => row.some((td) => td.dataset.lane)), 0);
  let across = Math.max(cells[down].findIndex((td) => td.dataset.lane), 0);
  /** @param {number} i @param {number} col */
  function moveTo(i, col) {
    readout.closest("section")?.querySelector(".cursor")?.classList.remove("cursor");
    down = Math.min(Math.max(i, 0), rows.length - 1);
    across = Math.min(Math.max(col, 0), cols - 1);
    cells[down][across].classList.add("cursor");
    readout.textContent = describe(rows[down], across);
    pointAtLane(cells[down][across].dataset.lane);
    visit?.(rows[down], across);
  }

  table.addEventListener("mousemove", (event) => {
    const td = /** @type {HTMLElement} */ (event.target).closest("td");
    if (td && !td.classList.contains("cursor"))
      moveTo(/** @type {HTMLTableRowElement} */ (td.parentElement).rowIndex - 1, td.cellIndex - 1);
  });
  table.addEventListener("focus", () => moveTo(down, across));
  table.addEventListener("keydown", (event) => {
    const move = {ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0]}[event.key];
    if (!move) return;
    event.preventDefault();
    moveTo(down + move[0], across + move[1]);
    cells[down][across].scrollIntoView({block: "nearest", inline: "nearest"});
  });
  return make("div.scrolls", table);
}

/** @param {string} hint */
function readoutLine(hint) {
  return Object.assign(make("p.readout", hint), {ariaLive: "polite"});
}

/**
 * The widest cell that lets `cols` of them fit.
 * @param {number} cols @param {number} least @param {number} most
 */
function fittingWidth(cols, least, most) {
  return Math.min(Math.max(Math.floor((byId("details").clientWidth - 170) / cols), least), most);
}
