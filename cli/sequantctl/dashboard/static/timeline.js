// An issue's runs, each as a bar for every step.

import { h } from "./dom.js";
import { output } from "./output.js";
import { commandResult } from "./review.js";
import { between, cost, dollars, duration, moment, spaced } from "./words.js";

const OUTCOMES = { running: "cyan", passed: "green", failed: "red", interrupted: "dim" };

export const timelines = (runs) => h("div.runs", runs.toReversed().map(timeline));

function timeline(run) {
  const whole = between(run.opened, run.ended);
  const cause = run.reactions.length ? `for ${run.reactions.join(", ")}` : `by ${run.cause}`;
  const facts = [`${moment(run.opened)} ${cause}`, spaced(run.status ?? "running"), duration(whole), cost(run)];
  return h(
    "div.run",
    { key: run.id },
    h("h3", `Run ${run.run} `, h("span.dim", facts.join(" · "))),
    run.steps.map((each) => step(each, run.opened, whole || 1)),
  );
}

function step(each, opened, whole) {
  const isNote = each.kind === "note";
  const name = each.kind === "wait" ? `wait: ${spaced(each.name)}` : each.name;
  const facts = [moment(each.started, { seconds: true }), !isNote && each.outcome, each.model];
  return h(
    "details.step",
    { key: `${each.started} ${each.name}` },
    h(
      "summary",
      h(`span.${each.outcome === "failed" ? "red" : ""}`, name, each.iteration > 1 && ` ${each.iteration}`),
      isNote ? h("span.dim", each.summary) : h("span.track", bar(each, opened, whole)),
      h("span.figures", isNote ? moment(each.started) : duration(between(each.started, each.ended))),
      h("span.figures", each.cost_usd !== null && dollars(each.cost_usd)),
    ),
    h("p.dim", facts.filter(Boolean).join(" · ")),
    h("p", each.summary),
    each.details.map((text) => h("p", `– ${text}`)),
    each.failures.length > 0 ? each.failures.map(commandResult) : output(each.output, "output", name),
  );
}

function bar(each, opened, whole) {
  const percent = (seconds) => `${Math.min((100 * seconds) / whole, 100)}%`;
  const colour = each.kind === "wait" ? "yellow" : OUTCOMES[each.outcome];
  const style = {
    marginLeft: `min(${percent(between(opened, each.started))}, 100% - 4px)`,
    width: percent(between(each.started, each.ended)),
  };
  return h(`span.bar.${each.kind}.${colour}`, { style });
}
