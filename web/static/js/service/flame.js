// The stacks of two deployments as flame graphs, callers on top, with their difference marked.

import { option, setOptions } from "../address.js";
import { h } from "../dom.js";
import { redraw } from "../feed.js";
import { deploymentName, percent, ratioOf } from "../format.js";
import { card, nothing } from "../parts/blocks.js";
import { copies } from "./pair.js";

const NARROWEST = 0.01;
const CALLS = { fast: "fast call", other: "write from memory" };
const SIGNS = { gone: "− ", added: "+ " };

/** `diagnosisOf` gives the best diagnosis that there is of a deployment. */
export function flameCard({ before, after }, diagnosisOf) {
  const graphs = (deployment) => graphsOf(deployment, diagnosisOf(deployment));
  // One without a counterpart has its copies compared with its own fast calls.
  const sides =
    before === after
      ? graphs(after)
          .toSorted((a, b) => a.copying - b.copying)
          .map((graph) => [graph])
      : [graphs(before), graphs(after)];
  const difference = (own, i) => {
    const alike = (sides[1 - i] ?? []).filter(({ unit }) => unit === own.unit);
    const other = new Set(alike.flatMap(({ names }) => [...names]));
    return other.size > 0 && { mark: i ? "added" : "gone", other };
  };
  const column = (side, i) =>
    h(
      "div.stack",
      side.map((own) => flame(own, difference(own, i))),
    );
  const isMarked = sides.some((side, i) => side.some((own) => difference(own, i)));
  const key = isMarked ? "A frame with − is only before, and one with + only after. " : "";
  return card(
    "Stacks",
    {
      id: "stacks",
      note: `${key}Choose a frame to zoom.`,
      aside: option("frames") && h("button", { onclick: () => zoomTo([]) }, "Zoom out"),
    },
    h("div.columns", sides.map(column)),
  );
}

/** Of all that it has done, and not only of what it does now. */
function graphsOf(deployment, diagnosis) {
  const ratio = ratioOf(deployment.flows);
  const [fast, copying] = [false, true].map((each) => graph(deployment, diagnosis, each));
  const hasCopied = copies({ diagnosis }) || (ratio !== null && ratio < 1 && copying.root.weight);
  if (!hasCopied) return [fast];
  if (!ratio || !fast.root.weight) return [copying];
  return ratio > 0.5 && !copies({ diagnosis }) ? [fast, copying] : [copying, fast];
}

const zoomed = () => option("frames")?.split(".") ?? [];

function zoomTo(frames) {
  setOptions({ frames: frames.join(".") });
  redraw();
}

/** A short name for a frame under its callers, since a whole stack is too long for an address. */
function digest(parent, name) {
  const mix = (hash, sign) => Math.imul(hash ^ sign.codePointAt(0), 0x01000193); // FNV-1a
  return ([...`${parent} ${name}`].reduce(mix, 0x811c9dc5) >>> 0).toString(36);
}

function graph(deployment, diagnosis, copying) {
  const culprit = copying ? diagnosis?.culprit : null;
  // Bytes and samples cannot be added up, so show the kind that named the culprit.
  const unit = culprit?.sampled_by === "time" ? "samples" : "bytes";
  const stacks = (copying ? deployment.stacks : deployment.fast_stacks).filter(
    (stack) => stack.unit === unit,
  );
  const names = stacks.flatMap(({ frames }) => frames.map((frame) => frame.function));
  const weighting = unit === "bytes" ? "weighted by bytes" : "sampled by time";
  const ratio = ratioOf(deployment.flows);
  const isPart = ratio > 0 && ratio < 1;
  const share = isPart ? ` (${percent(copying ? 1 - ratio : ratio)} of its bytes)` : "";
  const kind = copying ? "copies" : "fast calls";
  return {
    caption: `${deploymentName(deployment)}: its ${kind}${share}, ${weighting}`,
    absent: (copying && diagnosis?.stack_note) || "No stack was sampled.",
    root: tree(stacks, `${deployment.id} ${kind}`),
    names: new Set(names.filter(Boolean)),
    unit,
    copying,
    culprit,
  };
}

/** Each node knows the `ids` of the frames from it downwards. */
function tree(stacks, id) {
  const grown = (id, frame) => ({ id, frame, weight: 0, children: new Map(), ids: new Set([id]) });
  const root = grown(id);
  for (const { frames, side, weight, moved } of stacks) {
    const call = { function: `[${CALLS[moved] ?? side}]`, side };
    const path = [root];
    for (const frame of [...frames.toReversed(), call]) {
      const [{ id, children }, name] = [path.at(-1), frame.function ?? "[unknown]"];
      if (!children.has(name)) {
        children.set(name, grown(digest(id, name), frame));
        for (const caller of path) caller.ids.add(children.get(name).id);
      }
      path.push(children.get(name));
    }
    for (const node of path) node.weight += weight;
  }
  return root;
}

function flame({ caption, absent, root, names, copying, culprit }, difference) {
  const zoom = zoomed().find((id) => root.ids.has(id));

  function frames(parent) {
    const all = [...parent.children].sort(([a], [b]) => a.localeCompare(b));
    const chosen = all.find(([, { ids }]) => ids.has(zoom));
    const shown = chosen
      ? [chosen]
      : all.filter(([, { weight }]) => weight >= NARROWEST * parent.weight);
    return shown.map(([name, node]) => {
      const width = chosen ? "100%" : `${(100 * node.weight) / parent.weight}%`;
      return h(
        "div",
        { key: name, style: { width } },
        button(name, node),
        h("div.callees", frames(node)),
      );
    });
  }

  function button(name, { id, frame: { file, line, side }, weight }) {
    const role = ["wrapper", "caller"].find((part) => culprit?.[part] === name);
    const mark = difference && names.has(name) && !difference.other.has(name) && difference.mark;
    const title = [name, file && `${file}:${line ?? "?"}`, percent(weight / root.weight)];
    const onclick = () => zoomTo([...zoomed().filter((other) => other !== zoom), id]);
    const props = {
      class: [role, mark, side && "side"].filter(Boolean).join(" "),
      title: title.filter(Boolean).join("\n"),
      onclick,
    };
    return h("button", props, h("b", SIGNS[mark], role && `◆ ${role} `), name);
  }

  return h(
    "figure",
    { key: root.id, class: copying ? "copying" : "direct" },
    h("figcaption", caption),
    root.weight ? h("div.flame", frames(root)) : nothing(absent),
  );
}
