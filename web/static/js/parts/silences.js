// Maintenance windows, in which new alerts are sent to nobody.

import { h } from "../dom.js";
import { moment, plural } from "../format.js";
import { actionButton } from "./action.js";
import { badge } from "./blocks.js";

export function silenceCard({ id, service, service_name: name, reason, ends_at: end, held }) {
  const holding = held.length ? ` It holds back ${plural(held.length, "alert")}.` : "";
  return h(
    "div.card.silence",
    { key: id },
    h(
      "p",
      badge("plain", "Silenced"),
      ` New alerts of ${name ?? service} are sent to nobody until ${moment(end)}.${holding}`,
      h("span.note", `Reason: ${reason}`),
    ),
    actionButton("End the silence", "DELETE", `silences/${encodeURIComponent(id)}`),
  );
}
