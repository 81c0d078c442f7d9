// Chooses an instruction, by mouse, by key or by the page's address, and keeps the views in step.
"use strict";

const BLOCKS = TRACE.blocks.map((json) => new Block(json));

/**
 * @type {{block: Block, timeline: Timeline, chosen?: Instruction, line?: Line}} `line` is one of the instruction's
 *   calls
 */
const shown = {
  block: BLOCKS[0],
  timeline: new Timeline(BLOCKS[0])
};

function drawTimeline() {
  shown.timeline.draw(shown.chosen, shown.line);
}

/** @param {Instruction | undefined} instruction @param {Line} [line] */
function choose(instruction, line = instruction?.calls[0]) {
  if (!instruction) return;
  if (instruction.footprint().length || instruction.awaits.some((i) => i.writesShared))
    sharedChoices.matrix = undefined;
  Object.assign(shown, {chosen: instruction, line});
  shown.timeline.reveal(instruction);
  drawTimeline();
  const rows = byId("rows"), top = shown.timeline.rows[instruction.warp].top;
  rows.scrollTop = Math.min(Math.max(rows.scrollTop, top + 40 - rows.clientHeight), top - TOP);
  markLines(instruction.calls, line);
  drawDetails(shown.block, instruction, line);
  byId("spoken").textContent = `Warp ${instruction.warp} ${doesText(shown.block, instruction)}, at ${lineText(line)}`;
  history.replaceState(null, "", `#${BLOCKS.indexOf(shown.block)}/${instruction.warp}/${instruction.index}`);
}

/**
 * Chooses the line's next instruction in this warp, or else its nearest anywhere.
 * @param {Line | undefined} line
 */
function chooseLine(line) {
  if (!line) return;
  const {warp = 0, start = 0} = shown.chosen ?? {}, all = shown.block.inOrder.filter((i) => i.isOn(line));
  if (all.length === 0) {  // it has only arithmetic
    shown.line = line;
    markLines([line], line);
    return byId("details").replaceChildren(make("div", codeView(shown.block, line, true)));
  }
  const mine = all.filter((i) => i.warp === warp), some = mine.length ? mine : all;
  choose(some.find((i) => i.start >= start) ?? some.at(-1), line);
}

/**
 * The next instruction that fits: in this warp, then in the others, and round again.
 * @param {number} way 1 or −1 @param {(i: Instruction) => boolean} fits
 */
function nextThat(way, fits) {
  const all = shown.block.warps.flat(), here = shown.chosen ? all.indexOf(shown.chosen) : 0;
  for (let n = 1; n <= all.length; ++n) {
    const candidate = all[(here + way * n + all.length) % all.length];
    if (fits(candidate)) return candidate;
  }
  return undefined;
}

/** @param {number} way */
function stepInWarp(way) {
  if (shown.chosen) choose(shown.block.warps[shown.chosen.warp][shown.chosen.index + way]);
}

/** @param {number} way */
function stepAcrossWarps(way) {
  const {warp = 0, start = 0} = shown.chosen ?? {};
  const others = shown.block.warps.filter((other, w) => other.length > 0 && (w - warp) * way > 0);
  choose(instructionAtTime(others.at(way > 0 ? 0 : -1) ?? [], start));
}

/** @param {number} way */
function stepAcrossLines(way) {
  chooseLine(activeLines[activeLines.findIndex((line) => String(line) === String(shown.line)) + way]);
}

/** @param {number} factor */
function zoom(factor) {
  shown.timeline.zoom(factor, shown.chosen?.start ?? 0);
  if (shown.chosen) shown.timeline.reveal(shown.chosen);
  drawTimeline();
}

/** @type {{key: string, name: string, what: string, fits: (i: Instruction) => boolean}[]} with Shift, each goes back */
const JUMPS = [
  {key: "n", name: "on line", what: "instruction on this line", fits: (i) => !!shown.line && i.isOn(shown.line)},
  {key: "b", name: "wait", what: "barrier or wait", fits: (i) => i.isWait},
  {key: "s", name: "shared", what: "access to shared memory", fits: (i) => i.usesBanks || i.writesShared},
  {key: "m", name: "MMA", what: "MMA", fits: (i) => categoryOf(i) === "product"},
  {key: "c", name: "conflict", what: "bank conflict", fits: (i) => i.passes.conflicts > 0},
  {key: "x", name: "NaN", what: "MMA or exponential that has a NaN", fits: (i) => !TRACE.passed && i.hasNan()},
];

