// The issues by status.

import { h } from "./dom.js";
import { between, cost, duration, next, spaced } from "./words.js";

const SIGNS = { pending: "·", in_progress: "●", completed: "✓", failed: "✗", skipped: "–" };

export const colourOf = (status, groups) => groups.find((group) => group.statuses.includes(status)).colour ?? "";
export const linkTo = (ref) => `#${encodeURIComponent(ref)}`;

const grouped = ({ groups, issues }) =>
  groups
    .map((group) => ({ ...group, members: issues.filter((issue) => group.statuses.includes(issue.status)) }))
    .filter((group) => group.members.length);

export const tally = (status) =>
  grouped(status).map((group) => h(`span.pill.${group.colour ?? ""}`, `${group.members.length} ${group.name}`));

export function list(status, chosen) {
  const sections = grouped(status).map((group) =>
    h(
      "section.card",
      h("h2", group.name),
      group.members.map((issue) => row(issue, status.names[issue.ref], group.colour ?? "", issue.ref === chosen)),
    ),
  );
  if (status.hidden) sections.push(h("p.dim", `${status.hidden} more were merged or abandoned earlier.`));
  return sections.length ? sections : h("p.card.empty", "No issues yet. Queue one: ", h("code", "sequantctl enqueue 123"));
}

function row(issue, name, colour, chosen) {
  const begun = issue.started || issue.cost_usd > 0;
  const why = issue.error?.message.replace(":\n- ", ": ") ?? issue.reservations[0] ?? next(issue);
  const idle = ["queued", "nothing"].includes(why);
  return h(
    "a.issue",
    { href: linkTo(issue.ref), ariaCurrent: String(chosen) },
    h("b.name", name),
    h("span.title", { title: issue.title }, issue.title),
    h(`span.status.${colour}`, spaced(issue.status)),
    !idle && [
      h("span.why", roadmap(issue), h("span", { title: why }, why)),
      h("span.figures", issue.started && `${duration(issue.duration ?? between(issue.started))} · `, begun && cost(issue)),
    ],
  );
}

function roadmap(issue) {
  const sign = (status) => (issue.wait && status === "in_progress" ? "‖" : SIGNS[status]);
  return h("span.roadmap", issue.phases.map(({ name, status }) => h(`span.${status}`, `${name} ${sign(status)}`)));
}
