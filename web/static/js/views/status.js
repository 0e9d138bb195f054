// The monitor itself: whether its figures can be trusted, and what it costs.

import { serviceLink } from "../address.js";
import { getSeldom } from "../api.js";
import { h } from "../dom.js";
import { feed } from "../feed.js";
import {
  count,
  duration,
  moment,
  percent,
  plural,
  sentence,
  size,
  sum,
  UNKNOWN,
} from "../format.js";
import { badge, card, facts, nothing, table, tile, tiles } from "../parts/blocks.js";
import { failingReceivers, warning } from "../parts/warnings.js";

const MAX_UNSEEN = 50;
const LOADS = {
  direct: "direct: the probes read kernel memory without helper calls",
  portable: "portable, which costs more a call; fastpath doctor says why",
};
const ONLY_SAMPLES = /_stacks|^symbols_/; // causes that cost a function's name, but no bytes

export async function load(_, status) {
  const processes = status.partly_unseen ? (await getSeldom("processes")).processes : [];
  return { status, unseen: processes.filter(({ unseen, exited }) => unseen.length && !exited) };
}

export const title = () => "Status";

export function draw({ status, unseen }) {
  const dropped = Object.entries({ ...status.store.dropped, ...status.dropped });
  return [
    h("h1", "Status"),
    status.warnings.map(warning),
    failingReceivers(status),
    totals(status, dropped),
    h("div.columns", monitorCard(status), blindSpotCard(unseen, status)),
    status.probe_cost && overheadCard(status.probe_cost),
    h("div.columns", droppedCard(dropped), mapCard(status.maps)),
    receiverCard(status.receivers),
  ];
}

function totals(status, dropped) {
  const { read_at: readAt } = status;
  const memory = [
    status.collector_rss_bytes,
    status.web_rss_bytes,
    status.helper_rss_bytes,
    status.kernel_bytes ?? 0,
  ];
  const health = feed.unanswered ? "Unknown" : status.healthy ? "Healthy" : "Stale";
  return tiles(
    tile("Collector", health, readAt ? `last reading ${moment(readAt)}` : "no reading yet"),
    tile("Dropped", count(sum(dropped.map(([, number]) => number))), loss(dropped)),
    tile(
      "Collector's CPU",
      [percent(status.collector_cpu_cores), h("small", " of a core")],
      "over the last 10 s",
    ),
    tile("Memory", size(sum(memory)), "all processes, and the kernel's maps"),
  );
}

function loss(dropped) {
  const causes = dropped.filter(([, number]) => number).map(([cause]) => cause);
  if (!causes.length) return "nothing was lost";
  return causes.every((cause) => ONLY_SAMPLES.test(cause))
    ? "only stack samples, no bytes"
    : "see the causes below";
}

function monitorCard(status) {
  const cost = (pid, seconds, bytes) =>
    `PID ${pid}, ${seconds.toFixed(1)} s of CPU so far, ${size(bytes)}`;
  const queued = status.store.queued_in_memory;
  return card(
    "Monitor",
    {},
    facts(
      ["Version", status.version],
      ["Engine", status.engine],
      ["Loads", LOADS[status.loads]],
      ["io_uring", status.counts_io_uring ? "counted" : "not counted"],
      ["Kernel", status.kernel],
      ["Scope", status.scope.join(", ") || "the whole host"],
      ["Excluded", status.excluded.join(", ")],
      ["Started", `${moment(status.started_at)} (${duration(status.now - status.started_at)} ago)`],
      ["Readings", `${count(status.readings)}, of which ${count(status.late_readings)} late`],
      [
        "Collector",
        cost(status.collector_pid, status.collector_cpu_seconds, status.collector_rss_bytes),
      ],
      ["Dashboard", cost(status.web_pid, status.web_cpu_seconds, status.web_rss_bytes)],
      ["Helpers", `${size(status.helper_rss_bytes)}, for symbols and stacks`],
      ["In kernel", `${size(status.kernel_bytes)} of maps and programs`],
      ["Database", `${size(status.store.bytes)} of at most ${size(status.store.limit_bytes)}`],
      ["Unsaved", queued > 0 && `${plural(queued, "record")}, held in memory`],
    ),
  );
}

function overheadCard({ cores, services, max_overhead: limit, watched_share: share }) {
  const fine = (ratio) => (ratio === null ? UNKNOWN : `${(100 * ratio).toFixed(2)}%`);
  const row = ({ name, service_id: id, cores: paid, overhead }) => [
    id ? h("a", { href: serviceLink(id) }, name) : name,
    fine(paid),
    fine(overhead),
  ];
  const cap =
    share < 1
      ? `in force: watching ${percent(share)} of the time`
      : "not in force, so counts are exact";
  return card(
    "The probes' cost",
    { note: "An estimate, over the last few seconds" },
    facts(
      ["In all", `${fine(cores)} of a core`],
      ["Cap", limit ? `${fine(limit)}, ${cap}` : "none; max_overhead sets one"],
    ),
    services.length > 0 &&
      table(["Paid by", ">Of a core", ">Added to its CPU time"], services.map(row)),
  );
}

function blindSpotCard(processes, status) {
  const row = ({ service, service_id: id, pid, unseen }) => [
    h("a", { href: serviceLink(id) }, service),
    pid,
    unseen.join(", "),
  ];
  return card(
    "Blind spots",
    { note: `Running processes known to be partly unseen: ${processes.length || "none"}` },
    processes.length > 0 &&
      table(["Service", "PID", "Uses"], processes.slice(0, MAX_UNSEEN).map(row)),
    h(
      "ul.fixes",
      !status.counts_io_uring && h("li", "On this kernel, io_uring's transfers are not counted."),
      h("li", "sockmap moves bytes without the system calls that are watched."),
      h("li", "mmap hides the read, so a mapped file counts as other output."),
      h("li", "A buffer that is changed in place, as by encryption, looks like a bounce."),
    ),
  );
}

function droppedCard(dropped) {
  const name = (cause) => cause.replaceAll("_", " ");
  const rows = dropped
    .filter(([, number]) => number)
    .map(([cause, number]) => [sentence(name(cause)), count(number)]);
  const clean = dropped.filter(([, number]) => !number).map(([cause]) => name(cause));
  return card(
    "Dropped counts",
    { note: "Since the daemon started" },
    rows.length ? table(["Cause", ">Count"], rows) : h("p", badge("good", "Nothing was dropped")),
    clean.length > 0 && h("p.note", `At zero: ${clean.join(", ")}.`),
  );
}

function mapCard(maps) {
  const row = ([name, { entries, limit }]) => [
    [h("code", name), " ", entries >= limit && badge("warning", "Full")],
    count(entries),
    count(limit),
  ];
  return card(
    "Kernel maps",
    { note: "What does not fit is dropped, and counted" },
    table(["Map", ">In use", ">Limit"], Object.entries(maps).map(row)),
  );
}

function receiverCard(receivers) {
  const row = ({ name, format, delivered, waiting, failures, last_error: error }) => [
    name,
    error
      ? badge("warning", "Failing")
      : delivered
        ? badge("good", "Working")
        : badge("plain", "Never tried", "Try it with: fastpath test-alert"),
    format,
    count(delivered),
    count(waiting),
    count(failures),
    h("span.wraps", error ?? UNKNOWN),
  ];
  const headings = ["Name", "State", "Format", ">Delivered", ">Waiting", ">Failures", "Last error"];
  return card(
    "Receivers",
    {},
    receivers.length
      ? table(headings, receivers.map(row))
      : nothing(
          "None is set, so alerts show only here. Start the daemon with --webhook-file FILE.",
        ),
  );
}