/** @param {typeof JUMPS[0]} to @param {number} way */
function jump({key, fits}, way) {
  const next = nextThat(way, fits);
  choose(next, key === "n" ? shown.line : next?.calls[0]);
}

/** @param {number} way */
function upOrDown(way) {
  (document.activeElement === byId("source") ? stepAcrossLines : stepAcrossWarps)(way);
}

function showFault() {
  const block = BLOCKS.find(({fault}) => fault);
  if (block && block !== shown.block)
    showBlock(block);
  else if (block)
    choose(shown.chosen === block.fault ? block.partner : block.fault);
}

/** @type {Record<string, () => void>} */
const KEYS = {
  ArrowLeft: () => stepInWarp(-1),
  ArrowRight: () => stepInWarp(1),
  ArrowUp: () => upOrDown(-1),
  ArrowDown: () => upOrDown(1),
  "+": () => zoom(2),
  "=": () => zoom(2),
  "-": () => zoom(0.5),
  0: () => zoom(0),
  f: showFault,
  w: showWrong,
  "?": () => /** @type {HTMLDialogElement} */ (byId("help")).showModal(),
};
for (const to of JUMPS) Object.assign(KEYS, {[to.key]: () => jump(to, 1), [to.key.toUpperCase()]: () => jump(to, -1)});

const KEY_HELP = [
  ["← →", "The previous or next instruction of this warp"],
  ["↑ ↓", "Another warp. In the source: another line."],
  ...JUMPS.map(({key, what}) => [key, `The next ${what}. With Shift: the previous one.`]),
  ["f", "The fault, and then the other access of a race"],
  ["w", "The rows and columns of the result that are wrong"],
  ["+ − 0", "Zoom in, zoom out, show everything. You can also use Ctrl and the wheel, and drag the timeline."],
];

/** @param {string} key @param {string} label */
function keyButton(key, label, sign = key) {
  return button([label, label && " ", make("kbd", sign)], KEYS[key]);
}

/** @param {Block} block */
function drawVerdict(block) {
  const json = block.json;

  const hasFault = BLOCKS.some(({fault}) => fault);
  const notes = [
    json.leftOut > 0 &&
      `This page leaves out ${
        counted(json.leftOut, "instruction")} from later rounds of long loops. A smaller --seq shows more.`,
    json.writesLeftOut && "Some of those are writes, so later values in shared memory may be out of date.",
    TRACE.launches > BLOCKS.length && `It shows ${BLOCKS.length} of ${counted(TRACE.launches, "launch", "launches")}.`,
  ].filter(Boolean);
  byId("verdict").className = TRACE.passed ? "passed" : "failed";
  byId("verdict").replaceChildren(make(
    "div.message", make("span", TRACE.verdict), hasFault && keyButton("f", "Fault"),
    TRACE.wrong.length > 0 && keyButton("w", "Where it is wrong")
  ));
  if (notes.length) byId("verdict").append(make("p.muted", notes.join(" ")));
}

/** @param {Block} block @param {Instruction} [first] */
function showBlock(block, first) {
  Object.assign(
    shown,
    {block, timeline: new Timeline(block), chosen: undefined, line: TRACE.places[block.json.finding?.place ?? -1]?.[0]}
  );
  sharedChoices.matrix = undefined;
  const {index, grid: blocks, threads} = block.json, all = block.inOrder;
  byId("problem").textContent =
    `${TRACE.problem} · block (${index.join(", ")}) of (${blocks.join(", ")}), with (${threads.join(", ")}) threads`;
  byId("launches").querySelectorAll("button").forEach((tab, i) => (tab.ariaPressed = String(BLOCKS[i] === block)));
  const jumps = JUMPS.filter(({key, fits}) => key === "n" || all.some(fits)).map(({key, name}) => keyButton(key, name));
  byId("steps").replaceChildren(
    keyButton("ArrowLeft", "", "←"), keyButton("ArrowRight", "", "→"), make("span.muted", "Next:"), ...jumps
  );
  const categories = new Set(all.flatMap((i) => [categoryOf(i), ...(i.passes.conflicts ? ["conflict"] : [])]));
  const keys = Object.entries(CATEGORIES).filter(([name]) => categories.has(name)).map(([name, text]) => {
    const swatch = make("i");
    swatch.style.background = `var(--${name})`;
    return make("span.key", swatch, text);
  });
  byId("legend").replaceChildren(
    ...keys, ...(all.some((i) => i.isBackground) ? [make("span.key.muted", "pale bars are in flight")] : [])
  );
  drawVerdict(block);
  drawSource(block);

  const worst = all.reduce((most, i) => (i.passes.conflicts > most.passes.conflicts ? i : most), all[0]);
  const suspect = () => all.find((i) => i.hasNan()) ?? all.find((i) => categoryOf(i) === "product");
  const telling = (TRACE.passed ? undefined : suspect()) ??
    (worst?.passes.conflicts ? worst : all.find((i) => ["ldmatrix", "wgmma"].includes(i.action)));
  const opening = first ?? block.fault ??
    (block.json.finding ? undefined : telling ?? all.find((i) => i.footprint().length > 0) ?? all[0]);
  if (opening) return choose(opening);
  byId("details").replaceChildren(make(
    "p",
    all.length ? "Choose an instruction on the timeline." :
                 "This block has not used memory, a barrier or the tensor cores."
  ));
  markLines(shown.line ? [shown.line] : [], shown.line);
  drawTimeline();
}

