// A button that changes the daemon's state, and what came of it.

import { h } from "../dom.js";
import { feed, redraw, resume } from "../feed.js";
import { change, mayChange } from "../session.js";
import { askForAdminToken } from "./token-form.js";

let busy = false;
let outcome = null;
let shownState = null;

export function actionButton(label, method, path) {
  async function act(event) {
    // The second half of a double click must not land on the Undo that takes this place.
    if (busy || event.detail > 1) return;
    if (!mayChange() && !(await askForAdminToken(`Log in to ${label.toLowerCase()}`))) return;
    [busy, outcome] = [true, null];
    redraw();
    const [recoveries, state] = [feed.recoveries, shownState];
    const result = await change(method, path).then(
      ({ message }) => ({ text: `Done: ${message}.` }),
      // It may have been done all the same, or by someone else. Then the state has moved on.
      ({ message, status }) => ({
        text: `${label} failed: ${message}`,
        failed: true,
        status,
        state,
      }),
    );
    await resume();
    [busy, outcome] = [false, { ...result, recoveries }];
    redraw();
    if (!result.failed || !event.target.isConnected)
      document.querySelector(".outcome")?.focus({ preventScroll: true });
  }
  // With a key of its own, the next action does not inherit this one's focus, and a second Enter.
  return h("button", { key: `${method} ${path}`, onclick: act, "aria-disabled": busy }, label);
}

/** `state` names what the page's actions are about. An outcome goes when that changes again. */
export function actionOutcome(state) {
  shownState = state;
  if (outcome) {
    outcome.state ??= state;
    if (outcome.state !== state || hasPassed(outcome)) outcome = null;
  }
  const props = { role: "status", tabindex: -1, class: outcome?.failed && "problem" };
  return h("p.outcome", props, outcome?.text);
}

/** Whether the cause of a failure is over. */
function hasPassed({ status, recoveries }) {
  if (status === 401 || status === 403) return mayChange();
  return (status === 0 || status === 503) && feed.recoveries > recoveries;
}
