// A history as a plotly figure: ratio, throughput by class and CPU per GiB over one time axis.

import {
  CLASS_NAMES,
  CLASSES,
  duration,
  milliseconds,
  percent,
  rate,
  sum,
  unitFor,
} from "../format.js";
import { markLabels, ROW_PIXELS, tooltip } from "./marks.js";
import { label, localTime } from "./plot.js";
import { cornersOf, isExact } from "./steps.js";

const PANELS = [
  { title: () => "Fast-path ratio", domain: [0.75, 0.96] },
  { title: (unit) => `${unit.name}/s by class`, domain: [0.33, 0.65] },
  { title: () => "CPU ms per GiB", domain: [0, 0.23] },
];
const PATTERNS = { fast: "", bounced: "/", rebuffered: ".", other: "" };
const MARGIN = { l: 46, r: 8, t: 30, b: 46 };
const MIN_BAND_PIXELS = 3;
const PLAIN_GAP_PIXELS = 8; // a pale band that is any narrower would be overlooked
const NEAR_PIXELS = 6;

export function historyFigure(history, marks, width) {
  const styles = getComputedStyle(document.documentElement);
  const color = (name) => styles.getPropertyValue(`--${name}`).trim();
  const steps = cornersOf(history);
  const x = steps.map((step) => localTime(step.time));
  const unit = unitFor(Math.max(0, ...steps.map((step) => sum(step.rates ?? []))));
  const inner = width - MARGIN.l - MARGIN.r;
  const pixels = (seconds) => (seconds / (history.end - history.start)) * inner;
  const least = MIN_BAND_PIXELS / pixels(1);
  const isWide = (gap) => pixels(gap.end - gap.start) >= PLAIN_GAP_PIXELS;
  // One at the left edge may only be the time before the history began.
  const isPlain = (gap) => isExact(gap) && (isWide(gap) || gap.start <= history.start);
  const gaps = history.gaps
    .map((gap) => ({ ...gap, start: Math.max(gap.start, history.start), plain: isPlain(gap) }))
    .map((gap) => ({ ...gap, end: Math.min(gap.end, history.end) }))
    .filter((gap) => gap.start < gap.end);
  const plain = gaps.filter((gap) => gap.plain);
  const brief = gaps
    .filter((gap) => !gap.plain)
    .map(({ start, end }) => ({ start, end: Math.max(end, start + least) }));
  const place = (time) => pixels(time - history.start);
  const labels = markLabels(marks, history.start, place, inner, color);
  const reach = Math.max(NEAR_PIXELS / pixels(1), history.step);
  const events = ({ time }) => {
    const near = marks.filter((mark) => Math.abs(mark.time - time) < reach);
    return near.length ? `<br>${tooltip(near)}` : "";
  };

  const line = (yaxis, name, key, format) => ({
    x,
    y: steps.map((step) => step[key] ?? null),
    text: steps.map(
      (step) => format(step[key]) + (key === "ratio" ? missing(step) + events(step) : ""),
    ),
    yaxis,
    name,
    mode: "lines",
    line: { shape: "hv", width: 2, color: color("ink"), simplify: false },
    hovertemplate: "%{text}",
  });
  // Each area runs from zero to its top in the stack, and the lower ones are drawn over it.
  // That of a class without bytes would show as a fringe around them, so it is not filled.
  const area = (name, i) => ({
    x,
    y: steps.map((step) => sum(step.rates?.slice(0, i + 1) ?? []) / unit.bytes),
    text: steps.map((step) => (step.rates ? rate(step.rates[i]) : "no data")),
    yaxis: "y2",
    name: CLASS_NAMES[name],
    mode: "lines",
    line: { shape: "hv", width: 0, color: color(name) },
    fill: steps.some((step) => step.rates?.[i]) ? "tozeroy" : "none",
    fillcolor: color(name),
    fillpattern: {
      shape: PATTERNS[name],
      bgcolor: color(name),
      fgcolor: color("card"),
      solidity: 0.12,
    },
    hovertemplate: "%{text}",
  });
  const data = [
    line("y", "Fast-path ratio", "ratio", percent),
    ...CLASSES.map(area).reverse(),
    line("y3", "CPU per GiB", "cpu", milliseconds),
  ];

  const axis = {
    fixedrange: true,
    gridcolor: color("line"),
    zeroline: false,
    nticks: 4,
    ticklabelstandoff: 6,
  };
  const range = [history.start, history.end].map(localTime);
  const layout = {
    width,
    height: 420,
    margin: { ...MARGIN, t: MARGIN.t + ROW_PIXELS * Math.max(labels.rows - 1, 0) },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: styles.fontFamily, size: 12, color: color("muted") },
    showlegend: false,
    hovermode: "x unified",
    hoversubplots: "axis",
    hoverlabel: {
      bgcolor: color("card"),
      bordercolor: color("line"),
      font: { color: color("ink") },
    },
    grid: { rows: 3, columns: 1, subplots: [["xy"], ["xy2"], ["xy3"]] },
    xaxis: {
      type: "date",
      range,
      anchor: "y3",
      showgrid: false,
      ticklabelstandoff: 6,
      tickangle: 0,
      nticks: Math.floor(width / 110) + 1,
      hoverformat: "%b %-d, %H:%M:%S",
      spikecolor: color("muted"),
      spikethickness: 1,
    },
    yaxis: {
      ...axis,
      domain: PANELS[0].domain,
      range: [-0.06, 1.06],
      tickvals: [0, 0.5, 1],
      tickformat: ".0%",
    },
    yaxis2: {
      ...axis,
      domain: PANELS[1].domain,
      rangemode: "nonnegative",
    },
    yaxis3: { ...axis, domain: PANELS[2].domain, rangemode: "tozero" },
    shapes: [
      ...plain.flatMap((gap) => bands(gap, color("gap"))),
      // Over the areas, which go on through a step whose missing seconds cannot be placed.
      ...brief
        .flatMap((outage) => bands(outage, color("muted")))
        .map((band) => ({ ...band, name: "outage", layer: "above", opacity: 0.55 })),
      ...marks.flatMap((mark) => markShapes(mark, least, color)),
    ],
    annotations: [
      ...PANELS.map((panel) => panelTitle(panel, unit, color)),
      ...plain.filter((gap) => pixels(gap.end - gap.start) > 56).map(gapLabel),
      ...labels.annotations,
    ],
  };
  return { data, layout };
}

