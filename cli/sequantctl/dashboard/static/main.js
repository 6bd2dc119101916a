// Keeps what the page knows, asks again for whatever an event may have changed, and draws it.

import { errorOf, expireResults, onActionChange, showActions } from "./actions.js";
import { get } from "./api.js";
import { charts } from "./charts.js";
import { connect } from "./connection.js";
import { changes } from "./diff.js";
import { $, h, keepingFocus, show } from "./dom.js";
import { grouped, list, tally } from "./issues.js";
import { chosenRef, focusFallback, onNavigation } from "./navigation.js";
import { revealFailures } from "./output.js";
import { showCheckouts } from "./queue.js";
import { findings, laterPlan, state, title } from "./review.js";
import { timelines } from "./timeline.js";
import { fetchNews, newsList, onVisitChange } from "./visit.js";
import { counted, hasSeveralRepos, issueName, linkTo, moment } from "./words.js";

const EVENTS_KEPT = 300;
const PAUSE_MS = 250; // between two rounds of asking, however many events come
const STATUS_EVERY_MS = 30_000; // a failed poll of the forge is no event

// The parts, in the order in which they are asked for. A later one may need an earlier one.
const LOADERS = { status: loadStatus, issue: loadIssue, diff: loadDiff, news: loadNews, stats: () => get("stats") };
const known = { status: null, issue: null, diff: null, news: null, stats: null };
const errors = new Map(); // by part
const stale = new Set();
let events = []; // newest first
let outage; // why the daemon does not answer; null while it does, and undefined at first
let isLoading = false;
let drawnDiff = null;

// Asking

async function loadStatus() {
  const askedAt = performance.now();
  const status = await get("status");
  expireResults(status.issues, askedAt);
  return status;
}

function loadIssue() {
  const ref = chosenRef();
  return ref && get("issue", { ref });
}

function loadDiff() {
  const details = openIssue();
  if (!details?.commit) return null;
  return openDiff() ?? get("diff", { ref: details.issue.ref, commit: details.commit });
}

function loadNews() {
  return known.status && fetchNews(known.status.seq);
}

async function refresh(...parts) {
  for (const part of parts) stale.add(part);
  if (isLoading) return;
  isLoading = true;
  while (stale.size > 0) {
    for (const part of Object.keys(LOADERS)) {
      if (stale.delete(part)) await load(part);
    }
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  }
  isLoading = false;
}

async function load(part) {
  try {
    known[part] = await LOADERS[part]();
    errors.delete(part);
  } catch (error) {
    errors.set(part, error);
  }
  draw();
}

// The details of the chosen issue, or null while they have not loaded. Likewise the diff of its present commit.
function openIssue() {
  return known.issue?.issue.ref === chosenRef() ? known.issue : null;
}

function openDiff() {
  const details = openIssue();
  const isCurrent = details && known.diff?.ref === details.issue.ref && known.diff.commit === details.commit;
  return isCurrent ? known.diff : null;
}

// Drawing

function draw() {
  keepingFocus(() => {
    drawHeader();
    if (!known.status) return;
    drawList();
    drawIssue();
    drawEvents();
  }, focusFallback);
  revealFailures();
}

function drawHeader() {
  const { status } = known;
  const problems = outage ? [outage] : [...errors].filter(([part]) => part !== "diff").map(([, error]) => error);
  const notes = new Set([...problems.map((error) => error.message), ...(status?.notes ?? [])]);
  show($("notes"), [...notes].map((note) => h("p", note)));
  if (outage !== undefined) {
    show($("link"), connectionText());
    $("link").className = outage ? "red" : "green";
  }
  if (!status) return;
  const needAttention = grouped(status).filter((group) => group.colour === "red").flatMap((group) => group.members);
  document.title = needAttention.length > 0 ? `(${needAttention.length}) sequantd` : "sequantd";
  show($("tally"), tally(status));
  show($("usage"), status.usage.replace(/\.$/, ""));
}

function connectionText() {
  if (!outage) return "live";
  return outage.status === 504 ? "not responding" : "offline";
}

