// The small pieces that every page is made of.
import { h } from "../core/dom.js";
import { NONE, age, sentence } from "../core/format.js";
import { icon } from "./icons.js";

export const muted = (...text) => h("span", { class: "muted" }, text);
export const code = (text) => h("code", null, text);
export const empty = (...text) => h("p", { class: "empty" }, text);

export function heading(title, lede, { above, beside, actions } = {}) {
  return h("header", { class: "heading" },
    h("div", null,
      above && h("p", { class: "crumbs" }, above),
      h("div", { class: "title" }, h("h1", { tabindex: -1 }, h("bdi", null, title)), beside),
      lede && h("p", { class: "muted" }, lede)),
    actions);
}

export function card(title, body, aside) {
  return h("section", { class: "card", "aria-label": title },
    h("header", null, h("h2", null, title), aside),
    body);
}

/** Each is [label, value, remark]. */
export function figures(...all) {
  return h("dl", { class: "figures" }, all.map(([label, value, remark]) =>
    h("div", null, h("dt", null, label), h("dd", null, h("b", null, value), remark && muted(remark)))));
}

/** Each is [label, value]. */
export function facts(...all) {
  return h("dl", { class: "facts" }, all.map(([label, value]) =>
    h("div", null, h("dt", null, label), h("dd", null, value || muted(NONE)))));
}

export function ago(time, suffix = " ago") {
  if (!time) return muted(NONE);
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, age(time) + suffix);
}

/** With `off` it does nothing, but keeps the focus, which a disabled button would lose. */
export function button(label, onclick, { off, ...attributes } = {}) {
  const state = { "aria-disabled": off ? "true" : null, onclick: off ? null : onclick };
  return h("button", { type: "button", class: "button", ...state, ...attributes }, label);
}

/** `tone` is good, warning or problem. */
export function notice(tone, ...text) {
  const role = tone === "problem" ? "alert" : "status";
  return h("p", { class: `notice ${tone}`, role }, icon(tone), h("span", null, text));
}

/** What a feed has, or else why it has nothing. The frame tells of a lost connection. */
export function loaded({ data, error }, view) {
  return h("div", { class: "loaded" },
    error?.status ? notice("problem", sentence(error.message)) : null,
    data ? view(data) : !error?.status && empty(error ? "Waiting for Hotseat…" : "Loading…"));
}
