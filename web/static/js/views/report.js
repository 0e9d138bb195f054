// Where copying costs CPU: services ranked over a span, each with its cause and its fix.

import { option, query, serviceLink, setOptions } from "../address.js";
import { getSeldom } from "../api.js";
import { h } from "../dom.js";
import { refresh } from "../feed.js";
import * as format from "../format.js";
import {
  badge,
  card,
  dotted,
  facts,
  nothing,
  prose,
  rangeButtons,
  table,
} from "../parts/blocks.js";
import { checklist, culpritBox } from "../parts/diagnosis.js";
import { ratioBar } from "../parts/ratio.js";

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
  "Copy CPU is an estimate: a service's whole CPU time, times the share of its bytes that were " +
  "bounced or rebuffered. It includes whatever was done to those bytes, such as compression, so " +
  "it is not what a fix would save.";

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
  const { start, end, watched_seconds: watched, services, omitted } = report;
  const span = `${format.moment(start)} to ${format.moment(end)}`;
  return [
    h("h1", "Where copying costs CPU"),
    card(
      "Ranking",
      {
        aside: rangeButtons(Object.keys(RANGES), report.range, choose),
        note: `${span}, of which ${format.duration(watched)} was watched`,
      },
      services.length
        ? [
            h("p", `Copying took an estimated ${format.cpuTime(report.copy_cpu_seconds)} of CPU.`),
            table(
              HEADINGS,
              services.map((row) => figures(row, watched)),
            ),
            omitted > 0 && h("p.note", `${format.plural(omitted, "more service")} copied too.`),
            h("p.note", CAVEAT),
          ]
        : nothing("No service copied much."),
    ),
    services.flatMap(({ service, causes }) => causes.map((cause) => causeCard(service, cause))),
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

function causeCard(service, { deployment: number, version, running, port, share, ...cause }) {
  const { summary, culprit, fixes, possible_causes: possible } = cause.diagnosis;
  const href = `${serviceLink(service.id)}?${query({ after: number })}#stacks`;
  const advice = fixes.length ? fixes.map((fix) => h("p", prose(fix))) : "None is known.";
  return card(
    port ? `${service.name}, port ${port}` : service.name,
    {
      note: dotted(
        `Deployment ${format.deploymentName({ number, version })}`,
        `about ${format.percent(share)} of the service's copied bytes`,
        !running && badge("plain", "Ended"),
      ),
      aside: h("a", { href }, "Stacks and system calls"),
    },
    facts(
      ["Cause", prose(summary)],
      possible.length
        ? ["Possibly", checklist(possible)]
        : [cause.fixable === false ? "Unavoidable" : "Fix", advice],
    ),
    culprit && culpritBox(culprit),
  );
}
