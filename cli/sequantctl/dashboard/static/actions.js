// The form that prompts, approves, retries and cancels.

import { post } from "./api.js";
import { $ } from "./dom.js";

const LIVE = ["not_started", "in_progress", "waiting"];
const PUBLISHED = ["ready_for_merge", "awaiting_verification", "waiting_for_human_merge"];
const form = $("actions");
const { text, result, prompt, approve, retry, cancel } = form.elements;
const drafts = new Map();
let ref = null;

export function showActions(issue) {
  if (issue.ref !== ref) {
    drafts.set(ref, text.value);
    [ref, text.value, result.value] = [issue.ref, drafts.get(issue.ref) ?? "", ""];
  }
  text.hidden = prompt.hidden = ["merged", "abandoned"].includes(issue.status);
  approve.hidden = issue.error?.category !== "approval";
  retry.hidden = !approve.hidden || !["blocked", "failed", "cancelled", "abandoned"].includes(issue.status);
  cancel.hidden = !LIVE.includes(issue.status);
  text.placeholder = PUBLISHED.includes(issue.status)
    ? "Ask for a change…"
    : issue.status === "blocked"
      ? "Answer, and the run goes on…"
      : "Tell the agent…";
}

async function act(button) {
  const request = { ref, text: text.value };
  button.disabled = true;
  try {
    const { notes } = await post(button.name, request);
    if (button === prompt) ref === request.ref ? (text.value = "") : drafts.delete(request.ref);
    [result.value, result.className] = [notes.join("\n"), "dim"];
  } catch (error) {
    [result.value, result.className] = [error.message, "red"];
  }
  button.disabled = false;
}

form.onsubmit = (event) => {
  event.preventDefault();
  if (!prompt.disabled) act(prompt);
};
text.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
};
for (const button of [approve, retry, cancel]) button.onclick = () => act(button);
