// Numbers, times and statuses as a person reads them.

export const dollars = (amount) => `$${amount.toFixed(2)}`;
export const cost = (issue) => dollars(issue.cost_usd) + (issue.unknown_cost_attempts ? "+" : "");
export const spaced = (name) => (name === "not_started" ? "queued" : name.replaceAll("_", " "));
export const between = (start, end) => Math.max(((end ? Date.parse(end) : Date.now()) - Date.parse(start)) / 1000, 0);

export function duration(seconds) {
  const minutes = Math.floor(seconds / 60);
  if (minutes < 1) return `${Math.floor(seconds)}s`;
  if (minutes < 60) return `${minutes}m`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
  return `${Math.floor(minutes / 1440)}d ${Math.floor((minutes % 1440) / 60)}h`;
}

export function moment(text, { seconds = false } = {}) {
  const time = new Date(text);
  const day = time.toDateString() === new Date().toDateString() ? {} : { day: "numeric", month: "short" };
  const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...(seconds && { second: "2-digit" }) };
  return time.toLocaleString([], { ...day, ...clock });
}

export const next = (issue) => issue.next + (issue.wait?.until ? `, resumes ${moment(issue.wait.until)}` : "");
