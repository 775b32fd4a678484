import { h } from "../core/dom.js";
import { count } from "../core/format.js";
import { live } from "../core/live.js";
import { MOST_LINES, followLog } from "../core/log-reader.js";
import { card, empty, loaded, muted } from "./basics.js";

export function logs(seat) {
  const feed = live("logs", seat, { read: followLog });
  const view = ({ lines, seen }) => {
    if (!seen) return empty("Its instances have printed nothing.");
    const rows = lines.map(({ instance, text }, at) => {
      const key = seen - lines.length + at;
      return [
        instance !== lines[at - 1]?.instance && h("h3", { key }, instance),
        h("p", { key }, text),
      ];
    });
    return h("div", { class: "log", role: "log", "aria-label": "Log lines", "aria-live": "off", tabindex: 0, tailing: true }, rows);
  };
  const seen = feed.data?.seen;
  return card("Logs", loaded(feed, view), seen > MOST_LINES && muted(`the last ${MOST_LINES} of ${count(seen)} lines`));
}
