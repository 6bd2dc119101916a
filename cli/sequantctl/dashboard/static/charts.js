// Cost and outcomes over all runs.

import { h } from "./dom.js";
import { colourOf } from "./issues.js";
import { dollars, duration, spaced } from "./words.js";

const WEEKS = 8;

export function charts(stats, groups) {
  const costs = (spendings) => spendings.map((each) => [each.name, each.cost_usd, dollars(each.cost_usd), "cyan"]);
  const counts = (tally, colour) => Object.entries(tally).map(([name, n]) => [spaced(name), n, String(n), colour(name)]);
  const rate = stats.first_pass_rate;
  return [
    h(
      "div.card.tiles",
      tile(dollars(stats.total.cost_usd), `spent on ${stats.issues} issue${stats.issues === 1 ? "" : "s"}`),
      tile(stats.merged ? dollars(stats.cost_per_merged_usd) : "–", "per merged pull request"),
      tile(rate === null ? "–" : `${Math.round(100 * rate)}%`, "passed their first review"),
      tile(duration(stats.working_seconds), `working, ${duration(stats.waiting_seconds)} waiting`),
    ),
    chart("Outcomes", counts(stats.outcomes, (status) => colourOf(status, groups))),
    chart("Failures, over all runs", counts(stats.failures, () => "red")),
    chart("Cost by phase", costs(stats.by_phase)),
    chart("Cost by week", costs(stats.by_week.slice(-WEEKS))),
  ];
}

const tile = (figure, meaning) => h("div", h("b", figure), h("span.dim", meaning));

function chart(title, rows) {
  const most = Math.max(...rows.map(([, value]) => value)) || 1;
  const cells = rows.map(([name, value, label, colour]) => [
    h("span", name),
    h("span", h(`span.bar.${colour || "dim"}`, { style: { width: `${(100 * value) / most}%` } })),
    h("span.figures", label),
  ]);
  return h("div.card", h("h2", title), rows.length ? h("div.chart", cells) : h("p.dim.empty", "None yet."));
}
