// Everything about the chosen instruction.
"use strict";

/**
 * "line 40", with the file's name if it is not the main file.
 * @param {Line | undefined} line
 */
function lineText(line) {
  if (!line) return "an unknown line";
  return line[0] === 0 ? `line ${line[1]}` : `${TRACE.files[line[0]].name}:${line[1]}`;
}

/** @param {Block} block @param {Instruction} instruction */
function barrierText(block, {action, operands: {barrier = 0, phase = 0}}) {
  if (action.startsWith("barrier"))
    return `round ${phase} of ${barrier ? `barrier ${barrier}` : "the block's barrier"}`;
  return `phase ${phase} of ${sharedName(block, barrier - TRACE.sharedBase)}`;
}

/**
 * What an instruction does, as the rest of a sentence that starts with its warp.
 * @param {Block} block @param {Instruction} i
 */
function doesText(block, i) {
  const {count = 0, source = ""} = i.operands, size = `${counted(i.kind.bytes, "byte")} for each lane`;
  const memory = i.onGlobal ? i.kind.buffer :
    block.json.parts.length ? partNear(block.json.parts, i.base).name :
                              "shared memory";
  const groups = count === 0 ? "all its committed groups" : `all but its newest ${counted(count, "group")}`;
  /** @type {Record<string, () => string>} */
  const texts = {
    read: () => `reads ${size} from ${memory}`,
    write: () => `writes ${size} to ${memory}`,
    atomic: () => `changes ${size} in ${memory}, with an atomic`,
    ldmatrix: () => `reads four 8 × 8 matrices from ${memory}`,
    cp_async: () => `starts copying ${size} ${source ? "from " + source : "of zeros"} to ${memory}`,
    cp_async_commit: () => "closes a group of copies",
    cp_async_wait: () => `waits for ${groups} of copies`,
    tma: () => `starts copying a box of ${counted(i.kind.bytes, "byte")} ${
      source ? "from " + globalName(source, i.sources[0].offset) :
               "of zeros"} to ${sharedName(block, i.base)}, in ${barrierText(block, i)}`,
    barrier_sync: () => `waits in ${barrierText(block, i)}`,
    barrier_arrive: () => `arrives in ${barrierText(block, i)}, and does not wait`,
    mbarrier_init: () => `sets up ${sharedName(block, i.base)} for ${counted(count, "arrival")}`,
    mbarrier_arrive: () =>
      `arrives in ${barrierText(block, i)}` + (count ? `, and expects ${counted(count, "byte")}` : ""),
    mbarrier_wait: () =>
      (i.operands.phase === -1 ? "goes on at once, because no phase has ended yet and the parity is 1" :
                                 `waits for ${barrierText(block, i)}`),
    mma: () => "multiplies on the tensor cores",
    wgmma: () => "starts its part of a product on the tensor cores",
    wgmma_commit: () => "closes a group of wgmmas",
    wgmma_wait: () => `waits for ${groups} of wgmmas`,
    shuffle: () => "exchanges values between its lanes",
    exp: () => "computes an exponential",
    other: () => `executes ${i.kind.name}`,
  };
  return texts[i.action]();
}

/**
 * Buttons for other instructions. Neighbours from one line of one warp share a button.
 * @param {string} title @param {Instruction[]} others
 */
function linksLine(title, others) {
  /** @param {Instruction} a @param {Instruction | undefined} b */
  const alike = (a, b) =>
    a.warp === b?.warp && a.kind.name === b.kind.name && lineText(a.calls.at(-1)) === lineText(b.calls.at(-1));
  const links = others.filter((i, n) => !alike(i, others[n - 1])).slice(0, 40).map((i) => {
    const count = others.filter((other) => alike(i, other)).length;
    return button(
      `warp ${i.warp}: ${count > 1 ? count + " × " : ""}${i.kind.name}, ${lineText(i.calls.at(-1))}`, () => choose(i),
      "link"
    );
  });
  return others.length > 0 && make("div.bar.links", make("span.muted", title), links);
}

