// Draws the page that the address names, and again whenever something changes.
import { h, patch } from "./core/dom.js";
import { watching } from "./core/live.js";
import { onRedraw, redraw } from "./core/redraw.js";
import { route } from "./core/route.js";
import { session, takeTokenFromLink } from "./core/session.js";
import { PAGES } from "./pages/index.js";
import { signIn } from "./pages/sign-in.js";
import { frame } from "./parts/frame.js";

const app = document.getElementById("app");
let shown;

function draw() {
  const { name, query } = route();
  const page = PAGES.get(name) ?? PAGES.get("missing");
  const place = session.token ? JSON.stringify([name, page.subject?.(query)]) : "";
  const view = () => (session.token ? frame(page, h("div", { key: place }, page.view(query))) : signIn());
  patch(app, [watching(place, view)]);

  const heading = app.querySelector("h1");
  document.title = `${heading.textContent} · Hotseat`;
  if (place === shown) return;
  if (!place) app.querySelector("input").focus();
  else if (shown !== undefined) {
    scrollTo(0, 0);
    heading.focus({ preventScroll: true });
  }
  shown = place;
}

addEventListener("hashchange", () => {
  takeTokenFromLink();
  redraw();
});
addEventListener("keydown", (event) => {
  const search = app.querySelector("input[type=search]");
  const typing = event.target.matches("input, select");
  if (event.key !== "/" || !search || typing || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.select();
  search.focus();
});
takeTokenFromLink();
onRedraw(draw);
