// Opening and closing an issue, and moving through the list with the keyboard.

import { $ } from "./dom.js";

let listScroll = 0; // on a narrow screen the open issue takes the list's place

export function chosenRef() {
  return new URLSearchParams(`ref=${location.hash.slice(1)}`).get("ref") || null;
}

const rows = () => [...document.querySelectorAll("#issues a.issue")];
const rowOf = (ref) => rows().find((row) => row.dataset.key === `row ${ref}`);

// Where the focus goes when its element has gone.
export const focusFallback = () => (chosenRef() ? $("issue-title") : rows()[0]);

// Calls `draw` whenever another issue is chosen, and then moves the focus and the scroll position.
export function onNavigation(draw) {
  let previous = chosenRef();
  history.scrollRestoration = "manual";
  addEventListener("hashchange", () => {
    const ref = chosenRef();
    if (previous === null) listScroll = scrollY;
    draw();
    $("side").scrollTo(0, 0);
    if (ref) {
      scrollTo(0, 0);
      $("issue-title")?.focus({ preventScroll: true });
    } else {
      scrollTo(0, listScroll);
      rowOf(previous)?.focus({ preventScroll: true });
    }
    previous = ref;
  });
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape" && chosenRef() && !event.isComposing) location.hash = "";
});

$("issues").addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const all = rows();
  all[all.indexOf(document.activeElement) + step]?.focus();
});
