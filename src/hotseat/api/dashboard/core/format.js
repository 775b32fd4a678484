// Numbers and times as people read them.
import { now } from "./api.js";

export const NONE = "–";

const whole = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (number) => (number == null ? NONE : whole.format(number));
export const brief = (number) => short.format(Math.round(number * 100) / 100);
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const sum = (items, of = (item) => item) => items.reduce((total, item) => total + of(item), 0);
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Rounded down, so that only the whole is 100%. */
export const percent = (part) => (part == null ? NONE : `${Math.floor(part * 1000 + 1e-9) / 10}%`);

export function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds > 0 && seconds < 0.9995) return `${brief(seconds * 1000)} ms`;
  if (seconds < 120) return `${brief(seconds)} s`;
  return seconds < 7200 ? `${brief(seconds / 60)} min` : `${brief(seconds / 3600)} h`;
}

export function size(bytes) {
  if (bytes == null) return NONE;
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${"KMGT"[power - 1]}iB` : `${bytes} B`;
}

export function age(time) {
  const seconds = Math.max(0, (now() - Date.parse(time)) / 1000);
  const units = [["d", 86400], ["h", 3600], ["min", 60]];
  const [unit, length] = units.find(([, each]) => seconds >= 2 * each) ?? ["s", 1];
  return `${Math.floor(seconds / length)} ${unit}`;
}

export const clock = (time) => new Date(time).toLocaleTimeString("en-GB");