function listenToTimeline() {
  /** @type {{x: number, from: number, moved: boolean} | undefined} */
  let drag;
  timelineCanvas.addEventListener("pointerdown", (event) => {
    drag = {x: event.offsetX, from: shown.timeline.from, moved: false};
    timelineCanvas.setPointerCapture(event.pointerId);
  });
  timelineCanvas.addEventListener("pointermove", (event) => {
    const pointed = shown.timeline.instructionAt(event.offsetX, event.offsetY);
    timelineCanvas.title = pointed ? `${pointed.kind.name}, ${lineText(pointed.calls[0])}` : "";
    if (!drag || !(drag.moved ||= Math.abs(event.offsetX - drag.x) > 4)) return;
    shown.timeline.panTo(drag.from - (event.offsetX - drag.x) / shown.timeline.scale);
    drawTimeline();
  });
  timelineCanvas.addEventListener("pointerup", (event) => {
    if (drag && !drag.moved) choose(shown.timeline.instructionAt(event.offsetX, event.offsetY));
    drag = undefined;
  });
  timelineCanvas.addEventListener("pointercancel", () => (drag = undefined));
  timelineCanvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    event.preventDefault();
    if (event.ctrlKey)
      shown.timeline.zoom(2 ** (-event.deltaY / 120), shown.timeline.timeAt(event.offsetX));
    else
      shown.timeline.panTo(shown.timeline.from + event.deltaX / shown.timeline.scale);
    drawTimeline();
  });
  new ResizeObserver(drawTimeline).observe(byId("rows"));
}

/** @param {KeyboardEvent} event */
function pressKey(event) {
  const isTaken =
    event.defaultPrevented || /** @type {HTMLElement} */ (event.target).closest("dialog, select, input[type=number]");
  if (isTaken || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  KEYS[event.key]();
}

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  byId("theme").textContent = dark ? "Light" : "Dark";
  drawTimeline();
}

function start() {
  document.title = byId("title").textContent = TRACE.files[0].name;
  if (BLOCKS.length > 1)
    byId("launches"
    ).append(...BLOCKS.map((block) => button(`Launch ${block.json.launch + 1}`, () => showBlock(block))));
  byId("zoom").append(make("span.muted", "Zoom:"), keyButton("+", ""), keyButton("-", "", "−"), keyButton("0", "all"));
  byId("keys").append(...KEY_HELP.map(([key, text]) => make("tr", make("th", make("kbd", key)), make("td", text))));
  byId("help-button").addEventListener("click", KEYS["?"]);

  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
  byId("theme").addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));
  setTheme(prefersDark.matches);
  document.addEventListener("keydown", pressKey);
  listenToTimeline();

  // A fault comes before the address, which may be left from an earlier trace in the same file.
  const [launch, warp, index] = location.hash.slice(1).split("/").map(Number),
                       faulty = BLOCKS.find((block) => block.json.finding);
  const addressed = faulty ? undefined : BLOCKS[launch]?.warps[warp]?.[index];
  const usual = BLOCKS.find((block) => block.inOrder.some((i) => i.operands.product)) ?? BLOCKS[0];
  showBlock(faulty ?? (addressed ? BLOCKS[launch] : usual), addressed);
}

start();
