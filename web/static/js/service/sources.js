// Where the bytes of each running deployment's ports come from.

import { h } from "../dom.js";
import * as format from "../format.js";
import { badge, card, table } from "../parts/blocks.js";

const HEADINGS = ["Deployment", "Port", "Source", "Endings", "Travels", ">Share", ">Samples"];
const MAX_ROWS = 60;

function travel({ travels, ratio }) {
  if (travels === "fast") return "fast";
  if (travels === "copied") return badge("warning", "Copied");
  return `both ways, ${format.percent(ratio)} fast`;
}

function endings({ endings: all, small }) {
  const listed = all.map((ending) => ending || "none");
  return [...listed, ...(small ? ["small files"] : [])].join(", ") || format.UNKNOWN;
}

function sharesCard(title, note, sources) {
  const cells = (source) => [
    h("code.wraps", source.name),
    endings(source),
    format.percent(source.share),
    format.count(source.samples),
  ];
  const headings = ["Source", "Endings", ">Share", ">Samples"];
  return sources.length > 0 && card(title, { note }, table(headings, sources.map(cells)));
}

const COPIED = "What left the fast path. Shares are of the port's bytes, estimated from samples.";
const GONE = "What other bytes now stand in for. Shares are of the baseline's bytes.";

/** Those of an alert. */
export function regressedSourcesCards({ evidence: { sources, gone } }) {
  return [sharesCard("Sources", COPIED, sources), sharesCard("No longer fast", GONE, gone)];
}

export function sourcesCard({ deployments }) {
  const cells = (deployment) => (source) => [
    format.deploymentName(deployment),
    source.port ?? format.UNKNOWN,
    h("code.wraps", source.name),
    endings(source),
    travel(source),
    format.percent(source.share),
    format.count(source.samples),
  ];
  const rows = deployments.filter((d) => d.live).flatMap((d) => d.sources.map(cells(d)));
  const note = "Shares of each port's bytes since the deployment began, estimated from samples.";
  return rows.length > 0 && card("Sources", { note }, table(HEADINGS, rows.slice(0, MAX_ROWS)));
}
