// Data that stays fresh. A view asks for what it shows while it is drawn; whatever a drawing did
// not ask for is dropped, and nothing is fetched while the tab is hidden.
import { get } from "./api.js";
import { redraw } from "./redraw.js";
import { session } from "./session.js";

const EVERY_MS = 2000;
// A slow answer is asked for less often, so that a tab takes a bounded part of the server's time.
const REST_FACTOR = 8;
const LONGEST_REST_MS = 10_000;

const feeds = new Map();
let asked = new Set();
let scope = "";

/** Runs a view. `place` tells pages apart, so that none shows another's data. */
export function watching(place, view) {
  [asked, scope] = [new Set(), place];
  const drawn = view();
  for (const [name, feed] of feeds) {
    if (asked.has(name)) continue;
    stop(feed);
    feeds.delete(name);
  }
  return drawn;
}

/**
 * Returns {data, error, stale}. When `query` changes, the old data stays, as `stale`, until the
 * new has come. `read(path, query, signal, show)` may show data before it returns.
 */
export function live(path, query = {}, options = {}) {
  const { slot = path, shared, everyMs = EVERY_MS, longestRestMs = LONGEST_REST_MS, read = get } = options;
  // What one token was told does not hold for another.
  const name = JSON.stringify([session.token, shared ? "" : scope, slot]);
  const [old, question] = [feeds.get(name), JSON.stringify([path, query])];
  asked.add(name);
  if (old?.question === question) return old;
  if (old) stop(old);
  const feed = { question, path, query, everyMs, longestRestMs, read, data: old?.data, stale: Boolean(old?.data) };
  feeds.set(name, feed);
  poll(feed);
  return feed;
}

export function refresh() {
  feeds.forEach(poll);
}

function stop(feed) {
  clearTimeout(feed.timer);
  feed.aborter?.abort();
}

async function poll(feed) {
  stop(feed);
  if (document.hidden) return;
  const { signal } = (feed.aborter = new AbortController());
  const began = performance.now();
  const change = (changes) => {
    if (signal.aborted) return;
    Object.assign(feed, changes);
    redraw();
  };
  const show = (data) => change({ data, error: null, stale: false });
  let restMs = feed.everyMs;
  try {
    show(await feed.read(feed.path, feed.query, signal, show));
    restMs = Math.max(restMs, Math.min(REST_FACTOR * (performance.now() - began), feed.longestRestMs));
  } catch (error) {
    const outdated = feed.stale || error.status === 404;
    change({ error, stale: false, data: outdated ? undefined : feed.data });
  }
  if (!signal.aborted) feed.timer = setTimeout(poll, restMs, feed);
}

document.addEventListener("visibilitychange", refresh);
