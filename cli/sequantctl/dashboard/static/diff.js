// An issue's change, file by file.

import { h } from "./dom.js";
import { counted } from "./words.js";

const OPEN_FILES = 20; // later files start closed, as do long ones
const OPEN_LINES = 400;
const SIGNS = { added: "+", removed: "−" };

export function changes({ ref, commit, files }) {
  if (files.length === 0) return null;
  const total = (field) => files.reduce((sum, file) => sum + file[field], 0);
  const summary = `${counted(files.length, "file")} at ${commit.slice(0, 7)} `;
  return [
    h("h3", "Changes ", h("span.dim", summary), counts(total("added"), total("removed"))),
    files.map((each, index) => file(ref, each, index < OPEN_FILES && each.lines.length <= OPEN_LINES)),
  ];
}

const counts = (added, removed) => h("span.counts", h("span.green", `+${added}`), " ", h("span.red", `−${removed}`));

function file(ref, { path, notes, added, removed, lines, lines_left_out: leftOut, is_partial: isPartial }, open) {
  const warning = isPartial && h("b.yellow", " not shown in full");
  return h(
    "details.file",
    { key: path, open },
    h("summary", h("code.path", path), " ", h("span.dim", notes.join(", ")), " ", counts(added, removed), warning),
    h("div.lines", lines.map(line)),
    leftOut > 0 && h("p.callout.yellow", `${counted(leftOut, "more line")} not shown. Read them with: sequantctl diff ${ref}`),
  );
}

// The numbers and the sign are drawn by the style sheet, so that copied code has none of them.
function line([kind, oldNumber, newNumber, text]) {
  const margin = { "data-old": oldNumber ?? "", "data-new": newNumber ?? "" };
  return h(`div.line.${kind}`, h("span.numbers", margin), h("code", { "data-sign": SIGNS[kind] ?? "" }, text));
}
