// Light, dark, or as the system has it.
import { redraw } from "./redraw.js";
import { read, write } from "./storage.js";

const THEMES = ["auto", "light", "dark"];
const { dataset } = document.documentElement;

dataset.theme = THEMES.find((each) => each === read("localStorage", "theme")) ?? THEMES[0];

export const theme = () => dataset.theme;

export function nextTheme() {
  dataset.theme = THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length];
  write("localStorage", "theme", theme());
  redraw();
}
