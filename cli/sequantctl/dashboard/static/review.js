// One issue as a reviewer reads it: why it has its status, then its plan, CI, checks and evidence.

import { h, link } from "./dom.js";
import { markdown } from "./markdown.js";
import { output } from "./output.js";
import * as words from "./words.js";

const PASSED = ["✓", "green"];
const FAILED = ["✗", "red"];
const WARNING = ["!", "yellow"];
const NEUTRAL = ["·", "dim"];
const CRITERIA = { met: PASSED, not_met: FAILED, pending: NEUTRAL };
const EVIDENCE = { passed: PASSED, failed: FAILED, warning: WARNING, note: NEUTRAL };
const CI = { passed: "CI passed.", pending: "CI is running.", not_run: "CI did not run.", failed: "CI failed." };

// The title alone, which is known before the rest has loaded.
export function title(ref, issue) {
  const { repo, name } = words.splitRef(ref);
  return [
    h("a.close", { href: "#" }, "← All issues"),
    h("p.dim.repository", repo),
    h("h2", { id: "issue-title", tabindex: -1 }, link(issue?.url, name), " ", h("bdi", issue?.title)),
  ];
}

export function state({ issue, error_output: errorOutput }, groups) {
  const facts = [issue.pr && link(issue.pr.url, words.pullName(issue)), words.cost(issue), h("code", issue.branch)];
  return [
    h("p.facts", words.statusPill(issue, groups), facts.filter(Boolean).map((fact) => h("span", fact))),
    issue.error && stopReason(issue, errorOutput),
    issue.reservations.map((text) => h("div.callout.magenta", h("p", text))),
    issue.unread.map((text) => h("div.callout.dim", h("p", `The agent has not read this yet: ${text}`))),
    nextStep(issue),
  ];
}

function stopReason(issue, errorOutput) {
  const colour = issue.approval ? "cyan" : "red";
  const evidence = output(errorOutput, `error ${issue.run}`, "the failed step");
  return h(`div.callout.${colour}`, { key: "error" }, h("p", issue.error.message), evidence);
}

function nextStep(issue) {
  if (issue.next === "nothing" || issue.approval) return null; // the buttons say it
  const label = issue.status === "in_progress" ? "Now: " : "Next: ";
  return h("p.next", h("span.dim", label), words.nextAction(issue));
}

export function findings(details) {
  const { issue } = details;
  return [
    isAboutThePlan(details) && plan(details, true),
    section("Read first", issue.read_first.map(evidence)),
    section("CI", ci(details)),
    section("Checks", checks(details)),
    section("Evidence", issue.evidence.map(evidence)),
    section("Criteria", issue.criteria.map(criterion)),
    section("Review", review(details)),
    pullRequestText(details),
  ];
}

// Until there is a change to look at, the plan comes first. After that it is background.
const isAboutThePlan = ({ issue, title }) => issue.approval?.point === "plan" || !title;

export const laterPlan = (details) => !isAboutThePlan(details) && plan(details, false);

function plan({ plan: tree, plan_source: source, issue }, open) {
  if (!source) return null;
  const id = issue.approval?.point === "plan" ? issue.approval.id : "";
  return h(
    "details.plan",
    { key: `plan ${id}`, open },
    h("summary", h("h3", "Plan ", h("span.dim", id))),
    markdown(tree),
    h("details.source", h("summary.dim", "Show as plain text"), h("pre", source)),
  );
}

function section(name, items) {
  const present = items.filter(Boolean);
  return present.length > 0 && h("section", { key: name, "aria-label": name }, h("h3", name), h("ul.items", present));
}

const item = ([sign, colour], ...content) => h("li", h(`b.${colour}`, sign), h("div", content));
const detail = (text) => text && h("p.dim.detail", text);

function criterion({ id, status, description, proposed, evidence }) {
  return item(CRITERIA[status], h("p", h("b", id), " ", description, proposed && " (proposed)"), detail(evidence));
}

function evidence({ outcome, text, about }) {
  const examples = about.items.map(({ name, note, detail: printed }) => {
    const label = [h("code", name), note && ` ${note}`];
    return printed ? h("details.detail", h("summary", label), h("pre", printed)) : h("p.detail", label);
  });
  const more = about.count - about.items.length;
  return item(EVIDENCE[outcome], h("p", text), examples, more > 0 && detail(`and ${more} more`));
}

function review({ issue, review: summary }) {
  const verdict = issue.verdict && item(NEUTRAL, h("p", h("b", issue.verdict), " ", summary));
  return [verdict, ...issue.findings.map((each) => item(WARNING, h("p", each.description), detail(each.evidence)))];
}

function checks(details) {
  const { issue, checks: results } = details;
  if (isAboutThePlan(details) && results.length === 0) return [];
  const pending = issue.checks.filter(({ outcome }) => outcome === "pending");
  return [
    ...results.map((result) => item(result.outcome === "passed" ? PASSED : FAILED, commandResult(result))),
    ...pending.map(({ command }) => item(NEUTRAL, h("p", h("code", command), " has not run on this commit"))),
  ];
}

// A command with its own output, which is open if it failed.
export function commandResult({ command, outcome, output: content, file }) {
  return h(
    "details.check",
    { key: `${file} ${outcome}`, open: outcome !== "passed" },
    h("summary", h("code", command), ` ${outcome}`),
    output(content, file, command) ?? detail("It printed nothing."),
    content && file && detail(`Full output: ${file}`),
  );
}

function ci({ issue, ci_jobs: jobs }) {
  if (!CI[issue.ci]) return [];
  if (jobs.length === 0) return [item(issue.ci === "passed" ? PASSED : NEUTRAL, h("p", CI[issue.ci]))];
  return jobs.map((job) =>
    item(
      job.outcome === "failed" ? FAILED : WARNING,
      h("p", link(job.url, job.name), ` ${words.spaced(job.outcome)}`),
      output(job.output, `job ${job.id}`, job.name),
    ),
  );
}

function pullRequestText({ issue, title: subject, description }) {
  if (description.length === 0) return null;
  const open = issue.approval?.point === "publish";
  return h(
    "details.description",
    { key: `description ${open}`, open },
    h("summary", h("h3", "The agent's description")),
    subject && h("p", h("b", subject)),
    markdown(description),
  );
}