function missing({ lacks }) {
  return lacks ? ` (no data for ${duration(lacks)} of this step)` : "";
}

function bands({ start, end }, fillcolor) {
  const [x0, x1] = [start, end].map(localTime);
  const look = { type: "rect", fillcolor, layer: "below", line: { width: 0 } };
  return PANELS.map(({ domain: [y0, y1] }) => ({ ...look, yref: "paper", x0, x1, y0, y1 }));
}

function markShapes({ kind, time, end }, least, color) {
  if (kind === "alert")
    return bands({ start: time, end: Math.max(end, time + least) }, color("alert-band"));
  const x = localTime(time);
  const line = { color: color(kind === "cause" ? "warning" : "link"), width: 1.5, dash: "dot" };
  return { type: "line", yref: "paper", x0: x, x1: x, y0: 0, y1: 1.01, line };
}

function panelTitle({ title, domain }, unit, color) {
  const font = { color: color("ink"), weight: 600 };
  return label(title(unit), {
    bgcolor: color("card"),
    xref: "paper",
    x: 0,
    xanchor: "left",
    y: domain[1],
    yanchor: "bottom",
    font,
  });
}

function gapLabel({ start, end }) {
  return label("No data", { x: localTime((start + end) / 2), y: 0.49, font: { style: "italic" } });
}
