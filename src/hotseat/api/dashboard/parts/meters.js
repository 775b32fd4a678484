// Proportions, drawn beside the numbers that they repeat.
import { h } from "../core/dom.js";
import { percent } from "../core/format.js";

/** Each part is [amount, colour]. */
export function meter(whole, ...parts) {
  return h("span", { class: "meter", "aria-hidden": "true" }, parts.map(([amount, colour]) =>
    amount > 0 && h("i", { class: colour, style: { width: `${(100 * amount) / whole}%` } })));
}

export function share(part, colour) {
  return part != null && h("span", { class: "gauge" }, meter(1, [part, colour]), h("span", null, percent(part)));
}

/** Each part is [share from 0 to 1, colour]. */
export function ring(parts, label) {
  const gap = parts.length > 1 ? 0.6 : 0;
  let start = 0;
  const arcs = parts.map(([part, colour]) => {
    const dashes = { "stroke-dasharray": `${Math.max(0, 100 * part - gap)} 100`, "stroke-dashoffset": -start };
    start += 100 * part;
    return h("circle", { class: colour, r: 42, pathLength: 100, transform: "rotate(-90)", ...dashes });
  });
  return h("svg", { class: "ring", viewBox: "-50 -50 100 100", "aria-hidden": "true" }, arcs, h("text", null, label));
}
