// Refreshes a view every second, and knows how far its figures can be trusted.

import { ApiError, get, isRefusal } from "./api.js";
import { goToLogin } from "./session.js";

const PERIOD_MS = 1000;
const PATIENCE_MS = 2500;

export const feed = {
  /** "connecting", "live", "waiting" (slow), "stale" (old readings), "silent" or "lost". */
  state: "connecting",
  paused: false,
  reason: null,
  status: null,
  /** How often the daemon has come back after it did not answer. */
  recoveries: 0,
  get unanswered() {
    return this.state === "silent" || this.state === "lost";
  },
  /** The view's own figures, and why the daemon would not give them. */
  data: null,
  refusal: null,
  /** The daemon's clock, since this machine's may be wrong. */
  get now() {
    return this.status.now;
  },
};

let load, draw, timer;
let turn = 0;

export function follow(loadView, drawPage) {
  [load, draw] = [loadView, drawPage];
  document.addEventListener("visibilitychange", tick);
  refresh();
}

export const redraw = () => draw();

export function togglePause() {
  feed.paused = !feed.paused;
  turn += 1; // an answer on its way must not land after the pause
  tick();
}

function tick() {
  if (feed.paused || document.hidden) {
    if (feed.state === "live") feed.state = "waiting";
    clearTimeout(timer);
  } else {
    refresh();
  }
  draw();
}

/** Fetch now, even while paused. One request at a time, so a slow daemon never gets a pile. */
export async function refresh() {
  clearTimeout(timer);
  const mine = ++turn;
  const began = performance.now();
  const impatience = setTimeout(() => {
    if (mine !== turn || feed.state !== "live") return;
    feed.state = "waiting";
    draw();
  }, PATIENCE_MS);
  const news = await fetchNews();
  clearTimeout(impatience);
  if (mine !== turn) return;
  if (feed.unanswered && news.status) feed.recoveries += 1;
  Object.assign(feed, news);
  if (!feed.paused) timer = setTimeout(again, Math.max(250, began + PERIOD_MS - performance.now()));
  draw();
}

const again = () => (document.hidden ? tick() : refresh());

async function fetchNews(refusedBefore = false) {
  try {
    const status = await get("status");
    const news = { status, state: status.healthy ? "live" : "stale", reason: status.reason };
    try {
      return { ...news, data: await load(status), refusal: null };
    } catch (error) {
      if (isRefusal(error)) return { ...news, refusal: error.message };
      throw error;
    }
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (error.status === 401 && !refusedBefore) {
      // A new login, in any tab, ends the old cookie a moment before the new one arrives.
      await new Promise((resolve) => setTimeout(resolve, PATIENCE_MS));
      return fetchNews(true);
    }
    if (error.status === 401) goToLogin();
    return { state: error.status ? "silent" : "lost", reason: error.message };
  }
}
