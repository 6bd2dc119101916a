// Building the page. Text is only ever added as text, so no title or output can become markup.

export const $ = (id) => document.getElementById(id);

// h("a.row.red", {href}, "text", child): the tag with its classes, then perhaps properties, then children.
export function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  if (rest[0]?.constructor === Object) {
    const { style, ...properties } = rest.shift();
    Object.assign(element, properties);
    Object.assign(element.style, style);
  }
  element.append(...rest.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export function link(url, text) {
  return /^https?:\/\//.test(url) ? h("a", { href: url, target: "_blank", rel: "noreferrer" }, text) : text;
}

// Makes an element's children look like these, and keeps the nodes that it has: so focus, a selection, an open
// <details> and a click that is under way all survive a live update.
export function show(parent, ...children) {
  const wanted = [...h("div", ...children).childNodes];
  wanted.forEach((next, at) => {
    const old = parent.childNodes[at];
    if (!old) parent.append(next);
    else if (old.nodeName !== next.nodeName || old.href !== next.href) old.replaceWith(next);
    else if (old.nodeType === Node.TEXT_NODE) old.data === next.data || (old.data = next.data);
    else {
      for (const name of ["className", "title", "ariaCurrent"]) old[name] === next[name] || (old[name] = next[name]);
      old.style.cssText = next.style.cssText;
      show(old, [...next.childNodes]);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}
