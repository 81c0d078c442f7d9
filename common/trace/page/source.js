// The kernel's source, with what each line has executed.
"use strict";

const SOURCES = TRACE.files.map(({text}) => text.replace(/^\uFEFF/, "").split(/\r\n|\r|\n/));

/** @param {Line} line */
function codeOf([file, line]) {
  return SOURCES[file][line - 1] ?? "";
}

/** @type {Map<string, HTMLElement>} the row of each Line */
const sourceRows = new Map();

/** @type {Line[]} those that have executed something or have machine code, from the top down */
let activeLines = [];

const KEYWORDS =
  "auto bool break const constexpr continue else extern float for if int return sizeof static struct template unsigned using void while";

/** @param {string} text one line */
function highlighted(text) {
  const tokens = text.split(/(\/\/.*|"(?:[^"\\]|\\.)*"|\w+)/);
  return tokens.map((token) => {
    if (token.startsWith("//")) return make("span.comment", token);
    return /^__\w+__$/.test(token) || KEYWORDS.split(" ").includes(token) ? make("span.keyword", token) : token;
  });
}

/** @param {number} count */
function compactCount(count) {
  return count < 10000 ? String(count) : Math.round(count / 1000) + "k";
}

/** @param {Block} block */
function drawSource(block) {
  /** @type {Map<string, {executed: number, conflicts: number}>} */
  const totals = new Map();
  for (const instruction of block.inOrder) {
    for (const line of new Set(instruction.calls.map(String))) {
      const {executed, conflicts} = totals.get(line) ?? {executed: 0, conflicts: 0};
      totals.set(line, {executed: executed + 1, conflicts: conflicts + instruction.passes.conflicts});
    }
  }

  const kernel = compiledKernel(block), listing = kernel ? [...kernel.ptx, ...kernel.sass] : [];
  const compiled = new Set(listing.flatMap(([, calls]) => TRACE.code.calls[calls].map(String)));

  activeLines = [];
  const faults =
    [block.json.finding?.place, block.json.finding?.partner?.place].flatMap(
                                                                     (place) => TRACE.places[place ?? -1] ?? []
    ).map(String);
  const files = TRACE.files.map(({name}, file) => {
    const rows = SOURCES[file].map((code, i) => {
      /** @type {Line} */
      const line = [file, i + 1], total = totals.get(String(line));
      const row = make(
        "div.line" + (total ? ".active" : "") + (faults.includes(String(line)) ? ".faulty" : ""),
        make("span.count", total && compactCount(total.executed)),
        make("span.conflicts", total?.conflicts ? "+" + compactCount(total.conflicts) : ""),
        make("span.number", i + 1),
        make("code", highlighted(code)),
      );
      sourceRows.set(String(line), row);
      row.classList.toggle("compiled", compiled.has(String(line)));
      if (!total && !compiled.has(String(line))) return row;
      row.addEventListener("click", () => getSelection()?.isCollapsed && chooseLine(line));
      activeLines.push(line);
      if (!total) return row;
      row.title = `${counted(total.executed, "instruction")}, ${
        counted(total.conflicts, "extra pass", "extra passes")} for bank conflicts`;
      return row;
    });
    return make("div.file", TRACE.files.length > 1 && make("h3", name), rows);
  });
  byId("source").replaceChildren(...files);
}

/**
 * Scrolls to a line, unless it is in sight.
 * @param {Line} line
 */
function showLine(line) {
  const pane = byId("source"), row = sourceRows.get(String(line));
  if (!row) return;
  const top = row.offsetTop - pane.scrollTop, margin = 2 * row.offsetHeight;
  if (top < margin || top > pane.clientHeight - margin) pane.scrollTop = row.offsetTop - pane.clientHeight / 2;
}

/** @param {Line[]} calls of the chosen instruction @param {Line | undefined} line the one of them to show */
function markLines(calls, line) {
  for (const row of byId("source").querySelectorAll(".chosen, .caller")) row.classList.remove("chosen", "caller");
  for (const call of calls)
    sourceRows.get(String(call))?.classList.add(String(call) === String(line) ? "chosen" : "caller");
  if (line) showLine(line);
}
