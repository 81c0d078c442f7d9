// The PTX and the SASS that nvcc has made of a source line.
"use strict";

let codeIsOpen = false;

/**
 * @param {Block} block
 * @returns {KernelCode | undefined}
 */
function compiledKernel(block) {
  return TRACE.code.kernels.find(({name}) => name === block.json.kernel);
}

/**
 * Those of the functions that the line calls are among them.
 * @param {Listing} listing @param {Line} line
 */
function instructionsOn(listing, line) {
  return listing.filter(([, calls]) => TRACE.code.calls[calls].some((call) => String(call) === String(line)));
}

/** @param {string} title @param {Listing} listing */
function listingView(title, listing) {
  /** @type {Map<string, number>} */
  const opcodes = new Map();
  for (const [text] of listing) {
    const opcode = text.match(/(?:^|\s)([a-z]\w*)/i)?.[1] ?? "";  // after any predicate
    opcodes.set(opcode, (opcodes.get(opcode) ?? 0) + 1);
  }
  const summary = [...opcodes].sort((a, b) => b[1] - a[1]).map(([opcode, count]) => `${count} ${opcode}`).join(", ");
  return make(
    "figure.listing", make("h3", `${title}: ${counted(listing.length, "instruction")}`), make("p.muted", summary),
    Object.assign(make("pre", listing.map(([text]) => text).join("\n")), {tabIndex: 0})
  );
}

/** @param {Block} block @param {Line | undefined} line */
function codeView(block, line, open = codeIsOpen) {
  const kernel = compiledKernel(block);
  if (!line) return undefined;
  if (!kernel) return make("p.view.muted", `This page has no PTX and SASS: ${TRACE.code.missing}.`);
  const view = make(
    "details.view.code", make("summary", `PTX and SASS of ${lineText(line)}`),
    make(
      "p.muted",
      `${kernel.name} has ${kernel.registers} registers and ${kernel.localBytes} bytes of local memory in each ` +
        "thread. PTX is nvcc's first step, and SASS is what the GPU executes. An unrolled loop shows each round. " +
        "The compiler can give an instruction of the SASS to a line beside its own."
    ),
    make(
      "div.figures", listingView("PTX", instructionsOn(kernel.ptx, line)),
      listingView("SASS", instructionsOn(kernel.sass, line))
    )
  );
  view.toggleAttribute("open", open);
  view.addEventListener("toggle", () => (codeIsOpen = view.hasAttribute("open")));
  return view;
}
