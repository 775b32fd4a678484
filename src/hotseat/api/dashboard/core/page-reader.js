// Fills a page, as a `read` of live.js. A search among sleeping seats gives short answers, each
// with a cursor.
import { get } from "./api.js";

const MOST_CALLS = 10;

export async function fillPage(path, query, signal) {
  const page = { items: [], cursor: query.cursor };
  for (let calls = 0; calls < MOST_CALLS; calls++) {
    const limit = query.limit - page.items.length;
    const { items, cursor, partial } = await get(path, { ...query, limit, cursor: page.cursor }, signal);
    Object.assign(page, { items: [...page.items, ...items], cursor, partial });
    if (!cursor || partial || items.length >= limit) break;
  }
  return page;
}
