// The small pictures of a ratio. Each class has a pattern as well as a colour.

import { h } from "../dom.js";
import { CLASS_NAMES, CLASSES, percent, present, total } from "../format.js";
import { tile } from "./blocks.js";

/** Rebuffered bytes are drawn at their weight, so that the bar agrees with the ratio beside it. */
function classBar(delivered, ratio) {
  const weight = ratio ? delivered.fast / ratio - delivered.fast - delivered.bounced : 0;
  const rebuffered = delivered.rebuffered && Math.max(delivered.rebuffered, weight);
  const bytes = { ...delivered, rebuffered };
  const all = total(bytes);
  const present = CLASSES.filter((name) => bytes[name]);
  const label = present.map((name) => `${percent(bytes[name] / all)} ${name}`).join(", ") || "idle";
  return h(
    "span.bar",
    { role: "img", "aria-label": label, title: label },
    present.map((name) =>
      h(`i.${name}`, { style: { width: `${((100 * bytes[name]) / all).toFixed(1)}%` } }),
    ),
  );
}

export const ratioBar = (ratio, bytes) =>
  h("span.ratio", h("b", percent(ratio)), classBar(bytes, ratio));

/** Of a service, or of the host. */
export function ratioTile(figures) {
  const { ratio } = present(figures);
  const why = figures.sending
    ? "one long fast call is under way"
    : figures.rate.other
      ? "nothing is relayed: all is written from memory"
      : "nothing is being relayed";
  return tile(
    "Fast-path ratio",
    percent(ratio),
    ratio === null ? why : classBar(figures.rate, ratio),
  );
}

export function legend() {
  return h(
    "ul.legend",
    CLASSES.map((name) => h("li", h(`i.${name}`), CLASS_NAMES[name])),
  );
}

const READINGS = 30;

/** The line breaks where nothing was relayed. */
export function sparkline(ratios) {
  const start = READINGS - ratios.length;
  const strokes = ratios.map((ratio, i) => {
    if (ratio === null) return "";
    const y = (18 - 16 * ratio).toFixed(1);
    return `${ratios[i - 1] == null ? `M${3 * (start + i)} ${y}` : `V${y}`}h3`;
  });
  const known = ratios.filter((ratio) => ratio !== null);
  const label = known.length ? `from ${percent(known[0])} to ${percent(known.at(-1))}` : "idle";
  return h(
    "svg.sparkline",
    { viewBox: `0 0 ${3 * READINGS} 20`, role: "img", "aria-label": label },
    h("path", { d: strokes.join("") }),
  );
}