function drawList() {
  const { status, news, stats } = known;
  showCheckouts(status.checkouts);
  $("news").hidden = !news?.issues.length;
  if (news) show($("news-list"), newsList(news, status));
  show($("issues"), list(status, chosenRef(), errorOf));
  $("overview").hidden = chosenRef() !== null;
  if (stats) show($("overview"), charts(stats, status));
}

function drawIssue() {
  const ref = chosenRef();
  const details = openIssue();
  $("issue").hidden = ref === null;
  const listed = details?.issue ?? known.status.issues.find((each) => each.ref === ref);
  const below = details ? state(details, known.status.groups) : !errors.has("issue") && h("p.dim", "Loading…");
  show($("heading"), ref && [title(ref, listed), h("div", { key: ref }, below)]);
  show($("findings"), details && h("div", { key: ref }, findings(details)));
  drawDiff(details);
  show($("history"), details && h("div", { key: ref }, laterPlan(details), timelines(details.runs)));
  showActions(details, obstacles(details));
}

// A diff can be long, so it is drawn only when it changes.
function drawDiff(details) {
  const diff = openDiff();
  if (diff && diff === drawnDiff) return;
  drawnDiff = diff;
  if (diff) show($("diff"), h("div", { key: diff.ref }, changes(diff)));
  else if (details?.commit && errors.has("diff")) show($("diff"), h("p.callout.red", errors.get("diff").message));
  else show($("diff"));
}

function obstacles(details) {
  const lacksDiff = details?.issue.approval?.point === "publish" && !openDiff();
  const partial = openDiff()?.files.filter((file) => file.is_partial).length;
  return {
    warning: partial > 0 && `The page cannot show all of ${counted(partial, "changed file")}.`,
    all: outage && "The daemon cannot be reached. Your message is kept.",
    approve: lacksDiff && "You can approve once the changes have loaded.",
  };
}

function drawEvents() {
  const ref = chosenRef();
  const withRepo = hasSeveralRepos(known.status.issues);
  show($("events-title"), ref ? "Events of this issue" : "Events");
  const lines = (ref ? eventsOf(ref) : events).map((event) =>
    h(
      "li",
      { key: event.seq },
      h("time.dim", moment(event.time, { seconds: true })),
      !ref && source(event, withRepo),
      h(`span.text.${event.colour ?? ""}`, event.text),
    ),
  );
  show($("events"), lines);
}

// The issue's stored events, and those that have come since they were read. Newest first.
function eventsOf(ref) {
  const stored = openIssue()?.events ?? [];
  const last = stored.at(-1)?.seq ?? 0;
  return [...events.filter((event) => event.ref === ref && event.seq > last), ...stored.toReversed()];
}

function source(event, withRepo) {
  if (!event.ref) return h("span", event.name);
  return h("a", { href: linkTo(event.ref), tabindex: -1 }, issueName(event.ref, withRepo)); // the list has them all
}

// What sets it going

function onEvents(batch) {
  events = [...batch.toReversed(), ...events].slice(0, EVENTS_KEPT);
  const isOnlyProgress = batch.length > 0 && batch.every((event) => event.type === "progress");
  if (!isOnlyProgress) refresh(...Object.keys(LOADERS));
  else if (batch.some((event) => event.ref === chosenRef())) refresh("status", "issue");
  else refresh("status");
}

function onHealth(error) {
  const isBack = outage !== null && error === null;
  outage = error;
  if (isBack) refresh(...Object.keys(LOADERS));
  else if (!error && errors.size > 0) refresh(...errors.keys(), "diff");
  draw();
}

connect({ onEvents, onHealth });
onNavigation(() => {
  errors.delete("issue");
  errors.delete("diff");
  draw();
  refresh("issue", "diff");
});
onActionChange(({ reload } = {}) => {
  draw();
  if (reload) refresh("status", "issue", "diff");
});
onVisitChange(() => refresh("news"));
setInterval(draw, 1000); // durations grow
setInterval(() => refresh("status"), STATUS_EVERY_MS);
