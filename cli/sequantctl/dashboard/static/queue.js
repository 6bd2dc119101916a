// The form that queues issues.

import { post } from "./api.js";
import { $, h, show } from "./dom.js";

const NO_CHECKOUT = "To queue issues here, start the dashboard in a clone of your repository.";
const form = $("queue");
const { issues, checkout, cost, submit, result } = form.elements;

export function showCheckouts(checkouts) {
  show(checkout, checkouts.map(({ path, name }) => h("option", { key: path, value: path }, name)));
  checkout.hidden = checkouts.length === 0;
}

function say(text, look) {
  result.value = text;
  result.className = look;
}

form.oninput = () => say("", "dim");
form.onsubmit = async (event) => {
  event.preventDefault();
  if (submit.ariaDisabled === "true") return;
  if (!checkout.value) {
    say(NO_CHECKOUT, "red");
    return;
  }
  const approve = new FormData(form).getAll("approve");
  const body = { issues: issues.value, checkout: checkout.value, approve, max_cost: cost.value };
  submit.ariaDisabled = "true";
  say("Queueing…", "dim");
  try {
    const { notes } = await post("enqueue", body);
    if (issues.value === body.issues) issues.value = "";
    say(notes.join("\n"), "dim");
  } catch (error) {
    say(error.message, "red");
  }
  submit.ariaDisabled = "false";
};
