// Why a deployment copies, and the fix.

import { h } from "../dom.js";
import * as format from "../format.js";
import { card, facts, prose } from "./blocks.js";

const FAULTLESS = ["fast", "idle", "reading", "sending"];
const FOUND = {
  comparison: "by comparison with the healthy run",
  inference: "by inference from these stacks alone",
  undecided: "unknown: see the candidates",
};

/** `about` names the deployment, where it is not the one that the page is mainly about. */
export function diagnosisCards(diagnosis, { culprit = diagnosis?.culprit, aside, about } = {}) {
  if (!diagnosis && !culprit) return null;
  const {
    verdict,
    summary,
    copier,
    cost,
    stack_note: stackNote,
    fixes = [],
    possible_causes: possible = [],
    tls,
  } = diagnosis ?? {};
  const advised = fixes.length + possible.length > 0;
  const faultless = FAULTLESS.includes(verdict) || (verdict === "from_memory" && !advised);
  return h(
    "div.columns",
    { key: about },
    card(
      about ? `Why ${about} copied` : faultless && !culprit ? "Verdict" : "Why",
      { aside },
      summary && h("p", prose(summary)),
      culprit && culpritBox(culprit),
      facts(
        ["Copier", copier],
        ["TLS", tls && format.tls(tls)],
        ["Cost", cost],
        ["Culprit", !culprit && stackNote],
      ),
    ),
    fixes.length > 0 &&
      card(
        about ? `The fix for ${about}` : "The fix",
        {},
        fixes.map((fix) => h("p", prose(fix))),
      ),
    possible.length > 0 &&
      card(
        about ? `Possible causes for ${about}` : "Possible causes",
        { note: "The evidence singles out none of these" },
        checklist(possible),
      ),
  );
}

export const checklist = (possible) =>
  h(
    "ul.fixes",
    possible.map(({ check }) => h("li", prose(check))),
  );

export function culpritBox(culprit) {
  const { wrapper, caller, location, candidates } = culprit;
  const wrapped = [culprit.wrapped_in, culprit.wrapped_at].filter(Boolean).join(" at ");
  const code = (text) => text && h("code", text);
  return h(
    "div.culprit",
    facts(
      ["Wrapper", code(wrapper)],
      ["Wrapped", code(wrapped)],
      ["Caller", code(caller)],
      ["Copy call", code(location)],
      ["Candidates", code(candidates.join(", "))],
      ["Found", FOUND[culprit.found_by]],
      ["Sampled", culprit.sampled_by === "time" && "by time, not by bytes"],
    ),
  );
}
