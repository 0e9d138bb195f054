// The host at a glance: open alerts, totals, opportunities and the live table.

import { option, serviceLink } from "../address.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { feed } from "../feed.js";
import { cores, cpuTime, plural, rate, size, total } from "../format.js";
import { alertCard } from "../parts/alert-card.js";
import { card, dotted, tile, tiles } from "../parts/blocks.js";
import { pageQuery, processTable } from "../parts/process-table.js";
import { ratioTile } from "../parts/ratio.js";
import { inOrder } from "../parts/row-order.js";
import { failingReceivers, warning } from "../parts/warnings.js";

const KEYS = { "j k": "move", "/": "filter", p: "pause", t: "theme", "1 2 3 4": "views" };

const unsorted = () => String(pageQuery({ sort: null }));

export const load = async () => ({ rows: unsorted(), ...(await get(`overview?${pageQuery()}`)) });

/** Another order needs no new figures. Other rows do. */
export const whilePaused = (overview) =>
  overview.rows === unsorted() && inOrder(overview, option("sort") ?? "");

export function title({ page }) {
  return page.open_alerts ? plural(page.open_alerts, "open alert") : "Overview";
}

export function draw(overview) {
  const { page } = overview;
  return [
    h("h1.unseen", "Overview"),
    openAlerts(overview),
    feed.status.warnings.map(warning),
    failingReceivers(feed.status),
    page.services
      ? [totals(overview), opportunities(page.opportunities), processTable(overview)]
      : howToGetData(feed.status),
    h(
      "p.keys",
      Object.entries(KEYS).map(([keys, action]) => h("span", h("kbd", keys), action)),
    ),
  ];
}

function openAlerts({ alerts, page }) {
  const more = page.open_alerts - alerts.length;
  return (
    alerts.length > 0 &&
    h(
      "section.stack",
      { "aria-label": "Open alerts" },
      alerts.map((alert) => alertCard(alert, page.held_alerts)),
      more > 0 && h("a", { href: "alerts" }, `and ${plural(more, "more open alert")}`),
    )
  );
}

function totals(overview) {
  const { rate: bytes, copy_cores: copyCores, page } = overview;
  const notable = dotted(
    page.critical_alerts && `${page.critical_alerts} critical`,
    page.silences && plural(page.silences, "silence"),
  );
  return tiles(
    ratioTile(overview),
    tile(
      "Throughput",
      rate(total(bytes)),
      `${rate(bytes.bounced + bytes.rebuffered)} of it copied`,
    ),
    tile(
      "CPU spent copying",
      [cores(copyCores), h("small", " cores")],
      "in copying calls, and between them",
    ),
    tile(
      "Open alerts",
      page.open_alerts,
      h("a", { href: "alerts" }, notable.length ? notable : "All alerts"),
    ),
  );
}

function opportunities(services) {
  const item = ({ id, name, copy_cpu_seconds: spent, chunk_bytes: chunk }) =>
    h(
      "li",
      { key: id },
      h("a", { href: serviceLink(id) }, name),
      h(
        "span.note",
        dotted(spent && `${cpuTime(spent)} of CPU spent copying`, chunk && `${size(chunk)} chunks`),
      ),
    );
  const header = {
    note: "Services that copy heavily, and have not regressed",
    aside: h("a", { href: "report" }, "The whole report"),
  };
  return (
    services.length > 0 && card("Opportunities", header, h("ol.opportunities", services.map(item)))
  );
}

function howToGetData({ scope }) {
  return h(
    "section.card.empty",
    h("h1", "No traffic yet"),
    h(
      "p",
      "A process appears here a second after it sends bytes to a socket or a file. This daemon watches ",
      scope.length ? ["only ", h("code", scope.join(", "))] : "the whole host",
      ".",
    ),
    h(
      "p",
      `To see it work, serve a folder${scope.length ? " from within that scope" : ""} and download a large file:`,
    ),
    h(
      "pre",
      "fastpath serve DIR --listen 127.0.0.1:8080\ncurl -o /dev/null http://127.0.0.1:8080/FILE",
    ),
    h("p", "Or watch a whole regression, from the alert to the recovery:"),
    h("pre", "sudo fastpath demo"),
  );
}
