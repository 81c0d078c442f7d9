// What each lane does in an instruction, and the global memory that it touches.
"use strict";

/** @param {string} title @param {{lane: number, text: string, bad?: boolean}[]} lanes */
function lanesView(title, lanes) {
  const items = lanes.map(({lane, text, bad}) => {
    const item = make(bad ? "li.bad" : "li", paintLane(make("b", lane), lane), text);
    item.addEventListener("mouseenter", () => pointAtLane(String(lane)));
    return item;
  });
  return make("section.view", make("h3", title), make("ul.lanes", items));
}

/** @param {Block} block @param {Instruction} chosen */
function addressesView(block, chosen) {
  const {buffer, bufferBytes, bytes} = chosen.kind, sources = chosen.sources;
  const finding = chosen === block.fault ? block.json.finding : undefined;
  const lanes = chosen.lanes.map(({lane, offset}) => {
    let text = chosen.onGlobal ? globalName(buffer, offset) : sharedName(block, offset);
    if (chosen.kind.name === "cp_async") {
      const source = sources.find((from) => from.lane === lane);
      text += " ← " + (source ? globalName(chosen.operands.source ?? "", source.offset) : "zeros");
    }
    const isAtFault =
      finding && (finding.offset === undefined ? lane === finding.thread % LANES : offset === finding.offset);
    return {lane, text, bad: isAtFault || (chosen.onGlobal && (offset < 0 || offset + bytes > bufferBytes))};
  });
  return lanesView("The address of each lane", lanes);
}

/**
 * A shuffle does not say which type it moves. Floats this small are nearly always integers.
 * @param {Instruction} chosen @param {number} lane
 */
function passedValue(chosen, lane) {
  const view = blob(chosen.operands.values ?? 0), bytes = chosen.kind.bytes, offset = lane * bytes;
  if (bytes === 8) return view.getFloat64(offset, true);
  const value = TYPES[bytes === 4 ? "float" : bytes === 2 ? "half" : "byte"].read(view, offset);
  return bytes === 4 && Math.abs(value) < 2 ** -126 && value !== 0 ? view.getInt32(offset, true) : value;
}

/** @param {Instruction} chosen */
function valuesView(chosen) {
  const taking = new Set(chosen.lanes.map(({lane}) => lane)), base = chosen.kind.name === "expf" ? "e" : "2";
  const lanes = chosen.lanes.map(({lane, offset: source}) => {
    const x = passedValue(chosen, lane), result = base === "e" ? Math.exp(x) : 2 ** x;
    if (chosen.action === "exp")
      return {
        lane,
        text: `${base}^${shortNumber(x)} = ${shortNumber(result)}`,
        bad: !Number.isFinite(Math.fround(result))
      };
    const got = taking.has(source) ? shortNumber(passedValue(chosen, source)) : "nothing";
    return {lane, text: `gives ${shortNumber(x)}, gets ${got} from ${source}`, bad: !taking.has(source)};
  });
  return lanesView("The value of each lane", lanes);
}

/**
 * Global memory moves in sectors of 32 bytes.
 * @param {string} buffer @param {{lane: number, offset: number}[]} lanes @param {number} bytes
 */
function sectorsView(buffer, lanes, bytes) {
  const unit = Math.min(bytes, 4), cols = 128 / unit;
  /** @param {number} offset */
  const lanesAt = (offset) =>
    lanes.filter((at) => offset >= at.offset && offset < at.offset + bytes).map(({lane}) => lane);
  const sectors = new Set(lanes.map(({offset}) => offset >> 5)),
        wanted = new Set(lanes.map(({offset}) => offset)).size * bytes;
  const readout = readoutLine("Point at a cell to see its address.");
  /** @type {GridPlan} */
  const plan = {
    id: "sectors-grid",
    label: "Global memory",
    rows: [...new Set(lanes.map(({offset}) => offset >> 7))].sort((a, b) => a - b),
    cols,
    cellWidth: fittingWidth(cols, 5, 22),
    readout,
    rowLabel: (row) => globalName(buffer, 128 * row),
    cell(row, col) {
      const offset = 128 * row + unit * col, [lane] = lanesAt(offset);
      return {
        lane,
        text: lane !== undefined && offset % bytes === 0 ? String(lane) : "",
        classes: sectors.has(offset >> 5) ? "fetched" : ""
      };
    },
    describe(row, col) {
      const offset = 128 * row + unit * col, users = lanesAt(offset);
      return `${globalName(buffer, offset)}: ${users.length ? lanesText(users) : "no lane wants it"}`;
    },
  };
  return make(
    "section.view",
    make(
      "div.bar", make("h3", "Global memory"),
      make("b", `${counted(sectors.size, "sector")} for ${counted(wanted, "byte")} of ${buffer}`)
    ),
    make(
      "p.muted",
      "Each row is 128 bytes. A GPU moves whole sectors of 32 bytes, so the grey cells are moved and not used."
    ),
    grid(plan),
    readout,
  );
}
