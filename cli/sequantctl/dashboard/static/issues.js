// The list of issues, grouped by status, and their counts in the header.

import { h } from "./dom.js";
import * as words from "./words.js";

const SIGNS = { pending: "·", in_progress: "●", completed: "✓", failed: "✗", skipped: "–" };
const NO_ADVICE = ["queued", "nothing"];

// Returns the groups that have issues. A pull request with red CI needs attention, so it is not among the green ones.
export function grouped({ groups, issues, hidden }) {
  const withRedCi = issues.filter(words.hasRedCi);
  const others = issues.filter((issue) => !words.hasRedCi(issue));
  const [stopped, ...rest] = groups.map((group) => ({
    ...group,
    members: others.filter((issue) => group.statuses.includes(issue.status)),
    unlisted: group.statuses.includes("merged") ? hidden : 0,
  }));
  return [stopped, { name: "with failed CI", colour: "red", members: withRedCi, unlisted: 0 }, ...rest]
    .map((group) => ({ ...group, count: group.members.length + group.unlisted }))
    .filter((group) => group.count > 0);
}

export function tally(status) {
  return grouped(status).map((group) => h(`span.pill.${group.colour ?? ""}`, `${group.count} ${group.name}`));
}

// `errorOf` gives the error of the last action on an issue, if there is one.
export function list(status, chosen, errorOf) {
  const withRepo = words.hasSeveralRepos(status.issues);
  const sections = grouped(status).map((group) =>
    h(
      "section.card",
      { key: group.name },
      h("h2", group.name),
      group.members.map((issue) => row(issue, status.groups, issue.ref === chosen, withRepo, errorOf(issue.ref))),
      group.unlisted > 0 && h("p.dim.empty", `${group.unlisted} closed earlier, and not listed.`),
    ),
  );
  if (sections.length === 0) return h("p.card.empty", "No issues yet. Queue one above.");
  return sections;
}

function row(issue, groups, isChosen, withRepo, error) {
  const { repo, name } = words.splitRef(issue.ref);
  const why = reason(issue);
  const isIdle = NO_ADVICE.includes(why);
  return h(
    `a.issue.${words.hasRedCi(issue) ? "alarm" : ""}`,
    { key: `row ${issue.ref}`, href: words.linkTo(issue.ref), "aria-current": String(isChosen) },
    h("span.headline", h("b.name", name), " ", h("bdi.title", issue.title)),
    h(
      "span.facts",
      words.statusPill(issue, groups),
      withRepo && repo && h("span.repo", { title: repo }, repo),
      !isIdle && roadmap(issue),
      h("span.figures", figures(issue)),
    ),
    !isIdle && h("span.why", why),
    error && h("span.why.red", error),
  );
}

function reason(issue) {
  if (issue.error) return issue.error.message.replace(":\n- ", ": ");
  return issue.reservations[0] ?? words.nextAction(issue);
}

function figures(issue) {
  if (!issue.started) return issue.cost_usd > 0 && words.cost(issue);
  return `${words.duration(issue.duration ?? words.between(issue.started))} · ${words.cost(issue)}`;
}

function roadmap(issue) {
  const sign = (status) => (issue.wait && status === "in_progress" ? "‖" : SIGNS[status]);
  return h("span.roadmap", issue.phases.map(({ name, status }) => h(`span.${status}`, `${name} ${sign(status)}`)));
}
