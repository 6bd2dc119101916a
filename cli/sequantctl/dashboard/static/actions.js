// The form that acts on the open issue. Each issue has its own draft, and its own result of the last action.

import { post } from "./api.js";
import { $, h, show } from "./dom.js";

// For this long after the buttons or their subject have changed, they do nothing.
// So the second half of a double click cannot hit what has just appeared.
const SETTLE_MS = 700;
const CONFIRMATIONS = {
  cancel: "Cancel this run? The agent is stopped, and its files are kept.",
  reject: "Reject this, and stop the work? The files are kept.",
};
const DONE = { approve: "Approved.", reject: "Rejected.", retry: "Retrying.", resume: "Resumed.", cancel: "Cancelled." };

const form = $("actions");
const { text, cost, result } = form.elements;
const results = new Map(); // by ref: {text, error, state}
const busy = new Set(); // the refs with a request in flight
const firstShown = new Map(); // by ref: the id of the plan or commit that this tab showed first, since its last action
const decided = new Map(); // by ref: the id that this tab's last action was about
let current = null; // {ref, offer, approval, obstacle, since}
let onChange = () => {};

const draftKey = (ref) => `draft ${ref}`;
const draftOf = (ref) => sessionStorage.getItem(draftKey(ref)) ?? "";
const stateOf = (issue) => `${issue.run} ${issue.status} ${issue.approval?.id}`;

export function onActionChange(listener) {
  onChange = listener;
}

export function errorOf(ref) {
  const last = results.get(ref);
  return last?.error && last.text;
}

// Forgets the results whose cause has gone: an outage that is over, or an issue that has moved on.
// `askedAt` is when these issues were requested. The first state that is read after an action is the one it belongs to.
export function expireResults(issues, askedAt) {
  for (const issue of issues) {
    const last = results.get(issue.ref);
    if (!last || askedAt < last.at) continue;
    last.state ??= stateOf(issue);
    if (last.error?.isOutage || last.state !== stateOf(issue)) results.delete(issue.ref);
  }
}

// `obstacles` says why no button can be used (`all`), why Approve cannot (`approve`), and what to know first (`warning`).
export function showActions(details, obstacles) {
  form.hidden = !details || Object.keys(details.actions.buttons).length === 0;
  if (!details) {
    current = null;
    return;
  }
  const { issue, actions: offer } = details;
  if (issue.ref !== current?.ref) {
    text.value = draftOf(issue.ref);
    cost.value = "";
  }
  const isUndecided = issue.approval && issue.approval.id !== decided.get(issue.ref);
  if (isUndecided && !firstShown.has(issue.ref)) firstShown.set(issue.ref, issue.approval.id);
  const subject = JSON.stringify([issue.ref, offer.buttons, issue.approval]);
  let since = current?.since ?? -Infinity;
  if (current?.ref === issue.ref && current.subject !== subject) {
    since = performance.now();
    setTimeout(onChange, SETTLE_MS + 10);
  }
  current = { ref: issue.ref, offer, approval: issue.approval, obstacles, subject, since };

  text.hidden = !offer.takes_text;
  text.placeholder = placeholder(offer.buttons);
  $("cost-limit").hidden = !offer.takes_cost;
  show($("buttons"), Object.entries(offer.buttons).map(button));
  show($("hint"), obstacles.all || obstacles.approve || offer.hint);
  const warnings = issue.approval ? [changeWarning(), obstacles.warning] : [];
  show($("warnings"), warnings.filter(Boolean).map((warning) => h("p.callout.yellow", warning)));
  const last = results.get(issue.ref);
  result.value = last?.text ?? "";
  result.className = last?.error ? "red" : "dim";
}

function changeWarning() {
  const { ref, approval } = current;
  if (!firstShown.has(ref) || firstShown.get(ref) === approval.id) return null;
  return `The ${approval.point === "plan" ? "plan" : "commit"} has changed since you first opened it.`;
}

// Returns the question to ask before an action, if there is one.
function confirmation(name) {
  if (name === "approve" && changeWarning()) return `${changeWarning()} Approve the new one?`;
  return CONFIRMATIONS[name];
}

function placeholder(buttons) {
  if (buttons.approve) return "Message to the agent. It goes with your decision.";
  if (buttons.prompt) return "Message to the agent";
  return "Message to the agent (optional)";
}

// A disabled button would lose the focus, so it is only marked as such.
function button([name, label], index) {
  const attributes = { key: `action ${name}`, name, type: "button", "aria-disabled": String(!canUse(name)) };
  if (index === 0) return h("button.primary", attributes, label);
  if (name in CONFIRMATIONS) return h("button.danger", attributes, label);
  return h("button", attributes, label);
}

function canUse(name) {
  const { ref, offer, obstacles, since } = current;
  if (!offer.buttons[name] || busy.has(ref) || obstacles.all || obstacles[name]) return false;
  return performance.now() - since >= SETTLE_MS;
}

async function act(name) {
  if (!current || !canUse(name)) return;
  const { ref, offer, approval } = current; // what is on the screen at the click
  const sendsText = offer.takes_text && name !== "cancel";
  const body = { ref, text: sendsText ? text.value : "", shown: approval, max_cost: offer.takes_cost ? cost.value : "" };
  const missing = missingField(name, offer, body);
  if (missing) {
    missing.field.setCustomValidity(missing.message);
    missing.field.reportValidity();
    return;
  }
  const question = confirmation(name);
  if (question && !confirm(question)) return;

  busy.add(ref);
  results.delete(ref);
  onChange();
  try {
    const { notes, changed } = await post(name, body);
    decided.set(ref, approval?.id);
    firstShown.delete(ref);
    removeFromDraft(ref, body.text);
    results.set(ref, { text: [changed && DONE[name], ...notes].filter(Boolean).join("\n"), at: performance.now() });
  } catch (error) {
    results.set(ref, { text: error.message, error, at: performance.now() });
  }
  busy.delete(ref);
  if (current?.ref === ref) current.since = performance.now();
  setTimeout(onChange, SETTLE_MS + 10);
  onChange({ reload: true });
}

function missingField(name, offer, body) {
  if (name === "prompt" && !body.text.trim()) return { field: text, message: "Type a message for the agent first." };
  if (offer.takes_cost && !body.max_cost.trim()) return { field: cost, message: "Type a higher cost limit first." };
  return null;
}

// Removes what was sent, and keeps whatever was typed meanwhile.
function removeFromDraft(ref, sent) {
  const draft = draftOf(ref);
  if (!sent || !draft.startsWith(sent)) return;
  const rest = draft.slice(sent.length).trimStart();
  sessionStorage.setItem(draftKey(ref), rest);
  if (current?.ref === ref) text.value = rest;
}

// At an approval, the three decisions are too different for a default.
function pressMainButton() {
  if (!current.approval) act(Object.keys(current.offer.buttons)[0]);
}

form.onsubmit = (event) => {
  event.preventDefault();
  pressMainButton(); // Enter in the cost field
};
form.oninput = (event) => {
  event.target.setCustomValidity("");
  if (event.target === text) sessionStorage.setItem(draftKey(current.ref), text.value);
};
$("buttons").onclick = (event) => {
  if (event.target.name) act(event.target.name);
};
text.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) pressMainButton();
};
