// What differs from the last good deployment, and what to roll back to.

import { h } from "../dom.js";
import * as format from "../format.js";
import { card, dotted, facts } from "./blocks.js";

const SHORT_COMMIT = 12;

const code = (text) => h("code", text);
const short = (commit) => commit.replace(/^[^-]*/, (digits) => digits.slice(0, SHORT_COMMIT));

function release({ number, version, image, started_at: started, build }) {
  return dotted(
    number ? format.deploymentName({ number, version }) : version,
    image && code(image),
    build?.commit && code(short(build.commit)),
    started && `started ${format.moment(started)}`,
  );
}

function module({ path, before, after, holds_culprit: guilty }) {
  const versions = before ? `${before} → ${after}` : `${after} (added)`;
  return [code(path), ` ${versions}`, guilty && ", which holds the culprit"];
}

const file = ({ path, changed_at: time }) => [code(path), `, changed ${format.moment(time)}`];

function list(items, more) {
  const rows = more ? [...items, `and ${format.count(more)} more`] : items;
  return items.length > 0 && rows.map((row) => h("div", row));
}

export function changesCard({ evidence, running }) {
  const changed = evidence.what_changed;
  if (!changed) return null;
  const { commit_before: before, commit_after: after, more_files: moreFiles } = changed;
  const unlisted = moreFiles > 0 && "Nearly all that it read is new, so none is singled out.";
  return card(
    "What changed",
    {},
    facts(
      ["Last good", release(changed.last_good)],
      ["Running", running && release(running)],
      ["Modules", list(changed.modules.map(module), changed.more_modules)],
      ["Commit", before && code(`${short(before)} → ${short(after)}`)],
      ["Files", list(changed.files.map(file), moreFiles) || unlisted],
    ),
  );
}
