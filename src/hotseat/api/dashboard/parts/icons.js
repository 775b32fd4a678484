import { h } from "../core/dom.js";

const circle = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const PATHS = {
  overview: "M2 10h3.5l2.5-6 4 12 2.5-6H18",
  functions: "M14.5 3.5c-3-1-4.5.5-4.5 3v7c0 2.5-1.5 4-4.5 3M6.5 9h7",
  seats: "M6 3v14M6 11h8v6M6 7h4",
  pools: "M10 3 3 6.5l7 3.5 7-3.5zM3 10.2l7 3.5 7-3.5M3 13.8l7 3.5 7-3.5",
  instances: "M10 2.5 3.5 6v8l6.5 3.5 6.5-3.5V6zM3.5 6 10 9.7 16.5 6M10 9.7v7.8",
  groups: `${circle(10, 5, 2.3)}${circle(4.5, 15, 2.3)}${circle(15.5, 15, 2.3)}M8.8 7.2 5.7 12.8M11.2 7.2l3.1 5.6`,
  controllers: `${circle(10, 10, 7)}M10 3v7l6 3.5M10 10l-6 3.5`,
  routers: "M2.5 10H8l4-5h5.5M8 10l4 5h5.5M15 2.5 17.5 5 15 7.5M15 12.5l2.5 2.5-2.5 2.5",
  events: `${circle(10, 10, 7)}M10 6v4l2.8 1.8`,
  search: `${circle(9, 9, 5.5)}M13 13l4 4`,
  good: `${circle(10, 10, 7.5)}M6.7 10.3 9 12.5l4.3-4.8`,
  warning: "M10 3 2.5 16.5h15zM10 8.2v3.6M10 14.2v.1",
  problem: `${circle(10, 10, 7.5)}M10 6v4.8M10 13.7v.1`,
  moon: "M16.5 12A7 7 0 0 1 8 3.5 7 7 0 1 0 16.5 12z",
  sun: `${circle(10, 10, 3.2)}M10 2v2M10 16v2M2 10h2M16 10h2M4.3 4.3l1.4 1.4M14.3 14.3l1.4 1.4M4.3 15.7l1.4-1.4M14.3 5.7l1.4-1.4`,
  theme: `${circle(10, 10, 7)}M10 3v14M10 7h6M10 10h7M10 13h6`,
  leave: "M8 3.5H4v13h4M8.5 10H17M14 6.5l3.5 3.5-3.5 3.5",
};

export const icon = (name) =>
  h("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
