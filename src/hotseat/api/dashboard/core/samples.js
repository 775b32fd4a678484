// Turns the server's samples into the columns of a chart.
import { sum } from "./format.js";

const MOST_COLUMNS = 60;

export const STARTS = ["reused", "claimed", "cold", "woken", "recovered"];

/** Percentiles cannot be added, so a merged sample has the highest of its parts'. */
export function merged(samples) {
  const total = (name) => [name, sum(samples, (sample) => sample[name])];
  const highest = (name) => {
    const known = samples.map((sample) => sample[name]).filter((value) => value != null);
    return [name, known.length ? Math.max(...known) : null];
  };
  return Object.fromEntries([
    ...["seconds", "requests", "errors", "warmSeconds", "idleSeconds", "busySeconds"].map(total),
    ...["p50", "p99"].map(highest),
    ["starts", Object.fromEntries(STARTS.map((kind) => [kind, sum(samples, (s) => s.starts[kind] ?? 0)]))],
  ]);
}

/** The last `seconds` as {time, sample}, with no sample where the server knows nothing. */
export function columns(samples, seconds) {
  if (!samples.length) return [];
  const times = samples.map((sample) => Date.parse(sample.time));
  const stepMs = 1000 * Math.max(1, ...samples.map((sample) => Math.round(sample.seconds)));
  const widthMs = stepMs * Math.ceil((seconds * 1000) / MOST_COLUMNS / stepMs);
  const length = Math.min(MOST_COLUMNS, Math.round((seconds * 1000) / widthMs));
  const first = Math.floor(times.at(-1) / widthMs) - length + 1;
  const groups = Array.from({ length }, () => []);
  samples.forEach((sample, at) => groups[Math.floor(times[at] / widthMs) - first]?.push(sample));
  return groups.map((group, at) => {
    const sample = merged(group);
    return { time: (first + at) * widthMs, sample: sample.seconds > 0 ? sample : null };
  });
}
