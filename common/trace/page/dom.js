// Makes elements. Text always goes in as text, and never as HTML.
"use strict";

/** @typedef {Node | string | number | false | null | undefined} Child */

/**
 * @param {string} tag A name, with any classes: "span.muted"
 * @param {(Child | Child[])[]} children
 */
function make(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  for (const child of children.flat()) {
    if (child || child === 0) element.append(typeof child === "number" ? String(child) : child);
  }
  return element;
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {Child | Child[]} label @param {() => void} press @param {string} classes */
function button(label, press, classes = "") {
  const element = /** @type {HTMLButtonElement} */ (make("button." + classes, label));
  element.addEventListener("click", press);
  return element;
}

/**
 * A labelled input. `id` lets it keep the focus when it is drawn again.
 * @param {string} id @param {string} label @param {boolean | number} value @param {(value: number) => void} change
 */
function field(id, label, value, change) {
  const input = /** @type {HTMLInputElement} */ (make("input"));
  const isBox = typeof value === "boolean";
  Object.assign(input, isBox ? {id, type: "checkbox", checked: value} : {id, type: "number", min: 1, value});
  input.addEventListener("change", () => change(Number(isBox ? input.checked : input.value)));
  return isBox ? make("label", input, " " + label) : make("label", label + " ", input);
}

/**
 * @param {string} id @param {string} label @param {string[]} names @param {number} chosen @param {(index: number) =>
 *   void} change
 */
function menu(id, label, names, chosen, change) {
  const select = /** @type {HTMLSelectElement} */ (make("select", names.map((name) => make("option", name))));
  Object.assign(select, {id, selectedIndex: chosen, ariaLabel: label});
  select.addEventListener("change", () => change(select.selectedIndex));
  return select;
}

/** @param {number} count */
function range(count) {
  return Array.from({length: count}, (_, i) => i);
}

/** @param {number} count @param {string} one @param {string} many */
function counted(count, one, many = one + "s") {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

/**
 * "0–3, 8", for numbers in rising order.
 * @param {number[]} numbers
 */
function rangesText(numbers) {
  const starts = numbers.filter((n, i) => n !== numbers[i - 1] + 1);
  const ends = numbers.filter((n, i) => n !== numbers[i + 1] - 1);
  return starts.map((start, i) => (start === ends[i] ? start : `${start}–${ends[i]}`)).join(", ");
}

/** @param {number[]} lanes */
function lanesText(lanes) {
  return (lanes.length === 1 ? "lane " : "lanes ") + rangesText(lanes);
}

/**
 * At most 5 characters, for a cell.
 * @param {number} x
 */
function shortNumber(x) {
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "NaN" : x > 0 ? "inf" : "-inf";
  const size = Math.abs(x);
  if (size >= 1e4 || (size < 0.001 && x !== 0)) return x.toExponential(0).replace("+", "");
  return Number.isInteger(x) ? String(x) : x.toFixed(size < 0.1 && x > 0 ? 3 : size < 10 ? 2 : size < 100 ? 1 : 0);
}

/** @param {number} x */
function longNumber(x) {
  return Number.isFinite(x) ? String(Number.isInteger(x) ? x : Number(x.toPrecision(6))) : shortNumber(x);
}
