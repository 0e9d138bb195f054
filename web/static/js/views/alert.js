// One alert, for someone who has just followed its link: what happened, why, and what to do.

import { alertLink, query, serviceLink } from "../address.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { feed } from "../feed.js";
import * as format from "../format.js";
import { historyCard, loadHistory } from "../history/card.js";
import { spanAround } from "../history/span.js";
import { actionButton, actionOutcome } from "../parts/action.js";
import { alertBadge, alertHeadline, alertTimes, isOpen } from "../parts/alert-card.js";
import { badge, card, dotted, nothing, table, tile, tiles } from "../parts/blocks.js";
import { changesCard } from "../parts/changes.js";
import { diagnosisCards } from "../parts/diagnosis.js";
import { ruling } from "../parts/rules.js";
import { silenceCard } from "../parts/silences.js";
import { estimateNote } from "../parts/warnings.js";
import { regressedSourcesCards } from "../service/sources.js";

const ENDINGS = {
  recovered: "It recovered",
  accepted: "It was accepted",
  ignored: "A change of the rules ended it",
  gone: "It was closed, its service having gone,",
};

export async function load(id, { now }) {
  const detail = await get(`alerts/${id}`);
  const { alert } = detail;
  if (!alert.service_id) return detail; // it is about the monitor itself
  try {
    const service = await get(serviceLink(alert.service_id));
    return {
      ...detail,
      service,
      history: await loadHistory(service.id, now, spanAround(alert, now)),
    };
  } catch (error) {
    if (error.status === 404) return detail; // the alert outlived its service's record
    throw error;
  }
}

export { withChosenSpan as whilePaused } from "../history/card.js";

export const title = ({ alert }) => `${alert.name}: ${alert.service_name}`;

export function draw(detail) {
  const { alert, standing, service, history } = detail;
  const link = service && comparisonLink(alert, service);
  const cards = [...regressedSourcesCards(alert), changesCard(alert)].filter(Boolean);
  return [
    headline(alert, standing, link),
    standing.silence && silenceCard(standing.silence),
    estimateNote(alert.evidence.estimated),
    alert.service_id && evidence(alert, standing),
    cards.length > 0 && h("div.columns", { key: "what" }, cards),
    diagnosisCards(alert.diagnosis, {
      culprit: alert.evidence.culprit ?? undefined,
      aside: link && h("a", { href: `${link}#stacks` }, "Stacks and system calls"),
    }),
    service && historyCard(history, service),
    delivery(detail),
  ];
}

function headline(alert, standing, link) {
  const { acceptable, undoable, rule, runbook_url: runbook } = standing;
  const where = [alert.name, alert.unit, alert.workload, alert.route && format.route(alert)];
  const acceptance = `${alertLink(alert.id)}/accept`;
  const summary = alertHeadline(alert);
  return h(
    "section.card.alert.headline",
    { class: isOpen(alert) && alert.severity },
    h("p.meta", alertBadge(alert), h("span", dotted(...where, alertTimes(alert)))),
    h("h1", summary),
    isOpen(alert) && alert.lead && h("p", alert.summary.slice(alert.lead.length)),
    !isOpen(alert) &&
      summary !== alert.summary && [
        h("p.ending", ending(alert, standing)),
        h("p.note", `While it fired, it said: “${alert.summary}”`),
      ],
    rule && ruling(rule),
    h(
      "div.actions",
      link && h("a.button.primary", { href: link }, "Open the service"),
      runbook && h("a.button", { href: runbook, rel: "noreferrer" }, "Runbook"),
      acceptable && actionButton("Accept", "POST", acceptance),
      undoable && actionButton("Undo", "DELETE", acceptance),
      acceptable && h("span.note", "If this was deliberate, accepting makes it the new baseline."),
    ),
    actionOutcome(`${alert.resolution} ${alert.undone_at} ${standing.silence?.id}`),
  );
}

function ending(alert, { returned_as: successor }) {
  const { resolution, started_at: start, ended_at: end, undone_at: undone } = alert;
  const when = `${format.moment(end)}, after ${format.duration(end - start)}`;
  return [
    `${ENDINGS[resolution] ?? "It ended"} on ${when}.`,
    undone && ` That was undone on ${format.moment(undone)}`,
    undone &&
      (successor
        ? [", and ", h("a", { href: alertLink(successor) }, "the alert returned"), "."]
        : ", and the alert has not returned."),
  ];
}

/** The service's page, at the alert's time and on its two deployments. */
function comparisonLink(alert, service) {
  const numberOf = (id) => service.deployments.find((deployment) => deployment.id === id)?.number;
  const [before, after] = [alert.baseline_deployment_id, alert.deployment_id].map(numberOf);
  const options = { before: after && before, after, ...spanAround(alert, feed.now) };
  return `${serviceLink(service.id)}?${query(options)}`;
}

function evidence({ evidence: e, deployment_number: number, diagnosis }, { version, rule }) {
  const shift = (format, before, now) => [
    before !== null && h("span.before", `${format(before)} → `),
    format(now),
  ];
  const { cpu_ms_per_gib_before: costWas, cpu_ms_per_gib_now: cost } = e;
  // What is written from memory is outside the ratio, which then says nothing of it.
  const fromMemory = diagnosis?.verdict === "from_memory";
  const ratioNote = rule?.min_ratio ? `the minimum is ${format.percent(rule.min_ratio)}` : null;
  return tiles(
    fromMemory
      ? tile("Left the fast path", format.percent(e.share), "and was written from memory instead")
      : tile(
          "Fast-path ratio",
          shift(format.percent, e.ratio_before, e.ratio_now),
          ratioNote ?? (e.ratio_before !== null && "baseline → regressed"),
        ),
    tile(
      "CPU ms per GiB",
      shift(format.count, costWas, cost),
      cost === null
        ? `not measured${e.cores_wasted ? `; a fix saves ${format.cores(e.cores_wasted)} cores` : ""}`
        : cost > 0 && costWas > 0 && `${(cost / costWas).toFixed(1)} times the baseline`,
    ),
    tile(
      "Chunk",
      format.size(e.chunk_bytes),
      e.chunk_bytes ? "the most common bouncing read" : "nothing bounced",
    ),
    tile(
      "Deployment",
      number ? format.deploymentName({ number, version }) : format.UNKNOWN,
      format.changes(e.changed) || "no deployment explains it",
    ),
  );
}

function delivery({ attempts, waiting_because: waiting, not_told_because: untold, standing }) {
  const rows = ({ at, receiver, status, delivered, detail, omitted_before: omitted }) => [
    [
      delivered ? badge("good", "Delivered") : badge("warning", "Failed"),
      receiver,
      h("span.wraps", detail),
      status,
      format.moment(at),
    ],
    ...(omitted ? [["", receiver, `${format.count(omitted)} more, not listed`, "", ""]] : []),
  ];
  const otherwise = standing.silence
    ? "Nobody was told, because of the silence. It is sent when that ends, if it still fires."
    : feed.status.receivers.length
      ? "No attempt was made."
      : "Nobody was told, because no receiver is set. Start the daemon with --webhook-file FILE.";
  return card(
    "Delivery",
    {},
    Object.entries(waiting).map(([name, why]) => h("p.note", `Still trying ${name}. ${why}`)),
    Object.entries(untold).map(([name, why]) => h("p.note", `${name} was not told. ${why}`)),
    attempts.length
      ? table(
          ["Result", "Receiver", "Detail", "Sent as", "Time"],
          attempts.toSorted((a, b) => b.at - a.at).flatMap(rows),
        )
      : nothing(otherwise),
  );
}
