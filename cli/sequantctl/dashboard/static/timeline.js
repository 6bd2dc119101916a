// One issue: why it has its status, its criteria, and each run's timeline.

import { h, link } from "./dom.js";
import { colourOf } from "./issues.js";
import { between, cost, dollars, duration, moment, next, spaced } from "./words.js";

const CRITERIA = { met: ["✓", "green"], not_met: ["✗", "red"], pending: ["·", "dim"] };
const EVIDENCE = { passed: ["✓", "green"], failed: ["✗", "red"], warning: ["!", "yellow"], note: ["·", "dim"] };
const OUTCOMES = { running: "cyan", passed: "green", failed: "red", interrupted: "dim" };

export function heading(issue, status) {
  const facts = [issue.pr && link(issue.pr.url, `PR #${issue.pr.number}`), issue.ci && issue.ci !== "none" && `CI ${spaced(issue.ci)}`];
  return [
    h("a.close", { href: "#", title: "Back to the overview" }, "✕"),
    h("h2.title", link(issue.url, status.names[issue.ref] ?? issue.ref), " ", h("bdi", issue.title)),
    h(
      "p.facts",
      h(`span.pill.${colourOf(issue.status, status.groups)}`, spaced(issue.status)),
      [...facts, cost(issue), h("code", issue.branch)].filter(Boolean).map((fact) => h("span", fact)),
    ),
    h(
      "div",
      issue.error && h("div.callout.red", h("p", issue.error.message), issue.error.output && h("pre", issue.error.output)),
      issue.reservations.map((text) => h("div.callout.magenta", h("p", text))),
      issue.unread.map((text) => h("div.callout.dim", h("p", `Not read yet: ${text}`))),
    ),
    issue.next !== "nothing" && h("p.next", h("span.dim", issue.status === "in_progress" ? "Now: " : "Next: "), next(issue)),
  ];
}

export const issueBody = (issue, runs) => [
  h("div", issue.read_first.length > 0 && [h("h3", "Read first"), h("ul.criteria", issue.read_first.map(evidence))]),
  h("div", issue.criteria.length > 0 && [h("h3", "Criteria"), h("ul.criteria", issue.criteria.map(criterion))]),
  h("div", issue.checks.length > 0 && [h("h3", "Checks"), h("ul.criteria", issue.checks.map(check))]),
  h("div", issue.evidence.length > 0 && [h("h3", "Evidence"), h("ul.criteria", issue.evidence.map(evidence))]),
  h("div", issue.findings.length > 0 && [h("h3", "Findings"), h("ul.criteria", issue.findings.map(finding))]),
  h("div.runs", runs.map(timeline)),
];

function item([sign, colour], text, evidence) {
  return h("li", h(`b.${colour}`, sign), h("div", h("p", text), evidence && h("p.dim.evidence", evidence)));
}

const criterion = (each) => item(CRITERIA[each.status], [h("b", each.id), " ", each.description, each.proposed && " (proposed)"], each.evidence);
const evidence = (line) => item(EVIDENCE[line.outcome], line.text, line.about.items.map((each) => each.name).join(", "));
const finding = (each) => item(["!", "yellow"], each.description, each.evidence);
const check = ({ command, outcome }) =>
  item(CRITERIA[{ passed: "met", pending: "pending" }[outcome] ?? "not_met"], [h("code", command), ` ${outcome}`]);

function timeline(run) {
  const whole = between(run.opened, run.ended);
  const cause = run.reactions.length ? `for ${run.reactions.join(", ")}` : `by ${run.cause}`;
  const facts = [`${moment(run.opened)} ${cause}`, spaced(run.status ?? "under way"), `${duration(whole)} in all`, dollars(run.cost_usd)];
  return h(
    "div.run",
    h("h3", `Run ${run.run} `, h("span.dim", facts.join(" · "))),
    run.steps.map((step) => bar(step, run.opened, whole || 1)),
  );
}

function bar(step, opened, whole) {
  const took = between(step.started, step.ended);
  const percent = (seconds) => `${Math.min((100 * seconds) / whole, 100)}%`;
  const colour = step.kind === "wait" ? "yellow" : OUTCOMES[step.outcome];
  const name = step.kind === "wait" ? `wait: ${spaced(step.name)}` : step.name;
  const place = { marginLeft: `min(${percent(between(opened, step.started))}, 100% - 4px)`, width: percent(took) };
  const isNote = step.kind === "note";
  return h(
    "details.step",
    h(
      "summary",
      h(`span.${step.outcome === "failed" ? "red" : ""}`, name, step.iteration > 1 && ` ${step.iteration}`),
      isNote ? h("span.dim", step.summary) : h("span.track", h(`span.bar.${step.kind}.${colour}`, { style: place })),
      h("span.figures", isNote ? moment(step.started) : duration(took)),
      h("span.figures", step.cost_usd !== null && dollars(step.cost_usd)),
    ),
    h("p.dim", [moment(step.started, { seconds: true }), !isNote && step.outcome, step.model].filter(Boolean).join(" · ")),
    h("p", step.summary),
    step.details.map((text) => h("p", `– ${text}`)),
    step.output && h("pre", step.output),
  );
}
