// Any two deployments of a service, side by side.

import { addressWith, serviceLink, setOptions } from "../address.js";
import { h } from "../dom.js";
import { redraw } from "../feed.js";
import * as format from "../format.js";
import { badge, card, table } from "../parts/blocks.js";
import { ratioBar } from "../parts/ratio.js";

const { deploymentName } = format;
const MAX_PORTS = 6;

export function comparisonCard(service, { before, after, missing }) {
  const sides = [...new Set([before, after])].filter(Boolean);
  const pair = { before: before?.number, after: after?.number };
  const aside = h(
    "div.pickers",
    (service.deployments.length > 1 || missing.length > 0) && [
      picker("before", "Before", pair, service.deployments),
      picker("after", "After", pair, service.deployments),
    ],
    !missing.length &&
      h(
        "a",
        { href: `${serviceLink(service.id)}${addressWith(pair).search}#compare` },
        "Link to this pair",
      ),
  );
  const note = "Totals since each began. The cards below are of this pair too.";
  const lacking = (number) =>
    h("p.problem", `${service.name} has no deployment ${number}, or it is no longer kept.`);
  return card(
    "Deployments",
    { aside, note, id: "compare" },
    missing.length
      ? missing.map(lacking)
      : h("div.comparison", table(["Deployment", ...sides.map(deploymentName)], rows(sides))),
  );
}

function rows(sides) {
  const row = (label, show, identifies) => {
    const values = sides.map(show);
    if (!values.some(Boolean)) return [];
    const changed = identifies && values.every(Boolean) && values[0] !== values.at(-1);
    const cells = values.map((value) =>
      value && identifies ? short(value) : value || format.UNKNOWN,
    );
    return [[[label, " ", changed && badge("warning", "Changed")], ...cells]];
  };
  const under = (label, show) => row(h("span.under", label), show);
  const routeRows = (route) => [
    ...row(h("b", format.sentence(format.route({ route }))), (d) => {
      const ratio = format.ratioOf(on(d, route));
      return ratio === null ? "nothing relayed" : ratioBar(ratio, added(on(d, route), "bytes"));
    }),
    ...under("Ports", (d) => ports(on(d, route))),
    ...under("Relayed", (d) => format.size(format.relayed(added(on(d, route), "bytes")))),
    ...under("Calls per GiB", (d) => callsPerGib(on(d, route), format.relayed)),
  ];
  const fromMemory = (d) => added(d.flows, "bytes").other;
  const notable = (d) => fromMemory(d) > 0.05 * format.total(added(d.flows, "bytes"));
  const routes = new Set(sides.flatMap((d) => d.flows.map((flow) => flow.route)).filter(Boolean));
  return [
    ...row("Started", (d) => `${format.moment(d.started_at)}${d.live ? ", running" : ""}`),
    ...row("Ended", (d) => !d.live && format.moment(d.ended_at ?? d.last_seen)),
    ...row("Came with", (d) => format.changes(d.changed)),
    ...row("Build id", (d) => d.build_id, true),
    ...row("Binary", (d) => (d.build_id ? null : d.binary_digest), true),
    ...row("Toolchain", (d) => d.toolchain, true),
    ...row("Arguments (digest)", (d) => d.arguments_digests.toSorted().join(" "), true),
    ...row("Chunk", (d) => d.chunk_bytes && format.size(d.chunk_bytes)),
    ...row("Read into user space", (d) => format.size(d.read_bytes)),
    ...row("CPU per GiB relayed", cpuPerGib),
    ...[...routes].flatMap(routeRows),
    ...(sides.some(notable)
      ? [
          ...row(h("b", "Written from memory"), (d) => format.size(fromMemory(d))),
          ...under("Ports", (d) => notable(d) && ports(on(d, null))),
          ...under("Calls per GiB", (d) => notable(d) && callsPerGib(d.flows, (n) => n.other)),
        ]
      : []),
  ];
}

const short = (text) =>
  h("code", { title: text }, text.length > 14 ? `${text.slice(0, 12)}…` : text);

/** One route over all its ports, since a deployment may have moved to another. */
const on = (deployment, route) => deployment.flows.filter((flow) => flow.route === route);

/** The busiest first. Where there are several, each has its own ratio. */
function ports(flows) {
  const listening = flows.filter(({ port }) => port !== null);
  const names = listening.map(({ port, ratio }) =>
    flows.length > 1 && ratio !== null ? `${port} (${format.percent(ratio)} fast)` : port,
  );
  const more = names.length > MAX_PORTS ? ` and ${names.length - MAX_PORTS} more` : "";
  return names.slice(0, MAX_PORTS).join(", ") + more;
}

const added = (flows, field) =>
  Object.fromEntries(
    format.CLASSES.map((name) => [name, format.sum(flows.map((flow) => flow[field][name]))]),
  );

function callsPerGib(flows, part) {
  const [calls, bytes] = ["calls", "bytes"].map((field) => part(added(flows, field)));
  return bytes > 0 && format.count((calls * format.GIB) / bytes);
}

/** Of the whole deployment: the kernel times processes, and not routes. */
function cpuPerGib({ flows }) {
  const timed = flows.filter((flow) => flow.timed_bytes);
  const [seconds, bytes] = ["cpu_seconds", "timed_bytes"].map((field) =>
    format.sum(timed.map((flow) => flow[field])),
  );
  return bytes > 0 && format.milliseconds((1000 * seconds * format.GIB) / bytes);
}

/** Both sides go into the address, or the other one would move with the next deployment. */
function picker(side, label, pair, deployments) {
  const onchange = (event) => {
    setOptions({ ...pair, [side]: event.target.value });
    redraw();
  };
  const choice = (d) => h("option", { key: d.id, value: String(d.number) }, deploymentName(d));
  return h(
    "label",
    { key: side },
    label,
    h("select", { onchange, value: String(pair[side] ?? "") }, deployments.map(choice)),
  );
}
