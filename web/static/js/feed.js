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

let view, draw, timer;
let turn = 0;
let isChoiceDue = false; // the reader has asked for something that has not come yet

/** The view has `load(status)`, and may have `whilePaused(data, status)`: see `refresh`. */
export function follow(followed, drawPage) {
  [view, draw] = [followed, drawPage];
  document.addEventListener("visibilitychange", tick);
  addEventListener("popstate", refresh);
  poll();
}

export const redraw = () => draw();

export function togglePause() {
  feed.paused = !feed.paused;
  // The figures are old until the next answer.
  if (!feed.paused && feed.state === "live") feed.state = "waiting";
  tick();
}

function tick() {
  turn += 1; // an answer on its way must not land after a pause
  clearTimeout(timer);
  if (!document.hidden) poll();
  else if (feed.state === "live") feed.state = "waiting";
  draw();
}

/**
 * Show what the address now asks for. A paused view does that with the figures that it has.
 * If it cannot, the pause ends, so that new figures never stand under the word "Paused".
 */
export async function refresh() {
  if (feed.paused && feed.data && !isChoiceDue) {
    const address = location.href;
    const data = await unlessUnanswered(() => view.whilePaused?.(feed.data, feed.status));
    if (address !== location.href) return; // a later choice has overtaken this one
    if (data && feed.paused) {
      feed.data = data;
      return draw();
    }
  }
  return resume();
}

async function unlessUnanswered(ask) {
  try {
    return await ask();
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return null;
  }
}

export function resume() {
  [feed.paused, isChoiceDue] = [false, true];
  return poll();
}

/** One request at a time, so a slow daemon never gets a pile. */
async function poll() {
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
  const wasUnanswered = feed.unanswered;
  Object.assign(feed, news);
  isChoiceDue = false;
  if (wasUnanswered && !feed.unanswered) feed.recoveries += 1;
  timer = setTimeout(again, Math.max(250, began + PERIOD_MS - performance.now()));
  draw();
}

const again = () => (document.hidden ? tick() : poll());

async function fetchNews(refusedBefore = false) {
  try {
    const status = await get("status");
    const health = { state: status.healthy ? "live" : "stale", reason: status.reason };
    if (feed.paused && feed.data && !isChoiceDue) return health;
    const news = { ...health, status };
    try {
      return { ...news, data: await view.load(status), refusal: null };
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
