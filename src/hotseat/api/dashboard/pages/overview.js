import { h } from "../core/dom.js";
import { count, counted } from "../core/format.js";
import { live } from "../core/live.js";
import { amend } from "../core/route.js";
import { code, figures, heading, loaded, notice } from "../parts/basics.js";
import { timeline } from "../parts/events.js";
import { findings, findingsFeed } from "../parts/findings.js";
import { choices } from "../parts/list.js";
import { traffic } from "../parts/traffic.js";

const SPANS = [["5", "5 min"], ["15", "15 min"], ["60", "1 hour"]];

export function overview(query) {
  const [minutes] = SPANS.find(([value]) => value === query.minutes) ?? SPANS[0];
  const [counts, found] = [live("overview"), findingsFeed()];
  const lede = counts.data && ["function", "pool", "group", "controller", "router"].map((noun) => counted(counts.data[`${noun}s`], noun)).join(" · ");
  const actions = choices("Span of the charts", SPANS, minutes, (value) => amend({ minutes: value }));
  return [
    heading("Overview", lede ?? "\u00a0", { actions }),
    loaded(found, (page) => findings(page) || (!found.error && allWell(counts.data))),
    loaded(counts, (now) => figures(
      ["Seats awake", count(now.seats)],
      ["Claimed instances", count(now.claimed)],
      ["Warm instances", count(now.warm)],
      ["Requests in flight", count(now.inFlight)],
      ["Requests queued", count(now.queued)])),
    traffic({}, minutes * 60),
    h("div", null, timeline("Latest events", {}, 6)),
  ];
}

function allWell(counts) {
  if (counts?.functions === 0) return notice("warning", "There is no function yet. Add one with ", code("hotseat apply"), ".");
  return notice("good", h("b", null, "Nothing needs attention. "), "No broken reuse, crash loop or undersized pool was found.");
}
