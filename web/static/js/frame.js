// What surrounds every view: the header's controls, and the banner that says not to trust it.

import { path } from "./address.js";
import { h, render } from "./dom.js";
import { feed, redraw, togglePause } from "./feed.js";
import { clock, sentence } from "./format.js";
import { estimateMark } from "./parts/warnings.js";
import { logOut, remember, role } from "./session.js";

const STATES = {
  connecting: { label: "Connecting" },
  waiting: { label: "Waiting" },
  live: { label: "Live" },
  paused: { label: "Paused", headline: "This page is paused." },
  stale: { label: "Stale", headline: "The collector's readings are stale." },
  silent: { label: "No collector", headline: "The collector is not answering." },
  lost: { label: "Offline", headline: "The connection to the daemon is lost." },
};

let logOutProblem = null;

const byId = (id) => document.getElementById(id);

export function toggleTheme() {
  const page = document.documentElement.dataset;
  page.theme = page.theme === "dark" ? "light" : "dark";
  remember("fastpath theme", page.theme);
  redraw();
}

export function markNavigation() {
  const section = path.split("/")[0] || "./";
  for (const link of document.querySelectorAll("nav a")) {
    if (link.getAttribute("href") === section) link.setAttribute("aria-current", "page");
  }
  byId("skip").onclick = () => byId("view").focus();
}

/** The banner lies over the page, and on a phone it takes several lines. */
export function makeRoomForBanner() {
  const onResize = ([{ target }]) => {
    document.documentElement.style.setProperty("--banner", `${target.offsetHeight}px`);
    const focused = focusedRow()?.getBoundingClientRect();
    const isCovered = focused?.top < innerHeight && focused.bottom > target.offsetTop;
    if (target.offsetHeight && isCovered) showFocus();
  };
  new ResizeObserver(onResize).observe(byId("banner"));
}

function focusedRow() {
  const focused = document.querySelector("main :focus");
  return focused?.closest("tr, article") ?? focused;
}

export const showFocus = () => focusedRow()?.scrollIntoView({ block: "nearest" });

export function drawFrame(title) {
  // Trouble with the monitor matters more than a pause.
  const state = feed.paused && !STATES[feed.state].headline ? "paused" : feed.state;
  const { label, headline } = STATES[state];
  document.documentElement.dataset.feed = state;
  document.title = [headline && label, title, feed.status?.host, "fastpath"]
    .filter(Boolean)
    .join(" · ");
  render(byId("host"), feed.status?.host);
  render(
    byId("controls"),
    estimateMark(feed.status?.estimated),
    h("span.pulse", label),
    controls(),
  );
  render(byId("banner"), headline ? banner(state, headline) : storeWarning(), logOutWarning());
}

function controls() {
  const dark = document.documentElement.dataset.theme === "dark";
  return [
    h("button.quiet", { onclick: togglePause, title: "Key: p" }, feed.paused ? "Resume" : "Pause"),
    h(
      "button.quiet",
      { onclick: toggleTheme, title: "Key: t", "aria-label": `${dark ? "Light" : "Dark"} theme` },
      dark ? "Light" : "Dark",
    ),
    role() && h("button.quiet", { onclick: tryToLogOut }, "Log out"),
  ];
}

async function tryToLogOut() {
  try {
    await logOut();
  } catch (error) {
    logOutProblem = { cause: error.message, recoveries: feed.recoveries };
    redraw();
  }
}

function logOutWarning() {
  if (!logOutProblem) return null;
  const { cause, recoveries } = logOutProblem;
  const next = recoveries === feed.recoveries ? cause : "the daemon answers again, so try again.";
  return h("p", h("strong", "Logging out failed:"), " ", next);
}

function banner(state, headline) {
  const readAt = feed.status?.read_at;
  const parts = [
    state === "stale" && feed.reason && sentence(feed.reason).replace(/\.?$/, "."),
    state === "paused" && feed.state === "live" && "The monitor runs on.",
    state !== "paused" && feed.paused && "This page is paused.",
    readAt && `These figures are from ${clock(readAt)}, not from now.`,
    feed.unanswered && "Retrying every second.",
  ];
  return h("p", h("strong", headline), " ", parts.filter(Boolean).join(" "));
}

function storeWarning() {
  const error = feed.status?.store.error;
  return error && h("p", h("strong", "History is not being saved:"), " ", error);
}
