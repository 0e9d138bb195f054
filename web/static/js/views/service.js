// One service: what runs now, its history, and two of its deployments compared.

import { serviceLink } from "../address.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import * as format from "../format.js";
import { historyCard, loadHistory } from "../history/card.js";
import { rangeOver } from "../history/span.js";
import { actionButton, actionOutcome } from "../parts/action.js";
import { alertCard, isOpen } from "../parts/alert-card.js";
import { dotted, tile, tiles } from "../parts/blocks.js";
import { changesCard } from "../parts/changes.js";
import { diagnosisCards } from "../parts/diagnosis.js";
import { ratioTile } from "../parts/ratio.js";
import { silenceCard } from "../parts/silences.js";
import { estimateNote } from "../parts/warnings.js";
import { chunkCard, syscallCard } from "../service/calls.js";
import { comparisonCard } from "../service/comparison.js";
import { flameCard } from "../service/flame.js";
import { chosenPair, copies } from "../service/pair.js";
import { runningCard, runningFlows } from "../service/running.js";
import { sourcesCard } from "../service/sources.js";

const MAX_PAST_ALERTS = 5;

export async function load(name, { now }) {
  const service = await get(`services/${name}`);
  const since = Math.min(now, ...service.alerts.filter(isOpen).map((a) => a.started_at));
  return { service, history: await loadHistory(service.id, now, rangeOver(now - since + 30)) };
}

export { withChosenSpan as whilePaused } from "../history/card.js";

export const title = ({ service }) => service.name;

export function draw({ service, history }) {
  const flows = runningFlows(service);
  const worst = flows[0]?.deployment;
  const held = service.silences.flatMap((silence) => silence.held);
  const past = service.alerts.filter((alert) => !isOpen(alert)).slice(0, MAX_PAST_ALERTS);
  const undo = actionButton("Undo the acceptance", "DELETE", `${serviceLink(service.id)}/accept`);
  return [
    heading(service),
    estimateNote(service.deployments.some((deployment) => deployment.estimated)),
    service.alerts.filter(isOpen).map((alert) => alertCard(alert, held)),
    service.silences.map(silenceCard),
    actionOutcome(`${service.undoable} ${service.silences.length}`),
    totals(service),
    service.alerts.filter(isOpen).map(changesCard),
    runningCard(service, flows, service.undoable && undo),
    sourcesCard(service),
    worst &&
      diagnosisCards(worst.diagnosis, {
        aside: h("span.note", `Deployment ${format.deploymentName(worst)}, running`),
      }),
    historyCard(history, service),
    service.deployments.length > 0 && compared(service, worst),
    past.length > 0 &&
      h(
        "section.stack",
        h("h2", "Past alerts"),
        past.map((alert) => alertCard(alert)),
      ),
  ];
}

function compared(service, worst) {
  const pair = chosenPair(service, worst);
  if (pair.missing.length) return comparisonCard(service, pair);
  const { before, after } = pair;
  // An alert's diagnosis had the healthy run to compare with. One that runs may have changed.
  const diagnosisOf = ({ id, live, diagnosis }) => {
    const alert = service.alerts.find((each) => (each.running_id ?? each.deployment_id) === id);
    return live && copies({ diagnosis }) ? diagnosis : (alert?.diagnosis ?? diagnosis);
  };
  const diagnosis = diagnosisOf(after);
  const isTold = after === worst && diagnosis === worst.diagnosis;
  const about = format.deploymentName(after);
  const sides = [...new Set([before, after])];
  return [
    comparisonCard(service, pair),
    !isTold && copies({ diagnosis }) && diagnosisCards(diagnosis, { about }),
    flameCard(pair, diagnosisOf),
    h("div.columns", { key: "calls" }, syscallCard(sides), chunkCard(sides)),
  ];
}

function heading(service) {
  const { name, label, unit, workload, user, uid, processes, pending_version: next } = service;
  const seen = `last seen sending ${format.moment(service.last_seen)}`;
  const running = processes
    ? format.plural(processes, "process", "processes")
    : `${service.running ? "running" : "not running"}, ${seen}`;
  const runtime = service.deployments[0]?.runtime;
  const facts = [label, unit, workload, `user ${user ?? uid}`, runtime, running];
  return h(
    "div",
    h("h1", name),
    h("p.note", dotted(...facts, next && `the next deployment will be ${next}`)),
  );
}

function totals(service) {
  const { rate, copy_cores: cores, read_bytes: read } = service;
  const { chunk, cost } = format.present(service);
  const how = rate.rebuffered > rate.bounced ? "rebuffered" : "bounced";
  const chunks = chunk && rate.bounced > rate.rebuffered ? `, in ${format.size(chunk)} reads` : "";
  return tiles(
    ratioTile(service),
    tile(
      "Throughput",
      format.rate(format.total(rate)),
      `${format.rate(rate[how])} of it ${how}${chunks}`,
    ),
    tile(
      "CPU per GiB",
      format.milliseconds(cost),
      cores > 0 ? `${format.cores(cores)} cores spent copying` : "of all its processes",
    ),
    tile("Read into user space", format.size(read), "since the monitor started"),
  );
}
