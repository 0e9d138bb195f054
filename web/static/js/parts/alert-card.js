// An alert in words, and in a list: what, when and why, as one link.

import { alertLink } from "../address.js";
import { h } from "../dom.js";
import { feed } from "../feed.js";
import { duration, moment, route } from "../format.js";
import { badge, dotted } from "./blocks.js";

const RESOLUTIONS = {
  recovered: "Recovered",
  accepted: "Accepted",
  ignored: "Ignored by a rule",
  gone: "Service gone",
};

export const isOpen = (alert) => alert.status === "firing";

export function alertBadge(alert) {
  if (isOpen(alert)) return badge(alert.severity, `Firing, ${alert.severity}`);
  if (alert.undone_at) return badge("plain", "Acceptance undone");
  const tone = alert.resolution === "recovered" ? "good" : "plain";
  return badge(tone, RESOLUTIONS[alert.resolution] ?? "Resolved");
}

export function alertTimes(alert) {
  const lasted = duration((alert.ended_at ?? feed.now) - alert.started_at);
  const began = moment(alert.started_at);
  return isOpen(alert) ? `since ${began} (${lasted})` : `${began}, for ${lasted}`;
}

/** A summary is in the present tense, so an alert that has ended is told anew. */
export function alertHeadline(alert) {
  if (isOpen(alert)) return alert.lead ?? alert.summary;
  const { service_name: name, deployment_number: number, evidence } = alert;
  const port = alert.port ? ` on port ${alert.port}` : "";
  const traffic = `its ${alert.route?.replaceAll("_", "-")} traffic${port}`;
  const part = evidence.share && evidence.share <= 0.9 ? "part of " : "";
  const after = evidence.changed.length ? ` after deployment ${number}` : "";
  const stories = {
    BounceRegression: `${name} bounced ${part}${traffic}${after}.`,
    FastPathLost: `${name} lost the fast path for ${part}${traffic}${after}.`,
    RatioBelowMinimum: `${name} kept less than its minimum of ${traffic} fast.`,
    MonitorBlind: "The monitor could not see all that it watches.",
  };
  return stories[alert.name] ?? alert.summary;
}

/** `held` are the ids of the alerts that a silence keeps from receivers. */
export function alertCard(alert, held = []) {
  const { wrapper, caller, location, found_by: foundBy } = alert.evidence.culprit ?? {};
  const suspect = foundBy !== "undecided" && (wrapper ?? caller);
  return h(
    "article.card.alert",
    { key: alert.id, class: isOpen(alert) && alert.severity },
    h(
      "p.meta",
      alertBadge(alert),
      held.includes(alert.id) && badge("plain", "Silenced"),
      h("span", dotted(alert.name, alert.route && route(alert), alertTimes(alert))),
    ),
    h("h3", h("a", { href: alertLink(alert.id), "data-row": "" }, alertHeadline(alert))),
    isOpen(alert) && alert.lead && h("p", alert.summary.slice(alert.lead.length)),
    suspect &&
      h(
        "p.note",
        `Culprit, by ${foundBy}: `,
        h("code", suspect),
        location && [", copying at ", h("code", location)],
      ),
  );
}
