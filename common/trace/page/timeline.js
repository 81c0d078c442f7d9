// The timeline: a row for each warp, and below it what that warp has in flight.
"use strict";

const timelineCanvas = /** @type {HTMLCanvasElement} */ (document.querySelector("canvas"));
const GUTTER = 62, TOP = 14;

/** The colours of page.css, and what they stand for. */
const CATEGORIES = {
  global: "global memory",
  read: "shared read",
  write: "shared write",
  copy: "copy",
  product: "MMA",
  softmax: "exp, shuffle",
  wait: "barrier, wait",
  conflict: "bank conflict",
};

/** @param {Instruction} i @returns {keyof CATEGORIES} */
function categoryOf(i) {
  if (i.onGlobal) return "global";
  if (i.action === "cp_async" || i.action === "tma") return "copy";
  if (i.usesBanks) return i.writesShared ? "write" : "read";
  if (i.action === "mma" || i.action === "wgmma") return "product";
  return i.action === "exp" || i.action === "shuffle" ? "softmax" : "wait";
}

/** @typedef {{start: number, end: number, members: Instruction[], label: string}} Flight */

/**
 * A warp's copies and wgmmas as bars, in as many tracks as it takes to keep them apart.
 * @param {Block} block @param {Instruction[]} warp
 */
function tracksOf(block, warp) {
  /** @type {Flight[][]} */
  const tracks = [];
  /** @type {Flight | undefined} */
  let last;
  for (const i of warp.filter(({isBackground}) => isBackground)) {
    const label = i.action === "wgmma" ? i.kind.name :
      block.matrices.length            ? partNear(block.matrices, i.base).name :
                                         "";
    if (last?.label === label && last.members[0].awaitedBy === i.awaitedBy) {
      last.members.push(i);
      continue;
    }
    last = {start: i.start, end: i.awaitedBy?.end ?? block.duration, members: [i], label};
    const free = tracks.find((track) => track[track.length - 1].end <= i.start) ?? tracks[15];
    free ? free.push(last) : tracks.push([last]);
  }
  return tracks;
}

class Timeline {
  /** @param {Block} block */
  constructor(block) {
    this.block = block;
    this.from = 0;
    this.span = block.duration;
    const tracks = block.warps.map((warp) => tracksOf(block, warp)),
          isCrowded = tracks.flat().length + tracks.length > 16;
    this.rowHeight = isCrowded ? 13 : 20;
    this.trackHeight = isCrowded ? 5 : 12;
    this.height = TOP;
    this.rows = tracks.map((flights) => {
      const top = this.height, isTall = flights.some((track) => track[0].members[0].action === "tma");
      const trackHeight = isTall ? 11 : this.trackHeight;
      this.height += this.rowHeight + flights.length * trackHeight + (isCrowded ? 2 : 5);
      return {top, flights, trackHeight};
    });
    this.barriers = block.inOrder.filter((i) => i.action === "barrier_sync" && !block.isStuckAt(i));
  }

  get scale() {
    return (timelineCanvas.clientWidth - GUTTER) / this.span;
  }

  /** @param {number} time */
  xOf(time) {
    return GUTTER + (time - this.from) * this.scale;
  }

  /** @param {number} x */
  timeAt(x) {
    return this.from + (x - GUTTER) / this.scale;
  }

  /** @param {number} from */
  panTo(from) {
    this.from = Math.max(Math.min(from, this.block.duration - this.span), 0);
  }

  /** @param {number} factor @param {number} around the time that stays where it is */
  zoom(factor, around) {
    const span = Math.min(Math.max(this.span / factor, 16), this.block.duration),
          share = (around - this.from) / this.span;
    this.span = span;
    this.panTo(around - share * span);
  }

  /** @param {Instruction} instruction */
  reveal({start}) {
    if (start < this.from || start > this.from + 0.97 * this.span) this.panTo(start - this.span / 2);
  }

  /** @param {number} x @param {number} y */
  instructionAt(x, y) {
    const warp = Math.max(this.rows.filter(({top}) => top <= y).length - 1, 0), row = this.rows[warp],
          time = this.timeAt(x);
    const track = row.flights[Math.floor((y - row.top - this.rowHeight) / row.trackHeight)];
    const flight = track?.find(({start, end}) => start <= time && time <= end);
    return flight?.members[0] ?? instructionAtTime(this.block.warps[warp], time);
  }

