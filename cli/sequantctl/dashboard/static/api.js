// Asking the server.

const token = new URLSearchParams(location.search).get("token");

export const address = (path, query) => `api/${path}?${new URLSearchParams({ ...query, token })}`;

export const get = (path, query) => answer(fetch(address(path, query)));

export function post(path, body, options = {}) {
  return answer(fetch(address(path), { method: "POST", body: JSON.stringify(body), ...options }));
}

// `status` is the HTTP status, or 0 if the server could not be reached.
class RequestError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
    this.isOutage = [0, 503, 504].includes(status);
  }
}

async function answer(request) {
  let response;
  try {
    response = await request;
  } catch {
    throw new RequestError("`sequantctl dashboard` has stopped, or cannot be reached.", 0);
  }
  if (response.ok) return response.json();
  if (response.headers.get("content-type") !== "application/json") {
    throw new RequestError(await response.text(), response.status);
  }
  const { message, remedy } = await response.json();
  const sentence = message.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()); // not if it starts with a name
  throw new RequestError(`${sentence}. ${remedy}`, response.status);
}
