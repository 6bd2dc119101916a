// Follows the events, asks again for whatever they may have changed, and draws it.

import { address, get } from "./api.js";
import { charts } from "./charts.js";
import { $, h, show } from "./dom.js";
import { linkTo, list, tally } from "./issues.js";
import { showActions } from "./actions.js";
import { heading, issueBody } from "./timeline.js";
import { moment } from "./words.js";

const EVENTS_KEPT = 500;
const PAUSE_MS = 250; // between two rounds of asking, however many events come
const known = { status: null, stats: null, timeline: null, error: null };
const stale = new Set();
let asking = false;
let source = null;
let after = "";

const chosen = () => new URLSearchParams(`ref=${location.hash.slice(1)}`).get("ref");

async function refresh(...parts) {
  parts.forEach((part) => stale.add(part));
  if (asking) return;
  asking = true;
  while (stale.size) {
    const due = [...stale].filter((part) => part !== "timeline" || chosen());
    stale.clear();
    known.error = null;
    await Promise.all(due.map(fetchPart));
    draw();
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  }
  asking = false;
}

async function fetchPart(part) {
  try {
    known[part] = await (part === "timeline" ? get("story", { ref: chosen() }) : get(part, {}));
  } catch (error) {
    known.error = error.message;
  }
}

function draw() {
  const { status, stats } = known;
  show($("notes"), [known.error, ...(status?.notes ?? [])].filter(Boolean).map((note) => h("p", note)));
  if (!status) return;
  const issue = known.timeline?.issues.find((each) => each.ref === chosen());
  const stopped = status.issues.filter((each) => status.groups[0].statuses.includes(each.status)).length;
  document.title = stopped ? `(${stopped}) sequantd` : "sequantd";
  show($("tally"), tally(status));
  show($("usage"), status.usage.replace(/\.$/, ""));
  show($("issues"), list(status, chosen()));
  [$("overview").hidden, $("issue").hidden] = [Boolean(issue), !issue];
  if (issue) {
    showActions(issue);
    show($("heading"), heading(issue, status));
    show($("timeline"), issueBody(issue, known.timeline.runs));
  } else if (stats) show($("overview"), charts(stats, status.groups));
}

const line = (event) =>
  h(
    "li",
    h("time.dim", moment(event.time, { seconds: true })),
    event.ref ? h("a", { href: linkTo(event.ref) }, event.name) : h("span", event.name),
    h(`span.${event.colour ?? ""}`, { title: event.text }, event.text),
  );

function connected(is) {
  [$("link").textContent, $("link").className] = is ? ["live", "green"] : ["offline", "red"];
}

// A browser has six connections for all of a host's tabs, so a tab that nobody looks at gives its own up.
function listen() {
  source?.close();
  if (document.hidden) return;
  source = new EventSource(address("events", { after }));
  source.onmessage = onEvents;
  source.onerror = () => {
    connected(false);
    refresh("status"); // which says why
  };
}

function onEvents(message) {
  after = message.lastEventId;
  const events = JSON.parse(message.data);
  $("events").prepend(...events.map(line).reverse());
  while ($("events").childElementCount > EVENTS_KEPT) $("events").lastChild.remove();
  connected(true);
  refresh("status", "timeline", ...(events.length && known.stats && events.every((event) => event.type === "progress") ? [] : ["stats"]));
}

listen();
document.onvisibilitychange = listen;
window.onhashchange = () => {
  $("timeline").replaceChildren();
  $("side").scrollTo(0, 0);
  window.scrollTo(0, 0);
  refresh("timeline");
};
setInterval(draw, 1000); // what is under way grows
setInterval(() => refresh("status"), 30_000); // a poll's error is no event
