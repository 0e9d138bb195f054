// Which stretch of time a history shows, and the controls that change it.

import { option, pushOptions, setOptions } from "../address.js";
import { h } from "../dom.js";
import { feed, redraw, refresh } from "../feed.js";
import { rangeButtons } from "../parts/blocks.js";
import { fromLocalTime, localTime } from "./plot.js";

const RANGES = { "5m": 300, "1h": 3600, "6h": 21600, "24h": 86400, "7d": 604800, "30d": 2592000 };
const LEAST_SECONDS = 10;

/** {range} or {from, to}: what the address asks for, or else `otherwise`. */
export function chosenSpan(otherwise) {
  if (option("from") || option("to")) return { from: option("from"), to: option("to") };
  return Object.hasOwn(RANGES, option("range")) ? { range: option("range") } : otherwise;
}

/** The shortest range that shows the last `seconds`. */
export function rangeOver(seconds) {
  return { range: Object.keys(RANGES).find((name) => RANGES[name] >= seconds) ?? "30d" };
}

/** An alert, with a margin. An old one gets more, since its history is kept in longer steps. */
export function spanAround({ started_at: start, ended_at: end }, now) {
  const wanted = Math.max(60, ((end ?? now) - start) / 4, (now - start) / 20);
  const margin = 2 ** Math.ceil(Math.log2(wanted)); // so that it seldom changes
  return { from: Math.floor(start - margin), to: end && Math.ceil(end + margin) };
}

export function parameters({ range, from, to }, now) {
  const paused = feed.paused ? Math.floor(now) : null;
  if (!range) return { from, to: to ?? paused };
  const seconds = RANGES[range];
  // `from` fits a long range to the data. In whole minutes, so that tabs share an answer.
  if (seconds > 3600) return { from: 60 * Math.floor((now - seconds) / 60), to: paused };
  return { seconds, to: paused };
}

/** A span that would reach into the future is moved back. */
export function showSpan(start, end) {
  const width = Math.max(Math.round(end - start), LEAST_SECONDS);
  const to = Math.round(Math.min((start + end + width) / 2, feed.now));
  choose({ from: Math.max(to - width, 0), to }, pushOptions);
}

function choose(span, write = setOptions) {
  held = null;
  write({ range: null, from: null, to: null, ...span });
  refresh();
}

export const ranges = ({ range }) =>
  rangeButtons(Object.keys(RANGES), range, (name) => choose({ range: name }));

export function spanControls({ start, end }) {
  const half = (end - start) / 2;
  const button = (label, from, to) => h("button", { onclick: () => showSpan(from, to) }, label);
  return h(
    "div.span",
    h(
      "div.actions",
      button("← Earlier", start - half, end - half),
      button("Later →", start + half, end + half),
      button("Wider", start - half, end + half),
    ),
    spanForm(start, end),
  );
}

let held = null; // the fields' times, which stand still once the reader has turned to them

addEventListener("popstate", () => (held = null));

function problemWith([from, to]) {
  if (from >= to) return "The end must be later than the start.";
  return from >= feed.now ? "The start must be in the past." : null;
}

function spanForm(start, end) {
  const times = held?.times ?? [start, end].map((time) => localTime(time).slice(0, 19));
  const hold = ({ target }) => {
    const { elements } = target.closest("form");
    held = { ...held, times: [elements.from.value, elements.to.value] };
    redraw();
  };
  const onsubmit = (event) => {
    event.preventDefault();
    hold(event);
    held.submitted = true;
    const [from, to] = held.times.map(fromLocalTime);
    if (!problemWith([from, to])) choose({ from, to }, pushOptions);
    else redraw();
  };
  const onfocus = () => (held ??= { times });
  const field = (label, name, value) =>
    h(
      "label",
      label,
      h("input", { type: "datetime-local", step: 1, required: true, name, value, onfocus }),
    );
  const isJudged = held?.submitted && times.every(Boolean);
  const problem = isJudged && problemWith(times.map(fromLocalTime));
  return h(
    "form.pickers",
    { onsubmit, oninput: hold },
    field("From", "from", times[0]),
    field("To", "to", times[1]),
    h("button", "Show"),
    problem && h("p.problem", { role: "alert" }, problem),
  );
}
