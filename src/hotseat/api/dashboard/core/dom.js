// Describes elements, and makes the document match. A string only ever becomes a text node.
// What has not changed is not touched, which keeps focus, selection, scroll and typed text.
const SVG = "http://www.w3.org/2000/svg";
const described = new WeakMap();

/**
 * Attributes with a meaning of their own:
 *   key      which of its siblings this is, from one drawing to the next
 *   on…      a listener
 *   style    an object, as the Content-Security-Policy forbids the attribute
 *   value    of a field, unless someone is typing in it
 *   tailing  keep it scrolled to its end, unless someone has scrolled away
 */
export function h(tag, attributes, ...children) {
  return { tag, attributes: attributes ?? {}, children: children.flat(Infinity) };
}

export function patch(parent, children) {
  const old = new Map([...parent.childNodes].map((node) => [described.get(node)?.identity, node]));
  const wanted = [];
  children.forEach((child, index) => {
    if (child == null || child === false || child === "") return;
    const key = child.attributes?.key;
    const identity = `${child.tag} ${key === undefined ? index : `=${key}`}`;
    wanted.push({ child, identity, node: old.get(identity) ?? create(parent, child) });
    old.delete(identity);
  });
  const kept = new Set(wanted.map(({ node }) => node));
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();

  let next = parent.firstChild;
  for (const { child, identity, node } of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (child.tag) update(node, child);
    else if (node.data !== String(child)) node.data = child;
    described.set(node, { identity, attributes: child.attributes });
  }
}

function create(parent, { tag }) {
  if (!tag) return document.createTextNode("");
  const drawn = tag === "svg" || parent.namespaceURI === SVG;
  return drawn ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function update(element, { attributes, children }) {
  const before = described.get(element)?.attributes ?? {};
  const { key, value, tailing, ...plain } = attributes;
  const atEnd = tailing && element.scrollHeight - element.scrollTop - element.clientHeight < 8;
  for (const name of Object.keys(before)) if (!(name in attributes)) set(element, name, null);
  for (const [name, each] of Object.entries(plain)) if (each !== before[name]) set(element, name, each);
  patch(element, children);
  const typing = element === document.activeElement && element.tagName === "INPUT";
  if (value !== undefined && value !== before.value && !typing) element.value = value;
  if (atEnd) element.scrollTop = element.scrollHeight;
}

function set(element, name, value) {
  if (name.startsWith("on")) element[name] = value;
  else if (name === "style") for (const pair of Object.entries(value ?? {})) element.style.setProperty(...pair);
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value);
}
