// Sorts the rows of a paused table, as the daemon sorts those of a live one.

import { present, total } from "../format.js";

const FIGURES = {
  name: (row) => row.pid ?? row.name.toLowerCase(),
  ratio: (row) => present(row).ratio,
  throughput: (row) => total(row.rate),
  chunk: (row) => present(row).chunk,
  cpu: (row) => present(row).cost,
};

function attention({ open_alerts: alerts, running, ratio }) {
  if (alerts) return 0;
  if (!running) return 3;
  return ratio === null ? 2 : 1;
}

/** Stable, with the unknown last in either direction. */
function by(rows, figure, sign = 1) {
  const compare = (a, b) => (a === null) - (b === null) || sign * ((a > b) - (a < b));
  return rows.toSorted((a, b) => compare(figure(a), figure(b)));
}

export function inOrder({ services, processes, page, ...rest }, sort) {
  const figure = FIGURES[sort.replace("-", "")] ?? (() => 0);
  const sorted = (rows) => by(rows, figure, sort.startsWith("-") ? -1 : 1);
  const ordered = sorted(by(by(services, FIGURES.name), attention));
  return {
    ...rest,
    services: ordered,
    processes: by(sorted(by(processes, FIGURES.name)), (process) => process.exited),
    page: { ...page, groups: ordered.map((service) => page.groups[services.indexOf(service)]) },
  };
}
