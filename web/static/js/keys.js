// Keyboard shortcuts. Everything can also be reached with Tab.

import { togglePause } from "./feed.js";
import { showFocus, toggleTheme } from "./frame.js";

const go = (address) => () => location.assign(address);

const KEYS = {
  "/": () => document.querySelector("input[type=search]")?.select(),
  p: togglePause,
  t: toggleTheme,
  j: () => step(1),
  k: () => step(-1),
  1: go("./"),
  2: go("alerts"),
  3: go("status"),
  4: go("report"),
};
const KEYS_IN_A_ROW = { ArrowDown: KEYS.j, ArrowUp: KEYS.k };

const links = (selector) => [...document.querySelectorAll(selector)];

async function step(by) {
  const rows = links("a[data-row]");
  const here = document.activeElement;
  const row = rows[rows.indexOf(here) + by];
  const inTable = (link) => link?.closest("table.processes");
  const turn = document.querySelector(
    `.pager button:${by > 0 ? "last" : "first"}-child[aria-disabled=false]`,
  );
  if (inTable(here) && !inTable(row) && turn) {
    await turn.onclick();
    // A service's processes may fill several pages, each of which repeats its row.
    const others = links(".processes a[data-row]").filter((link) => link.href !== here.href);
    visit(others.at(by > 0 ? 0 : -1) ?? here);
  } else {
    visit(row);
  }
}

function visit(row) {
  row?.focus({ preventScroll: true });
  showFocus();
}

/** Browsers differ in whether Escape empties a search box, and in whether they say so. */
function leave(field) {
  if (field.type === "search") {
    field.value = "";
    field.dispatchEvent(new Event("input"));
  }
  field.blur();
}

export function listenToKeys() {
  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || target.closest("dialog")) return;
    if (target.matches("input, select")) {
      if (key === "Escape") leave(target);
      return;
    }
    const action = KEYS[key] ?? (target.matches("[data-row]") && KEYS_IN_A_ROW[key]);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
