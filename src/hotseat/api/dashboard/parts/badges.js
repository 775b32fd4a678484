// Phases and conditions. The word carries the meaning, and the colour only repeats it.
import { h } from "../core/dom.js";

const TROUBLES = { ReuseBroken: "Not reusing", CrashLoop: "Crashing" };
const TONES = {
  good: ["Ready", "Active", "Serving", "Running", "Linked"],
  warm: ["Warm"],
  moving: ["Starting", "Claimed", "Waking", "Hibernating", "Scaling", "Suspending"],
  asleep: ["Hibernated", "Suspended", "Held"],
  warning: ["Warning", "SetAside"],
  problem: ["Failed", "Unlinked"],
};

export function badge(word, tone = Object.keys(TONES).find((each) => TONES[each].includes(word))) {
  return h("span", { class: `badge ${tone ?? "plain"}` }, word);
}

/** The Ready condition, if it is about the spec as it stands. */
export function readyCondition({ metadata, status }) {
  if (status.observedGeneration !== metadata.generation) return undefined;
  return status.conditions.find((condition) => condition.type === "Ready");
}

export function readiness(resource) {
  const ready = readyCondition(resource);
  if (resource.metadata.deletionTimestamp) return badge("Deleting");
  if (!ready) return badge("Pending");
  return ready.status === "True" ? badge("Ready") : badge(ready.reason, "warning");
}

/** A function can be ready, and yet in the trouble that its findings tell of. */
export function health(resource, findings) {
  const troubles = findings.map((finding) => TROUBLES[finding.code]).filter(Boolean);
  return h("span", { class: "badges" }, troubles.length ? troubles.map((word) => badge(word, "problem")) : readiness(resource));
}
