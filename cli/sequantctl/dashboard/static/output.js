// A command's output, scrolled to its failure.

import { h } from "./dom.js";

const CONTEXT_PIXELS = 40; // left in view above the failure
const scrolled = new WeakSet();

// `key` must change when the output does, so that the new one is scrolled too.
export function output(content, key, label) {
  if (!content) return null;
  const { lines, failure } = content;
  const attributes = { key, tabindex: 0, role: "group", "aria-label": `Output of ${label}` };
  if (failure === null) return h("pre.output", attributes, lines.join("\n"));
  const before = lines.slice(0, failure).map((line) => `${line}\n`);
  const after = lines.slice(failure + 1).map((line) => `\n${line}`);
  return h("pre.output", attributes, before.join(""), h("mark", lines[failure]), after.join(""));
}

// Scrolls each output, when it is first seen, to its failure or else to its end. After that the reader decides.
export function revealFailures() {
  for (const box of document.querySelectorAll("pre.output")) {
    if (scrolled.has(box) || !box.checkVisibility()) continue;
    scrolled.add(box);
    const failure = box.querySelector("mark");
    box.scrollTop = failure ? failure.offsetTop - CONTEXT_PIXELS : box.scrollHeight;
  }
}

document.addEventListener("toggle", revealFailures, { capture: true });
