// Follows the daemon's events, and notices when it stops or hangs.

import { address, get } from "./api.js";

const PING_EVERY_MS = 3000;

// `listeners` has `onEvents(events)`, and `onHealth(error)`, whose error is null while the daemon answers.
export function connect(listeners) {
  let source = null;
  let after = "";
  let isPinging = false;

  // A hung daemon keeps the event stream open, so only a request can tell.
  async function ping() {
    if (document.hidden || isPinging) return;
    isPinging = true;
    let failure = null;
    try {
      await get("ping");
    } catch (error) {
      failure = error;
    }
    isPinging = false;
    listeners.onHealth(failure);
  }

  // A browser has six connections for all of a host's tabs, so a tab that nobody looks at gives its own up.
  function listen() {
    source?.close();
    if (document.hidden) return;
    source = new EventSource(address("events", { after }));
    source.onopen = ping;
    source.onerror = ping;
    source.onmessage = (message) => {
      after = message.lastEventId;
      listeners.onEvents(JSON.parse(message.data));
    };
  }

  listen();
  document.addEventListener("visibilitychange", listen);
  setInterval(ping, PING_EVERY_MS);
}
