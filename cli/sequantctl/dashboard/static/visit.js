// What has happened since the last visit.
// A visit begins in a new tab, or with the first input after a long pause. A reload continues it.

import { get, post } from "./api.js";
import { $, h } from "./dom.js";
import * as words from "./words.js";

const PAUSE_MS = 30 * 60 * 1000;
const SAVE_EVERY_MS = 10 * 1000;
const LISTED = 6; // more issues than this are in a fold

let since = JSON.parse(sessionStorage.getItem("since")); // {seq, time}: the end of the last visit
let seen = JSON.parse(sessionStorage.getItem("seen")); // the same for the latest input in this tab
let latestSeq = null;
let onNewVisit = () => {};

export function onVisitChange(listener) {
  onNewVisit = listener;
}

const now = () => ({ seq: latestSeq, time: new Date().toISOString() });

function startFrom(visit) {
  since = visit;
  sessionStorage.setItem("since", JSON.stringify(visit));
}

// Returns the news. `seq` is the latest event that the page shows.
export async function fetchNews(seq) {
  const isFirst = latestSeq === null;
  if (since === null) {
    const last = await get("visit");
    startFrom(last ?? { seq, time: new Date().toISOString() });
  }
  latestSeq = seq;
  if (isFirst && !document.hidden) markSeen();
  return { since, ...(await get("news", { after: since.seq })) };
}

function markSeen() {
  if (latestSeq === null) return;
  if (seen && Date.now() - Date.parse(seen.time) > PAUSE_MS) {
    startFrom(seen);
    onNewVisit();
  }
  seen = now();
  sessionStorage.setItem("seen", JSON.stringify(seen));
  post("visit", seen, { keepalive: true }).catch(() => {}); // the next visit then shows a little more
}

function onInput() {
  if (!seen || Date.now() - Date.parse(seen.time) > SAVE_EVERY_MS) markSeen();
}

for (const type of ["pointerdown", "pointermove", "keydown", "wheel"]) addEventListener(type, onInput, { passive: true });
document.addEventListener("visibilitychange", markSeen);

$("seen").onclick = () => {
  markSeen();
  startFrom(seen);
  onNewVisit();
};

export function newsList(news, status) {
  const rank = (issue) => (words.hasRedCi(issue) ? 0 : status.groups.indexOf(words.groupOf(issue.status, status.groups)));
  const issues = news.issues.toSorted((a, b) => rank(a) - rank(b));
  const withRepo = words.hasSeveralRepos([...status.issues, ...issues]);
  const rows = issues.map((issue) =>
    h(
      "a.news",
      { key: `news ${issue.ref}`, href: words.linkTo(issue.ref) },
      words.issueName(issue.ref, withRepo),
      h("bdi.title", issue.title),
      words.statusPill(issue, status.groups),
      h("span.figures", issue.cost_usd > 0 && words.dollars(issue.cost_usd)),
    ),
  );
  const rest = rows.splice(LISTED);
  return [
    h("h2", `Since your last visit, ${words.moment(news.since.time)}`),
    h("p.total", `${words.counted(issues.length, "issue")} changed, and `, h("b", words.cost(news)), " was spent."),
    rows,
    rest.length > 0 && h("details", h("summary.dim", `${rest.length} more`), rest),
  ];
}
