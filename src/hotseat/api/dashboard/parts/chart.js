// One chart of columns in time: stacked bars, or lines on a logarithmic scale.
// The pointer or the arrow keys pick a column.
import { h } from "../core/dom.js";
import { clock, sum } from "../core/format.js";
import { redraw } from "../core/redraw.js";
import { linear, logarithmic } from "../core/scales.js";
import { muted } from "./basics.js";

const HEIGHT = 100;
const picked = new Map();

/**
 * A series is {name, colour, of(sample)}. The legend has each one's value in the picked column, or
 * else in `whole`. `axis` formats the scale, and `format` the legend.
 */
export function chart({ title, unit, headline, columns, whole, series, format, axis = format, lines, least = 0.1 }) {
  const values = columns.map(({ sample }) => series.map((each) => (sample ? each.of(sample) : null)));
  const scale = lines ? logarithmic(values.flat(), least) : linear(values.map((column) => sum(column)), least);
  const heights = values.map((column) => column.map((value) => (value == null ? null : scale.height(value) * HEIGHT)));
  const at = columns.findIndex((column) => column.time === picked.get(title));
  const sample = at < 0 ? whole : columns[at].sample;
  const times = [columns[0], columns[columns.length >> 1], columns.at(-1)];
  const drawing = { viewBox: `0 0 ${columns.length} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" };

  return h("section", { class: "card chart", "aria-label": title },
    h("header", null,
      h("h2", null, title, " ", muted(unit)),
      h("p", null, at < 0 ? headline : muted(`at ${clock(columns[at].time)}`))),
    h("div", { class: "axes" },
      h("div", { class: "scale", "aria-hidden": "true" }, scale.marks.map((value) => h("span", null, axis(value)))),
      h("div", { class: "plot", tabindex: 0, role: "img", "aria-label": `${title}. The arrow keys step through time.`, ...picking(title, columns, at) },
        h("svg", drawing,
          h("path", { class: "grid", d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${columns.length}`).join("") }),
          at >= 0 && h("rect", { class: "picked", x: at, width: 1, height: HEIGHT }),
          series.map(({ colour }, n) =>
            h("path", { class: `${lines ? "line" : "bars"} ${colour}`, d: (lines ? line : bars)(heights, n) })))),
      h("div", { class: "times", "aria-hidden": "true" }, times.map((column) => h("span", null, clock(column.time).slice(0, 5))))),
    h("ul", { class: "legend", "aria-live": at < 0 ? "off" : "polite" }, series.map(({ name, colour, of }) =>
      h("li", { class: colour }, name, " ", h("b", null, sample ? format(of(sample), sample) : "–")))));
}

function bars(heights, n) {
  const bar = (column, x) => `M${x + 0.14} ${(HEIGHT - sum(column.slice(0, n))).toFixed(2)}v${-column[n].toFixed(2)}h.72v${column[n].toFixed(2)}z`;
  return heights.map((column, x) => (column[n] ? bar(column, x) : "")).join("");
}

/** It breaks where nothing was measured, and a lone value is a dot. */
function line(heights, n) {
  const point = (column, x) => `${heights[x - 1]?.[n] == null ? "M" : "L"}${x + 0.5} ${(HEIGHT - column[n]).toFixed(2)}h0`;
  return heights.map((column, x) => (column[n] == null ? "" : point(column, x))).join("");
}

function picking(title, columns, at) {
  const last = columns.length - 1;
  const pick = (index) => {
    const time = index == null ? undefined : columns[Math.max(0, Math.min(last, index))].time;
    if (time === picked.get(title)) return;
    picked.set(title, time);
    redraw();
  };
  const moves = { ArrowLeft: at < 0 ? last : at - 1, ArrowRight: at < 0 ? last : at + 1, Home: 0, End: last, Escape: null };
  return {
    onpointermove({ clientX, currentTarget }) {
      const { left, width } = currentTarget.getBoundingClientRect();
      pick(Math.floor(((clientX - left) / width) * columns.length));
    },
    onkeydown(event) {
      if (!(event.key in moves) || event.altKey || event.metaKey) return;
      event.preventDefault();
      pick(moves[event.key]);
    },
    onpointerleave: () => pick(null),
    onblur: () => pick(null),
  };
}
