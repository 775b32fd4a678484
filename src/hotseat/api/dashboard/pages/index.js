// A page is {section, view(query), subject(query)}. Another subject is another page.
import { heading } from "../parts/basics.js";
import { controllers } from "./controllers.js";
import { events } from "./events.js";
import { oneFunction } from "./function.js";
import { functions } from "./functions.js";
import { group } from "./group.js";
import { groups } from "./groups.js";
import { instances } from "./instances.js";
import { overview } from "./overview.js";
import { pools } from "./pools.js";
import { routers } from "./routers.js";
import { seat } from "./seat.js";
import { seats } from "./seats.js";

const sections = { overview, events, functions, seats, groups, pools, instances, controllers, routers };
const missing = () => heading("No such page", "Choose one from the menu.");

/** A page about one thing, which these parts of the query name. */
function detail(section, view, ...names) {
  const subject = (query) => ["namespace", ...names].map((name) => query[name]);
  const named = (query) => (names.every((name) => query[name]) ? view({ namespace: "default", ...query }) : missing());
  return { section, subject, view: named };
}

export const PAGES = new Map([
  ...Object.entries(sections).map(([section, view]) => [section, { section, view }]),
  ["function", detail("functions", oneFunction, "name")],
  ["group", detail("groups", group, "name")],
  ["seat", detail("seats", seat, "function", "tenant")],
  ["missing", { view: missing }],
]);
