// A history's points as the corners of a stepped line, which breaks wherever nothing was watched.

import { CLASSES } from "../format.js";

/** Otherwise its seconds lie somewhere within it. */
export const isExact = ({ start, end, seconds }) => end - start === seconds;

/** Each holds from its `time` until the next one's. One with only a time ends the line. */
export function cornersOf({ end, step, points, gaps }) {
  const pieces = points.flatMap((point) => {
    const [from, to] = [point.time, Math.min(point.time + step, end)];
    const within = gaps.filter((gap) => gap.start < to && gap.end > from);
    const lacking = (gap) =>
      Math.min(gap.seconds, Math.min(gap.end, to) - Math.max(gap.start, from));
    const figures = {
      ratio: point.ratio,
      cpu: point.cpu_ms_per_gib,
      rates: CLASSES.map((name) => point.bytes[name] / (point.seconds || step)),
      lacks: within.reduce((seconds, gap) => seconds + lacking(gap), 0),
    };
    return outside(within.filter(isExact), from, to).map((piece) => ({ ...figures, ...piece }));
  });
  return pieces.flatMap((piece, i) => {
    const next = pieces[i + 1];
    const closing = { ...piece, time: piece.until - 0.001 };
    if (next?.time !== piece.until) return [piece, closing, { time: closing.time }];
    // plotly draws from a value to the next one, so one that has no next needs a corner of its own.
    const breaks = ["ratio", "cpu"].some((key) => piece[key] !== null && next[key] === null);
    return breaks ? [piece, closing] : piece;
  });
}

function outside(gaps, from, to) {
  const starts = [from, ...gaps.map((gap) => gap.end)];
  return starts
    .map((time, i) => ({ time, until: gaps[i]?.start ?? to }))
    .filter(({ time, until }) => time < until);
}