  /** @param {Instruction | undefined} chosen @param {Line | undefined} line its other instructions are underlined */
  draw(chosen, line) {
    const width = timelineCanvas.clientWidth, style = getComputedStyle(timelineCanvas), scale = this.scale;
    Object.assign(timelineCanvas, {width: width * devicePixelRatio, height: this.height * devicePixelRatio});
    timelineCanvas.style.height = this.height + "px";
    const pen = /** @type {CanvasRenderingContext2D} */ (timelineCanvas.getContext("2d"));
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.textBaseline = "middle";
    const names = [...Object.keys(CATEGORIES), "ink", "muted", "paper", "bad"];
    const colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue("--" + name)]));

    /** @param {string} colour @param {number} start @param {number} end @param {number} top @param {number} height */
    const box = (colour, start, end, top, height) => {
      const length = (end - start) * scale;
      pen.fillStyle = colours[colour];
      pen.fillRect(GUTTER + (start - this.from) * scale, top, scale >= 4 ? length - 1 : Math.max(length, 0.7), height);
    };
    /** @param {string} text @param {string} colour @param {number} start @param {number} end @param {number} middle */
    const label = (text, colour, start, end, middle) => {
      const left = Math.max(GUTTER + (start - this.from) * scale, GUTTER) + 3;
      if ((end - start) * scale < 24 || left + pen.measureText(text).width > this.xOf(end) - 2) return;
      pen.fillStyle = colours[colour];
      pen.fillText(text, left, middle);
    };

    pen.font = "10px system-ui, sans-serif";
    this.rows.forEach(({top, flights, trackHeight}, warp) => {
      for (const i of this.block.warps[warp]) {
        if (i.end < this.from || i.start > this.from + this.span) continue;
        box(categoryOf(i), i.start, i.end, top, this.rowHeight - 3);
        if (i.passes.conflicts) box("conflict", i.end - i.passes.conflicts, i.end, top, this.rowHeight - 3);
        if (line && i.isOn(line)) box("ink", i.start, i.end, top + this.rowHeight - 3, 2);
        label(i.kind.name, categoryOf(i) === "wait" ? "ink" : "paper", i.start, i.end, top + this.rowHeight / 2 - 1);
      }
      if (this.block.json.warps[warp].state === "paused") {
        const stop = this.block.warps[warp].at(-1)?.end ?? 0;
        label("not run further", "muted", stop, this.block.duration, top + this.rowHeight / 2 - 1);
      }
      flights.forEach((track, n) => {
        const y = top + this.rowHeight + n * trackHeight;
        for (const {start, end, members, label: name} of track) {
          pen.globalAlpha = chosen && members.includes(chosen) ? 0.75 : 0.35;
          const gap = Math.min(3 / scale, (end - start) / 2);  // or two bars in a row would look like one
          box(categoryOf(members[0]), start, end - gap, y, trackHeight - 1);
          pen.globalAlpha = 1;
          if (trackHeight > 9) label(name, "ink", start, end, y + trackHeight / 2);
        }
      });
    });
    for (const barrier of this.barriers)
      box(
        "muted", barrier.end - 0.5, barrier.end - 0.5 + (scale >= 4 ? 2 : 1) / scale, this.rows[barrier.warp].top - 2,
        this.rowHeight + 2
      );

    /** @param {Instruction | undefined} i @param {string} colour @param {string} name */
    const mark = (i, colour, name) => {
      if (!i) return;
      const left = this.xOf(i.start), length = Math.max((i.end - i.start) * scale, 3), top = this.rows[i.warp].top;
      pen.strokeStyle = pen.fillStyle = colours[colour];
      pen.lineWidth = 2;
      pen.strokeRect(left - 1, top - 1, length + 1, this.rowHeight - 1);
      pen.fillRect(left, TOP - 4, 1, top - TOP + 4);
      const overhang = left + pen.measureText(name).width - width + 2;
      if (left <= width) pen.fillText(name, left - Math.max(overhang, 0), 5);
    };
    const {fault, partner} = this.block,
                  areApart = fault && partner && Math.abs(fault.start - partner.start) * scale > 70;
    mark(partner, "bad", areApart ? "other access" : "");
    mark(fault, "bad", "fault");
    if (chosen !== fault && chosen !== partner) mark(chosen, "ink", "");

    pen.clearRect(0, 0, GUTTER - 2, this.height);
    this.rows.forEach(({top}, warp) => {
      pen.font = (warp === chosen?.warp ? "bold " : "") + "11px system-ui, sans-serif";
      pen.fillStyle = colours[warp === chosen?.warp ? "ink" : "muted"];
      pen.fillText(`warp ${warp}`, 0, top + this.rowHeight / 2 - 1);
    });
  }
}

/** @param {Instruction[]} warp @param {number} time @returns {Instruction | undefined} */
function instructionAtTime(warp, time) {
  return warp.find(({end}) => end > time) ?? warp.at(-1);
}
