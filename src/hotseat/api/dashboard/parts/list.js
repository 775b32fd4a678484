// A list that the server searches and pages. Its state is in the address.
import { h } from "../core/dom.js";
import { counted, sentence } from "../core/format.js";
import { amend, route, trail } from "../core/route.js";
import { button, empty, loaded, muted, notice } from "./basics.js";
import { icon } from "./icons.js";
import { table } from "./table.js";

const PAGE_ROWS = 50;
const TYPING_MS = 250;
const FILTERS = ["namespace", "function", "tenant"];

let typing;

/** What to ask the API for, given the page's query. */
export function listQuery({ namespace, function: name, tenant, search, cursor }) {
  return { namespace, function: name, tenant, search, cursor, limit: PAGE_ROWS };
}

/** `none` is shown if there is nothing at all, and `controls` are further filters. */
export function list(feed, query, { noun, hint, columns, identify, none, controls }) {
  const narrowed = ["search", "phase", "cursor", ...FILTERS].some((name) => query[name]);
  const nothing = ({ cursor }) => {
    if (feed.stale) return "Searching…";
    if (cursor) return `No ${noun} matches so far. Next searches further.`;
    return narrowed ? `No ${noun} matches.` : none;
  };
  const rows = (page) => [
    page.partial && notice("warning", sentence(page.partial)),
    page.items.length ? table(`${noun}s`, columns, page.items, identify) : empty(nothing(page)),
  ];
  return h("section", { class: "card list", "aria-busy": String(feed.stale) },
    h("header", null, searchField(query, noun, hint), controls, FILTERS.map((name) => chip(name, query[name]))),
    loaded(feed, rows),
    pager(feed, query, noun));
}

function searchField(query, noun, hint) {
  const oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => target.isConnected && amend({ search: target.value.trim() }), TYPING_MS);
  };
  return h("label", { class: "search" },
    icon("search"),
    h("input", {
      type: "search", "aria-label": `Search ${noun}s`, placeholder: hint, value: query.search ?? "",
      autocomplete: "off", spellcheck: "false", maxlength: 256, oninput,
    }),
    h("kbd", { "aria-hidden": "true" }, "/"));
}

function chip(name, value) {
  const label = [muted(name), h("bdi", null, value), "×"];
  const attributes = { class: "button chip", "aria-label": `Remove the filter ${name} ${value}` };
  return value && button(label, () => amend({ [name]: null }), attributes);
}

function pager({ data, stale }, { cursor }, noun) {
  const turn = (to, cursors) => {
    amend({ cursor: to }, cursors);
    scrollTo(0, 0);
  };
  const back = () => turn(trail().at(-1), trail().slice(0, -1));
  const on = () => turn(data.cursor, [...trail(), route().query.cursor ?? ""]);
  const paged = Boolean(cursor || data?.cursor);
  // A shared link has a cursor, but not the pages before it.
  const page = paged && (!cursor || trail()[0] === "") ? `Page ${trail().length + 1} · ` : "";
  const status = stale ? "Loading…" : data ? page + counted(data.items.length, noun) : "";
  return h("footer", null,
    h("span", { class: "muted" }, status),
    paged && button("Previous", back, { off: !cursor }),
    paged && button("Next", on, { off: stale || !data?.cursor }));
}

/** Buttons of which one is chosen. Each choice is [value, label]. */
export function choices(label, all, chosen, choose) {
  return h("div", { class: "choices", role: "group", "aria-label": label }, all.map(([value, text]) =>
    button(text, () => choose(value), { class: null, "aria-pressed": String(value === chosen) })));
}
