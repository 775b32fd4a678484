// Links to the things that the API names.
import { h } from "../core/dom.js";
import { href } from "../core/route.js";

export const link = (text, page, query) => h("a", { href: href(page, query) }, text);

export const qualified = (namespace, name) => (namespace === "default" ? name : `${name}.${namespace}`);

export const functionLink = (namespace, name) => link(qualified(namespace, name), "function", { namespace, name });

export const groupLink = (namespace, name) => link(qualified(namespace, name), "group", { namespace, name });

export const poolLink = (namespace, name) => link(qualified(namespace, name), "pools", { namespace, search: name });

/** A tenant may be in any script, and must not reorder the text around it. */
export function seatLink({ namespace, function: name, tenant }, text = tenant) {
  return link(h("bdi", { class: "tenant" }, text), "seat", { namespace, function: name, tenant });
}
