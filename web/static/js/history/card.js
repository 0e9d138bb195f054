// A service's history over a chosen span, with its deployments and alerts marked.

import { query, serviceLink } from "../address.js";
import { get, isRefusal } from "../api.js";
import { h } from "../dom.js";
import { redraw } from "../feed.js";
import { duration, zone } from "../format.js";
import { card, nothing } from "../parts/blocks.js";
import { legend } from "../parts/ratio.js";
import { historyFigure } from "./figure.js";
import { marksOf } from "./marks.js";
import { fromLocalTime } from "./plot.js";
import { chosenSpan, parameters, ranges, showSpan, spanControls } from "./span.js";
import { isExact } from "./steps.js";

const DESCRIPTION = "Charts of the fast-path ratio, throughput by class and CPU per GiB";
const TOUCH = matchMedia("(pointer: coarse)"); // there, a drag must scroll the page

/** `otherwise` is the span to show if the address has none. A bad span spoils only this card. */
export async function loadHistory(service, now, otherwise) {
  const span = chosenSpan(otherwise);
  try {
    const history = await get(`${serviceLink(service)}/history?${query(parameters(span, now))}`);
    return { ...asAsked(history, span), span, otherwise };
  } catch (error) {
    if (!isRefusal(error)) throw error;
    return { span, otherwise, refusal: error.message };
  }
}

/** The daemon's answer starts with a whole step, and no earlier than its history does. */
function asAsked(history, { from, to }) {
  if (!from || !to) return history;
  const start = Number(from);
  if (start >= history.start) return { ...history, start };
  const leading = history.gaps.find((gap) => gap.start === history.start && isExact(gap));
  const end = leading?.end ?? history.start;
  const later = history.gaps.filter((gap) => gap !== leading);
  return { ...history, start, gaps: [{ start, end, seconds: end - start }, ...later] };
}

/** A paused view with the span that the address now has, up to the moment of the pause. */
export async function withChosenSpan(data, { now }) {
  const { service, history } = data;
  return history
    ? { ...data, history: await loadHistory(service.id, now, history.otherwise) }
    : data;
}

export function historyCard(history, service) {
  const aside = ranges(history.span);
  if (history.refusal) return card("History", { aside }, nothing(`Not shown: ${history.refusal}`));
  const how = TOUCH.matches ? "" : " Drag to zoom, or with Shift to pan.";
  return card(
    "History",
    {
      aside,
      note: `Times are ${zone(history.start, history.end)}, in steps of ${duration(history.step)}.${how}`,
    },
    legend(),
    loadPlotly() === "failed"
      ? nothing("The chart library did not load. Reload the page.")
      : h("div.chart", {
          role: "img",
          "aria-label": DESCRIPTION,
          paint: (element) => paint(element, history, marksOf(service, history)),
        }),
    spanControls(history),
  );
}

let library = null;

/** It is large, so the page is drawn without waiting for it. */
function loadPlotly() {
  if (library) return library;
  const script = document.createElement("script");
  const settle = (state) => () => {
    library = state;
    redraw();
  };
  Object.assign(script, {
    src: "static/plotly.min.js",
    onload: settle("ready"),
    onerror: settle("failed"),
  });
  document.head.append(script);
  library = "loading";
  return library;
}

let pointer = null;
let dragging = false;
let painted = null; // what the chart shows, since a span in the past need not be drawn again

for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (dragging = false));

async function paint(element, history, marks) {
  if (library !== "ready" || dragging) return; // a redraw would end the drag
  const first = !element.on;
  const { theme } = document.documentElement.dataset;
  const wanted = JSON.stringify([history, marks, element.clientWidth, theme]);
  if (wanted === painted && !first) return;
  painted = wanted;
  const { data, layout } = historyFigure(history, marks, element.clientWidth);
  layout.dragmode = TOUCH.matches ? false : "zoom";
  const config = { displayModeBar: false, showTips: false, doubleClick: false };
  await Plotly.react(element, data, layout, { ...config, showAxisRangeEntryBoxes: false });
  if (first) listen(element);
  // A redraw clears the tooltip, so tell plotly that the pointer is still there.
  const under = pointer && document.elementFromPoint(pointer.clientX, pointer.clientY);
  for (const type of under ? ["mouseover", "mousemove"] : []) {
    const { clientX, clientY } = pointer;
    under.dispatchEvent(new MouseEvent(type, { clientX, clientY, bubbles: true }));
  }
}

function listen(element) {
  element.onpointermove = (event) => (pointer = event);
  element.onpointerleave = () => (pointer = null);
  element.onpointerdown = (event) => (dragging = event.button === 0);
  element.on("plotly_relayout", (change) => {
    painted = null;
    if (Object.keys(change).some((name) => name.startsWith("xaxis.range")))
      showSpan(...element.layout.xaxis.range.map(fromLocalTime));
  });
}
