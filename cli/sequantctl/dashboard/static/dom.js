// Building the page. Text is only ever added as text, so no title, plan, diff or output can become markup.

export const $ = (id) => document.getElementById(id);

// Makes an element: h("a.row.red", {href}, "text", child).
// The name is a tag with its classes. Attributes may follow, and then children. Empty children are left out.
// The attribute `key` tells `show` which element of the last drawing this one replaces.
export function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (rest[0]?.constructor === Object) {
    const { style, key, ...attributes } = rest.shift();
    Object.assign(element.style, style);
    if (key !== undefined) element.dataset.key = key;
    for (const [attribute, value] of Object.entries(attributes)) {
      if (value !== false && value !== undefined) element.setAttribute(attribute, value);
    }
  }
  for (const child of rest.flat(Infinity)) {
    if (child || child === 0) element.append(child);
  }
  return element;
}

// A link to another site. Any other kind of address gives only the text.
export function link(url, text) {
  if (!/^https?:\/\//.test(url)) return text;
  return h("a", { href: url, title: url, target: "_blank", rel: "noreferrer" }, text);
}

// Makes an element's children look like these, and keeps the nodes that it has.
// So a selection, a scroll position, an open <details> and a click in progress all survive a live update.
export function show(parent, ...children) {
  const unused = new Map();
  for (const [identity, node] of identified(parent.childNodes)) unused.set(identity, node);

  const nodes = [];
  for (const [identity, wanted] of identified(h("div", ...children).childNodes)) {
    const old = unused.get(identity);
    unused.delete(identity);
    if (old) update(old, wanted);
    nodes.push(old ?? wanted);
  }

  for (const node of unused.values()) node.remove();
  let place = parent.firstChild;
  for (const node of nodes) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

// Pairs each node with its tag, its key, and how many of the same came before it.
function identified(nodes) {
  const counts = new Map();
  return [...nodes].map((node) => {
    const kind = `${node.nodeName} ${node.dataset?.key ?? ""}`;
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return [`${counts.get(kind)} ${kind}`, node];
  });
}

function update(old, wanted) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== wanted.data) old.data = wanted.data;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue; // the reader opens and closes
    if (name === "style") old.style.cssText = wanted.style.cssText; // the page's policy forbids the attribute
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  show(old, [...wanted.childNodes]);
}

// Draws, and keeps the keyboard's place. If the focused element goes away, its twin or else `fallback()` gets the focus.
export function keepingFocus(draw, fallback) {
  const focused = document.activeElement;
  draw();
  const isLost = focused !== document.activeElement || !focused.checkVisibility();
  if (!isLost || focused === document.body) return;
  const twins = [...document.querySelectorAll("[data-key]")].filter((each) => each.dataset.key === focused.dataset.key);
  const next = [focused, ...twins, fallback()].find((each) => each?.checkVisibility());
  next?.focus({ preventScroll: true });
}
