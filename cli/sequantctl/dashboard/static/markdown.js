// Builds elements from the tree that the server makes of an agent's Markdown.

import { h, link } from "./dom.js";

const TAGS = "p ul li blockquote strong em s small code pre br hr table thead tbody tr th td".split(" ");

export const markdown = (tree) => h("div.markdown", tree.map(element));

function element(node) {
  if (typeof node === "string") return node;
  const children = node.children.map(element);
  if (node.tag === "a") return link(node.href, children);
  if (node.tag === "ol") return h("ol", { start: node.start }, children);
  if (/^h[1-6]$/.test(node.tag)) return h("h4", children); // below the page's own headings
  if (TAGS.includes(node.tag)) return h(node.tag, children);
  return children;
}
