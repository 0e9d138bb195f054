// The live table: services, and under each its processes. The daemon filters, sorts and pages it.

import { option, query, serviceLink, setOptions } from "../address.js";
import { h } from "../dom.js";
import { feed, refresh } from "../feed.js";
import { count, milliseconds, plural, present, rate, size, total, UNKNOWN } from "../format.js";
import { badge, card, dotted, nothing } from "./blocks.js";
import { legend, ratioBar, sparkline } from "./ratio.js";

const PAGE_ROWS = 100;
const MAX_FOLDS = 50;
const TYPING_MS = 120;
const LARGEST_FIRST = ["throughput", "chunk", "cpu"];

/** The page of the table that the address asks for. */
export function pageQuery(instead) {
  const names = ["filter", "sort", "offset", "fold", "unfold"];
  return query({
    limit: PAGE_ROWS,
    ...Object.fromEntries(names.map((n) => [n, option(n)])),
    ...instead,
  });
}

export function processTable({ services, processes, page }) {
  const filter = option("filter") ?? "";
  const search = h("input", {
    type: "search",
    value: filter,
    maxlength: 200,
    placeholder: "Filter by name, user or PID",
    "aria-label": "Filter",
    oninput: (event) => typeFilter(event.target.value),
  });
  const members = (service) => processes.filter((process) => process.service_id === service.id);
  const rows = services.flatMap((service, i) => [
    serviceRow(service, page.groups[i]),
    ...members(service).map(processRow),
  ]);
  return card(
    "Services",
    { aside: search, note: counts(page), id: "services" },
    legend(),
    feed.paused &&
      page.rows > page.limit &&
      h("p.note", "While paused, sorting orders only this page."),
    h("table.processes", h("thead", headings(option("sort") ?? "")), h("tbody", rows)),
    !rows.length && nothing(`Nothing matches “${filter}”.`),
    page.rows > page.limit && pager(page),
  );
}

function counts(page) {
  const some = (part, whole) => (part === whole ? "" : `${count(part)} of `);
  return (
    `${some(page.matching_services, page.services)}${plural(page.services, "service")}, ` +
    some(page.matching_processes, page.processes) +
    plural(page.processes, "process", "processes")
  );
}

function choose(options) {
  setOptions(options);
  return refresh();
}

let typing;

function typeFilter(filter) {
  setOptions({ filter, offset: null });
  clearTimeout(typing);
  typing = setTimeout(refresh, TYPING_MS);
}

function pager({ offset, limit, rows }) {
  const button = (label, to, possible) => {
    const onclick = async () => {
      if (!possible) return;
      await choose({ offset: Math.max(to, 0) || null });
      document.getElementById("services").scrollIntoView();
    };
    // Not `disabled`, which would drop the focus on reaching the last page.
    return h("button", { onclick, "aria-disabled": !possible }, label);
  };
  const last = Math.min(offset + limit, rows);
  return h(
    "div.actions.pager",
    button("← Previous", offset - limit, offset > 0),
    h("span.note", `Rows ${count(offset + 1)} to ${count(last)} of ${count(rows)}`),
    button("Next →", last, last < rows),
  );
}

function headings(sort) {
  function heading(column, label) {
    const [up, down] = [column, `-${column}`];
    const cycle = LARGEST_FIRST.includes(column) ? [down, up, ""] : [up, down, ""];
    const direction = sort === up ? "ascending" : sort === down ? "descending" : null;
    const onclick = () =>
      choose({ sort: cycle[cycle.indexOf(sort) + 1] ?? cycle[0], offset: null });
    return h(
      `th.${column}`,
      { scope: "col", "aria-sort": direction },
      h("button", { onclick }, label),
    );
  }
  return h(
    "tr",
    heading("name", "Service"),
    heading("ratio", "Fast path"),
    h("th.trend", { scope: "col" }, "Last 30 s"),
    heading("throughput", "Throughput"),
    heading("chunk", "Chunk"),
    heading("cpu", "CPU / GiB"),
  );
}

function cells(name, figures, ratios, running) {
  const { ratio, chunk, cost } = present(figures);
  const bytes = total(figures.rate);
  const quiet = !running ? UNKNOWN : figures.sending ? "sending" : "idle";
  return [
    h("th.name", { scope: "row" }, name),
    h("td.ratio", ratioBar(ratio, figures.rate)),
    h("td.trend", sparkline(ratios)),
    h("td.throughput", bytes ? rate(bytes) : quiet),
    h("td.chunk", size(chunk)),
    h("td.cpu", milliseconds(cost)),
  ];
}

function serviceRow(service, group) {
  const fold = {
    onclick: () => setFolded(service.id, group.unfolded),
    "aria-expanded": group.unfolded,
    "aria-label": `Processes of ${service.name}`,
  };
  const name = [
    group.listed > 1 ? h("button.fold", fold) : h("span.fold"),
    h("a", { href: serviceLink(service.id), "data-row": "", title: service.name }, service.name),
    service.open_alerts > 0 && badge("warning", "Alert"),
    group.silenced && badge("plain", "Silenced"),
    blindSpots(group),
    h(
      "span.note",
      dotted(
        group.skipped > 0 && "continued",
        whoRuns(service, group),
        service.label,
        service.deployments[0]?.version,
        service.workload ?? service.user,
      ),
    ),
  ];
  return h(
    "tr.service",
    { key: service.id, class: !service.running && "gone" },
    cells(name, service, service.history.ratios, service.running),
  );
}

/** A process is known once it sends, so after the monitor's restart an idle server has none. */
function whoRuns({ processes, running }, { pid }) {
  if (!processes) return running ? "running" : "exited";
  return pid ? `PID ${pid}` : plural(processes, "process", "processes");
}

function setFolded(id, folded) {
  const others = (name) => (option(name) ?? "").split(",").filter((each) => each && each !== id);
  const lists = { fold: others("fold"), unfold: others("unfold") };
  lists[folded ? "fold" : "unfold"].push(id);
  choose({
    fold: lists.fold.slice(-MAX_FOLDS).join(),
    unfold: lists.unfold.slice(-MAX_FOLDS).join(),
  });
}

function processRow(process) {
  const name = [
    h("span.pid", `PID ${process.pid}`),
    blindSpots(process),
    h("span.note", dotted(process.exited && "exited", `deployment #${process.deployment_number}`)),
  ];
  return h(
    "tr.process",
    { key: `${process.pid} ${process.first_seen}`, class: process.exited && "gone" },
    cells(name, process, process.sparkline, !process.exited),
  );
}

function blindSpots({ unseen }) {
  return unseen.length > 0 && badge("plain", "Partly unseen", `Not counted: ${unseen.join(", ")}`);
}
