// The system calls of the compared deployments, and the sizes of their bouncing reads.

import { h } from "../dom.js";
import { count, deploymentName, percent, size, sum } from "../format.js";
import { badge, card, nothing, table } from "../parts/blocks.js";

/** One table for both sides, and a line for each that has no rows. */
function bothSides(sides, headings, rowsOf, otherwise) {
  const rows = sides.flatMap((d) => rowsOf(d).map((cells) => [deploymentName(d), ...cells]));
  return [
    sides.map((d) => !rowsOf(d).length && nothing(`${otherwise} in ${deploymentName(d)}.`)),
    rows.length > 0 && table(["Deployment", ...headings], rows),
  ];
}

export function syscallCard(sides) {
  const row = ({ name, calls, errors, bytes, refusal }) => [
    [h("code", name), " ", refusal && badge("warning", refusal, "The kernel refused this call")],
    count(calls),
    count(errors),
    size(bytes),
    size(calls > errors ? bytes / (calls - errors) : null),
  ];
  const rows = ({ syscalls }) => syscalls.toSorted((a, b) => b.bytes - a.bytes).map(row);
  return card(
    "System calls",
    { note: "Since each deployment began. Errors include EAGAIN, which is normal." },
    bothSides(
      sides,
      ["Call", ">Calls", ">Errors", ">Bytes", ">Per call"],
      rows,
      "None was counted",
    ),
  );
}

export function chunkCard(sides) {
  const row = (reads) => (chunk) => [
    size(chunk.size),
    h(
      "span.bar.wide",
      { role: "img", "aria-label": percent(chunk.calls / reads) },
      h("i.bounced", { style: { width: `${(100 * chunk.calls) / reads}%` } }),
    ),
    count(chunk.calls),
    size(chunk.bytes),
  ];
  const rows = ({ chunks }) =>
    chunks.toSorted((a, b) => a.size - b.size).map(row(sum(chunks.map((chunk) => chunk.calls))));
  return card(
    "Chunk sizes",
    { note: "The bouncing reads since each deployment began. Close sizes share a row." },
    bothSides(sides, [">Size", "Share of reads", ">Reads", ">Bytes"], rows, "Nothing bounced"),
  );
}
