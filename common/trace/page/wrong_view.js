// Where a result differs from the reference: which rows, and which columns of the first of them.
"use strict";

/** @param {WrongTensor} wrong */
function wrongRowsView({tensor, rows}) {
  const heads = [...new Set(rows.map(([batch, head]) => `batch ${batch}, head ${head}`))];
  const lines = heads.map((name) => {
    const mine = rows.filter(([batch, head]) => `batch ${batch}, head ${head}` === name).map(([, , row]) => row);
    const strip = make("div.strip", mine.map((row) => {
      const mark = make("i");
      mark.style.cssText = `left:${100 * row / TRACE.seq}%;width:${100 / TRACE.seq}%`;
      return mark;
    }));
    return make("div", make("p", `In ${name}: ${mine.length === 1 ? "row" : "rows"} ${rangesText(mine)}`), strip);
  });
  return [make("h2", `${tensor} is wrong in ${counted(rows.length, "row")}`), ...lines];
}

/** @param {WrongTensor} wrong */
function wrongColumnsView({tensor, rows: [[, , row]], got: gotText, due: dueText}) {
  const got = gotText.map(Number), due = dueText.map(Number), largest = Math.max(...due.map(Math.abs));
  const readout = readoutLine("Point at a cell to read both values.");
  const perLine = 16;
  /** @param {number} line @param {number} col */
  const cell = (line, col) => {
    const column = line + col, isFar = !(Math.abs(got[column] - due[column]) <= largest / 50);
    return {text: shortNumber(got[column]), classes: isFar ? "outside" : ""};
  };
  return [
    make("h3", `Row ${row} of ${tensor}. A red value is off by more than 2% of the row's largest value.`), grid({
      id: "wrong-" + tensor,
      label: `Row ${row} of ${tensor}`,
      rows: range(got.length / perLine).map((i) => i * perLine),
      cols: perLine,
      cellWidth: 34,
      cell,
      describe: (line, col) => `${tensor}[${row}][${line + col}] is ${longNumber(got[line + col])}, and should be ${
        longNumber(due[line + col])}`,
      readout
    }),
    readout
  ];
}

function showWrong() {
  if (TRACE.wrong.length === 0) return;
  byId("wrong-tensors"
  ).replaceChildren(...TRACE.wrong.map((wrong) => make("section.view", wrongRowsView(wrong), wrongColumnsView(wrong))));
  /** @type {HTMLDialogElement} */ (byId("wrong")).showModal();
}
