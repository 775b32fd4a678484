// What surrounds every page: the navigation, and the state of the connection.
import { h } from "../core/dom.js";
import { clock, counted } from "../core/format.js";
import { live } from "../core/live.js";
import { href } from "../core/route.js";
import { signOut } from "../core/session.js";
import { nextTheme, theme } from "../core/theme.js";
import { button, muted, notice } from "./basics.js";
import { findingsFeed } from "./findings.js";
import { icon } from "./icons.js";

const SECTIONS = [
  ["Overview", "Events"],
  ["Functions", "Seats", "Groups"],
  ["Pools", "Instances"],
  ["Controllers", "Routers"],
];

let lostAt = null;

export const serverFeed = () => live("server", {}, { shared: true, everyMs: 30_000 });

export const brand = () =>
  h("span", { class: "brand" }, h("img", { src: "dashboard/icon.svg", alt: "" }), "Hotseat");

export function frame(page, content) {
  const [server, findings] = [serverFeed().data, findingsFeed()];
  lostAt = findings.error ? (lostAt ?? Date.now()) : null;
  const skip = () => document.querySelector("h1").focus();
  return h("div", { class: "frame" },
    button("Skip to the page", skip, { class: "button skip" }),
    h("aside", null,
      h("div", { class: "top" }, brand(), h("span", { class: `pulse ${lostAt ? "problem" : "good"}` }, lostAt ? "Offline" : "Live")),
      h("nav", { "aria-label": "Pages" }, SECTIONS.map((titles) =>
        h("div", null, titles.map((title) => entry(title, page, findings.data?.items ?? []))))),
      h("footer", null,
        button([icon("theme"), h("span", null, `Theme: ${theme()}`)], nextTheme, { class: null }),
        button([icon("leave"), h("span", null, "Sign out")], signOut, { class: null }),
        server && muted(`Version ${server.version}`, server.readOnly && " · read-only"))),
    h("main", null,
      lostAt && h("div", { class: "lost" }, notice("problem",
        `No connection to Hotseat since ${clock(lostAt)}. What you see may be out of date. Trying again…`)),
      content));
}

function entry(title, page, findings) {
  const name = title.toLowerCase();
  const tone = findings.some((finding) => finding.severity === "Problem") ? "problem" : "warning";
  const alarm = name === "overview" && findings.length > 0;
  return h("a", { href: href(name), "aria-current": page.section === name && "page" },
    icon(name),
    title,
    alarm && h("span", { class: `alarm ${tone}`, title: counted(findings.length, "finding") }, findings.length));
}
