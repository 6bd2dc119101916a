// Numbers, times, names and statuses as a person reads them.

import { h } from "./dom.js";

export const dollars = (amount) => `$${amount.toFixed(2)}`;

// A "+" says that some attempts reported no cost.
export function cost(item) {
  if (!item.unknown_cost_attempts) return dollars(item.cost_usd);
  return item.cost_usd ? `${dollars(item.cost_usd)}+` : "unknown cost";
}

export const counted = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export function spaced(name) {
  if (name === "not_started") return "queued";
  return name.replaceAll("_", " ");
}

// The seconds from `start` to `end`, or to now.
export function between(start, end) {
  const until = end ? Date.parse(end) : Date.now();
  return Math.max((until - Date.parse(start)) / 1000, 0);
}

export function duration(seconds) {
  const minutes = Math.floor(seconds / 60);
  if (minutes < 1) return `${Math.floor(seconds)}s`;
  if (minutes < 60) return `${minutes}m`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
  return `${Math.floor(minutes / 1440)}d ${Math.floor((minutes % 1440) / 60)}h`;
}

// The local time, with the day unless it is today.
export function moment(text, { seconds = false } = {}) {
  const time = new Date(text);
  const format = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  if (seconds) format.second = "2-digit";
  if (time.toDateString() !== new Date().toDateString()) Object.assign(format, { day: "numeric", month: "short" });
  return time.toLocaleString([], format);
}

export function nextAction(issue) {
  if (issue.wait?.until) return `${issue.next}, resumes ${moment(issue.wait.until)}`;
  return issue.next;
}

// Splits "acme/widgets#12" into its repository and "#12", which may also be "!12".
// A task file has no repository, and is named by its file.
export function splitRef(ref) {
  if (ref.startsWith("file:")) return { repo: "", name: ref.slice(ref.lastIndexOf("/") + 1) };
  const at = ref.search(/[#!]\d+$/);
  return { repo: ref.slice(0, at), name: ref.slice(at) };
}

export const hasSeveralRepos = (issues) => new Set(issues.map(({ ref }) => splitRef(ref).repo).filter(Boolean)).size > 1;

// An issue's name within a line. Where room is short, the repository is cut and the number is not.
export function issueName(ref, withRepo) {
  const { repo, name } = splitRef(ref);
  return h("span.issue-name", { title: ref }, withRepo && repo && h("span.repo", repo.split("/").at(-1)), h("b", name));
}

// Such as "PR #12" or "MR !12".
export const pullName = ({ forge, pr }) => `${forge.pull_abbreviation} ${forge.pull_sign}${pr.number}`;

export const linkTo = (ref) => `#${encodeURIComponent(ref)}`;

export const groupOf = (status, groups) => groups.find((group) => group.statuses.includes(status));

const AWAITS_MERGE = ["ready_for_merge", "awaiting_verification", "waiting_for_human_merge"];
export const hasRedCi = (issue) => issue.ci === "failed" && AWAITS_MERGE.includes(issue.status);

export function statusPill(issue, groups) {
  if (hasRedCi(issue)) return h("span.pill.status.red", "CI failed");
  return h(`span.pill.status.${groupOf(issue.status, groups).colour ?? "dim"}`, spaced(issue.status));
}
