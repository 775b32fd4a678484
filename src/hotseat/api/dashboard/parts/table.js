import { h } from "../core/dom.js";
import { NONE, count } from "../core/format.js";
import { muted } from "./basics.js";

/** A column is [title, cell(item), class]. `identify` tells a row from the others. */
export function table(label, columns, items, identify) {
  const row = (item) =>
    h("tr", { key: JSON.stringify(identify(item)) },
      columns.map(([, cell, kind]) => h("td", { class: kind }, cell(item) || muted(NONE))));
  return h("div", { class: "scroller" },
    h("table", { "aria-label": label },
      h("thead", null, h("tr", null, columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)))),
      h("tbody", null, items.map(row))));
}

/** A column of counts, in which the zeros recede. With `tone`, the others stand out. */
export function counts(title, of, tone) {
  const cell = (item) => h("span", { class: of(item) ? tone && `loud ${tone}` : "muted" }, count(of(item)));
  return [title, cell, "number"];
}

export const resourceKey = ({ metadata }) => [metadata.namespace, metadata.name];
