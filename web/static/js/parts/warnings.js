// What is wrong with the monitor, though its figures are fresh.

import { h } from "../dom.js";
import { plural } from "../format.js";
import { badge } from "./blocks.js";

export const warning = (text) => h("p.card.alert.warning", badge("warning", "Warning"), " ", text);

const SCALED = "max_overhead had the probes watch for part of the time, and counts were scaled up.";

export const estimateMark = (estimated) => estimated && badge("plain", "Estimates", SCALED);

export const estimateNote = (estimated) =>
  estimated && h("p.note", "Some figures here are estimates: ", SCALED);

/** A receiver cannot be told that it is failing, so the page has to say it. */
export function failingReceivers({ receivers }) {
  return receivers
    .filter((receiver) => receiver.last_error)
    .map(({ name, waiting, last_error: error }) =>
      warning(
        `Alerts are not reaching ${name} (${error}).` +
          (waiting ? ` Still trying with ${plural(waiting, "notification")}.` : ""),
      ),
    );
}
