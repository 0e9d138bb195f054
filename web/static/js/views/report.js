// Where copying costs CPU: fixes ranked by what they save, and then the services.

import { option, query, serviceLink, setOptions } from "../address.js";
import { getSeldom } from "../api.js";
import { h } from "../dom.js";
import { refresh } from "../feed.js";
import * as format from "../format.js";
import { badge, card, dotted, nothing, prose, rangeButtons, table } from "../parts/blocks.js";
import { ratioBar } from "../parts/ratio.js";
import { estimateNote } from "../parts/warnings.js";

const RANGES = { "1h": 3600, "24h": 86400, "7d": 604800, "30d": 2592000 };
const LIMIT = 50;
const HEADINGS = [
  "Service",
  ">Copy CPU",
  ">Cores",
  ">All CPU",
  ">Bounced",
  ">Rebuffered",
  "Fast path",
];
const CAVEAT =
  "A saving is an estimate: the CPU time that a clock measured for the copy, less what the fast " +
  "path would take. Its percentage is of that service's CPU.";
const NO_CLOCK = "It is unknown where there was no clock: `fastpath doctor` says why.";

export async function load() {
  const range = Object.hasOwn(RANGES, option("range")) ? option("range") : "7d";
  return { ...(await getSeldom(`report?seconds=${RANGES[range]}&limit=${LIMIT}`)), range };
}

export const title = () => "Report";

export function draw(report) {
  const choose = (range) => {
    setOptions({ range });
    refresh();
  };
  const { start, end, watched_seconds: watched, services, omitted, fixes } = report;
  const span = `${format.moment(start)} to ${format.moment(end)}`;
  return [
    h("h1", "Where copying costs CPU"),
    estimateNote(report.estimated),
    card(
      "What to fix first",
      {
        aside: rangeButtons(Object.keys(RANGES), report.range, choose),
        note: `${span}, of which ${format.duration(watched)} was watched`,
      },
      fixes.length
        ? [
            table(["Saves", "What", "Fix"], fixes.map(fixRow)),
            h(
              "p.note",
              CAVEAT,
              " ",
              fixes.some((fix) => fix.saves_cores === null) && prose(NO_CLOCK),
            ),
          ]
        : nothing("Nothing to fix was found."),
    ),
    fixCard(
      "Unavoidable",
      ["Would save", "What", "Why it cannot be avoided"],
      report.unavoidable,
      span,
    ),
    fixCard("Fixed", ["Saved", "What", "Fixed"], report.fixed, span),
    card(
      "Services",
      { note: span },
      services.length
        ? [
            h("p", `Copying took an estimated ${format.cpuTime(report.copy_cpu_seconds)} of CPU.`),
            table(
              HEADINGS,
              services.map((row) => figures(row, watched)),
            ),
            omitted > 0 && h("p.note", `${format.plural(omitted, "more service")} copied too.`),
          ]
        : nothing("No service copied much."),
    ),
  ];
}

function figures({ service, copy_cpu_seconds: copying, cpu_seconds: all, bytes, ratio }, watched) {
  const measured = (text) => (all ? text : format.UNKNOWN);
  return [
    h(
      "span.wraps",
      h("a", { href: serviceLink(service.id), "data-row": "" }, service.name),
      " ",
      h("span.note", service.unit ?? service.workload ?? service.user),
    ),
    measured(format.cpuTime(copying)),
    measured(format.cores(copying / Math.max(watched, 1))),
    measured(format.cpuTime(all)),
    format.size(bytes.bounced),
    format.size(bytes.rebuffered),
    ratioBar(ratio, bytes),
  ];
}

function fixCard(title, headings, fixes, note) {
  return fixes.length > 0 && card(title, { note }, table(headings, fixes.map(fixRow)));
}

function fixRow(fix) {
  const { service_id: id, deployment: number, version, running, fixed_in: fixedIn } = fix;
  const href = `${serviceLink(id)}?${query({ after: number })}#stacks`;
  const { culprit } = fix.diagnosis;
  const named = culprit?.found_by !== "undecided" && (culprit?.wrapper ?? culprit?.caller);
  const where = dotted(
    `Deployment ${format.deploymentName({ number, version })}`,
    !running && !fixedIn && badge("plain", "Ended"),
  );
  return [
    saves(fix),
    h(
      "div.wraps",
      h("a", { href, "data-row": "" }, fix.what),
      named && h("div", h("code", named)),
      h("div.note", where),
    ),
    h(
      "div.wraps",
      fixedIn ? `In deployment ${fixedIn}.` : fix.advice.map((line) => h("div", prose(line))),
    ),
  ];
}

function saves({ saves_cores: cores, saves_share: share, saves_share_range: range }) {
  if (cores === null) return format.UNKNOWN;
  if (!range && cores <= 0) return "nothing";
  return h(
    "div",
    `${format.cores(cores)} cores, ${format.percent(share)}`,
    range && h("div.note", `${format.percent(range.low)} to ${format.percent(range.high)}`),
  );
}
