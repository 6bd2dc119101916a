// Cost and outcomes over all runs.

import { h } from "./dom.js";
import { grouped } from "./issues.js";
import { cost, counted, duration, spaced } from "./words.js";

const WEEKS = 8;

export function charts(stats, status) {
  // The same counts as in the header.
  const outcomes = grouped(status).map((group) => bar(group.name, group.count, String(group.count), group.colour));
  const failures = Object.entries(stats.failures).map(([name, count]) => bar(spaced(name), count, String(count), "red"));
  const costs = (spendings) => spendings.map((each) => bar(each.name, each.cost_usd, cost(each), "cyan"));
  const rate = stats.first_pass_rate;
  return [
    h(
      "div.card.tiles",
      tile(cost(stats.total), `spent on ${counted(stats.issues, "issue")}`),
      tile(stats.merged ? cost({ ...stats.total, cost_usd: stats.cost_per_merged_usd }) : "–", "per merged pull request"),
      tile(rate === null ? "–" : `${Math.round(100 * rate)}%`, "passed their first review"),
      tile(duration(stats.working_seconds), `working, ${duration(stats.waiting_seconds)} waiting`),
    ),
    chart("Issues", outcomes),
    chart("Failures, over all runs", failures),
    chart("Cost by phase", costs(stats.by_phase)),
    chart("Cost by week", costs(stats.by_week.slice(-WEEKS))),
  ];
}

const tile = (figure, meaning) => h("div", h("b", figure), h("span.dim", meaning));
const bar = (name, value, label, colour) => ({ name, value, label, colour });

function chart(title, bars) {
  if (bars.length === 0) return h("div.card", h("h2", title), h("p.dim.empty", "None yet."));
  const most = Math.max(...bars.map(({ value }) => value)) || 1;
  const cells = bars.map(({ name, value, label, colour }) => [
    h("span", name),
    h("span", h(`span.bar.${colour ?? "dim"}`, { style: { width: `${(100 * value) / most}%` } })),
    h("span.figures", label),
  ]);
  return h("div.card", h("h2", title), h("div.chart", cells));
}
