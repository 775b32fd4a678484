// The four charts of the overview and of a function.
import { h } from "../core/dom.js";
import { NONE, brief, count, duration, percent, sum } from "../core/format.js";
import { live } from "../core/live.js";
import { STARTS, columns as columnsOf, merged } from "../core/samples.js";
import { empty, loaded, muted } from "./basics.js";
import { chart } from "./chart.js";

const headline = (value, words) => [h("b", null, value), " ", muted(words)];
const perSecond = (name, colour, of) => ({ name, colour, of: (sample) => of(sample) / sample.seconds });
const asCount = (rate, sample) => count(rate * sample.seconds);

/** Of the last `seconds`, for the function that `query` names or for all. */
export function traffic(query, seconds) {
  return loaded(live("history", query, { everyMs: 5000 }), ({ items }) => {
    const columns = columnsOf(items, seconds);
    const known = columns.map((column) => column.sample).filter(Boolean);
    if (!known.length) return h("div", { class: "card" }, empty("The charts begin in a few seconds."));
    const common = { columns, whole: merged(known) };
    return h("div", { class: "charts" }, [requests, latency, starts, idleCost].map((each) => chart({ ...common, ...each(common.whole, known) })));
  });
}

const requests = (whole) => ({
  title: "Requests",
  unit: "per second",
  headline: headline(count(whole.requests), "in all"),
  series: [
    perSecond("answered", "blue", (sample) => sample.requests - sample.errors),
    perSecond("errors", "red", (sample) => sample.errors),
  ],
  axis: brief,
  format: asCount,
});

const latency = (whole, known) => ({
  title: "Latency",
  unit: "to the first byte, log scale",
  headline: headline(duration(known.findLast((sample) => sample.p50 != null)?.p50), "latest median"),
  series: [
    { name: "highest p50", colour: "blue", of: (sample) => sample.p50 },
    { name: "highest p99", colour: "violet", of: (sample) => sample.p99 },
  ],
  lines: true,
  least: 0.0001,
  format: duration,
});

function starts(whole) {
  const answered = sum(Object.values(whole.starts));
  const colours = { claimed: "amber", cold: "blue", woken: "violet", recovered: "red" };
  const perMinute = (kind) => ({
    name: kind,
    colour: colours[kind],
    of: (sample) => (60 * sample.starts[kind]) / sample.seconds,
  });
  return {
    title: "Kinds of start",
    unit: "per minute",
    headline: headline(answered ? percent(whole.starts.reused / answered) : NONE, "reused"),
    series: STARTS.filter((kind) => kind !== "reused").map(perMinute),
    axis: brief,
    format: (rate, sample) => asCount(rate / 60, sample),
  };
}

const idleCost = (whole) => ({
  title: "Idle cost",
  unit: "in instances, on average",
  headline: headline(duration(whole.warmSeconds + whole.idleSeconds), "of instance time idle"),
  series: [
    perSecond("busy", "green", (sample) => sample.busySeconds),
    perSecond("claimed and idle", "slate", (sample) => sample.idleSeconds),
    whole.warmSeconds > 0 && perSecond("warm", "amber", (sample) => sample.warmSeconds),
  ].filter(Boolean),
  format: brief,
});
