// The address is #/PAGE?QUERY. Names go only into the query, where "/" and ".." mean nothing.
import { redraw } from "./redraw.js";

export function route() {
  const [, name, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { name: name || "overview", query: Object.fromEntries(new URLSearchParams(search)) };
}

export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const href = (name, query) => withQuery(`#/${name}`, query);

/** Changes this page's query with no new entry in the history. `trail` has the cursors so far. */
export function amend(changes, trail = []) {
  const { name, query } = route();
  history.replaceState({ trail }, "", href(name, { ...query, cursor: null, ...changes }));
  redraw();
}

export const trail = () => history.state?.trail ?? [];