/**
 * The fault and the other access of a race, each with its source, so that both are in sight at once.
 * @param {Block} block
 */
function evidenceOf({fault, partner}) {
  /** @param {string} role @param {Instruction | undefined} i */
  const row = (role, i) =>
    i &&
    make(
      "tr", make("th", button(`${role}: warp ${i.warp}`, () => choose(i), "link")),
      make(
        "td",
        i.calls.map((call) => make("div", make("span.muted", lineText(call) + " "), make("code", codeOf(call).trim())))
      )
    );
  const isPartial = fault && fault.lanes.length < LANES && (fault.usesBanks || fault.onGlobal);
  return make(
    "div.evidence", make("table", row("Fault", fault), partner !== fault && row("Other access", partner)),
    partner && partner === fault && make("p", "Two lanes of this one instruction race with each other."),
    isPartial &&
      make("p.muted", "The emulator runs one lane at a time and stops at a fault, so some lanes may be missing.")
  );
}

/** @param {Block} block @param {Instruction} chosen */
function summaryOf(block, chosen) {
  const lanes = chosen.lanes.map(({lane}) => lane);
  const alike = block.warps[chosen.warp].filter(
    (i) => i.kind.name === chosen.kind.name && String(i.calls[0]) === String(chosen.calls[0])
  );
  const calls =
    chosen.calls.flatMap((call, i) => [i ? "called from" : "at", button(lineText(call), () => showLine(call), "link")]);

  return make(
    "section.summary",
    make("h2", `Warp ${chosen.warp} ${doesText(block, chosen)}`),
    make(
      "div.bar.muted",
      make("code", chosen.kind.name),
      calls.map((part) => make("span", part)),
      make("span", `· ${alike.indexOf(chosen) + 1} of ${alike.length} on this line in this warp`),
      lanes.length < LANES && make("span", `· only ${lanesText(lanes)}`),
    ),
    (chosen === block.fault || chosen === block.partner) && evidenceOf(block),
    block.isStuckAt(chosen) && make("p.bad", "The warp was still waiting here when the emulator stopped."),
    chosen.action === "mbarrier_wait" && block.isStuckAt(chosen) && chosen.awaits.length === 0 &&
      make("p.bad", "No thread has arrived in this phase."),
    linksLine(chosen.isWait ? "It waits for" : "In the same round", chosen.awaits.filter((i) => i !== chosen)),
    chosen.isBackground && chosen !== block.fault &&
      (linksLine("It is in flight until", chosen.awaitedBy ? [chosen.awaitedBy] : []) ||
       make("p.bad", "No warp has waited for it yet.")),
  );
}

/** @param {Block} block @param {Instruction} chosen @param {Line} [line] */
function drawDetails(block, chosen, line) {
  const redraw = () => drawDetails(block, chosen, line), focused = document.activeElement,
        hadFocus = byId("details").contains(focused);
  const matrix = sharedMatrixView(block, chosen, redraw), banks = chosen.usesBanks && banksView(block, chosen);
  const sources = chosen.action === "cp_async" ? chosen.sources : [];
  const views = [
    summaryOf(block, chosen),
    codeView(block, line),
    productView(block, chosen, redraw),
    ["shuffle", "exp"].includes(chosen.action) && valuesView(chosen),
    chosen.kind.bufferBytes > 0 &&
      [sectorsView(chosen.kind.buffer, chosen.lanes, chosen.kind.bytes), addressesView(block, chosen)],
    matrix,
    banks,
    chosen.usesBanks && addressesView(block, chosen),
    sources.length > 0 && sectorsView(chosen.operands.source ?? "", sources, chosen.kind.bytes),
  ];
  byId("details").replaceChildren(make("div", ...views));
  if (hadFocus) (document.getElementById(focused?.id ?? "") ?? timelineCanvas).focus({preventScroll: true});
}
