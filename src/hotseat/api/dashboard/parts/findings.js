// What is wrong, why, and what to do.
import { h } from "../core/dom.js";
import { sentence } from "../core/format.js";
import { live } from "../core/live.js";
import { icon } from "./icons.js";
import { link } from "./links.js";

const MOST = 50;
const SHOWN = 3;

export const findingsFeed = () => live("findings", { limit: MOST }, { shared: true });

export function findings({ items, cursor }, { linked = true } = {}) {
  const all = items.map((each) => finding(each, linked));
  const more = `${all.length - SHOWN} more${cursor ? ', and others that "hotseat doctor" lists' : ""}`;
  return all.length > 0 && h("section", { class: "findings", "aria-label": "Findings" },
    all.slice(0, SHOWN),
    all.length > SHOWN && h("details", { key: "more" }, h("summary", null, more), all.slice(SHOWN)));
}

function finding({ code, severity, summary, cause, cure, namespace, function: name, pool }, linked) {
  const tone = severity.toLowerCase();
  const [, headline, evidence] = summary.match(/^(.*?)(?:: (.*))?$/s);
  const target = name
    ? link("Open function", "function", { namespace, name })
    : pool && link("Open pool", "pools", { namespace, search: pool });
  return h("article", { key: [code, namespace, name, pool, headline], class: `finding ${tone}` },
    h("span", { role: "img", "aria-label": severity }, icon(tone)),
    h("div", null,
      h("header", null, h("h2", null, sentence(headline)), linked && target),
      evidence && h("p", { class: "muted" }, sentence(evidence)),
      h("dl", null,
        h("div", null, h("dt", null, "Why"), h("dd", null, sentence(cause))),
        h("div", null, h("dt", null, "Cure"), h("dd", null, cure.startsWith("hotseat") ? cure : sentence(cure))))));
}
