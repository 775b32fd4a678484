// Follows a log, as a `read` of live.js, and keeps only its end.
import { call, unanswered } from "./api.js";

export const MOST_LINES = 500;
const MOST_CHARACTERS = 2000;
const SHOW_MS = 200;
const COLOURS = /\x1b\[[0-9;]*m/g;

export async function followLog(path, query, signal, show) {
  const response = await call("GET", path, { ...query, follow: true }, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [lines, seen, rest, timer] = [[], 0, "", null];
  const showSoon = () => {
    timer ??= setTimeout(() => {
      timer = null;
      show({ lines, seen });
    }, SHOW_MS);
  };
  try {
    for (;;) {
      showSoon();
      const { done, value } = await reader.read().catch(unanswered);
      if (done) unanswered();
      const whole = (rest + value).split("\n");
      rest = whole.pop();
      lines = [...lines, ...whole.slice(-MOST_LINES).map(parsed)].slice(-MOST_LINES);
      seen += whole.length;
    }
  } finally {
    clearTimeout(timer);
  }
}

function parsed(line) {
  const { instance, text } = JSON.parse(line);
  const plain = text.replace(COLOURS, "");
  const cut = plain.length > MOST_CHARACTERS ? `${plain.slice(0, MOST_CHARACTERS)}…` : plain;
  return { instance, text: cut };
}
