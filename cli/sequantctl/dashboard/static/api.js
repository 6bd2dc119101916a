// Asking the server.

const token = new URLSearchParams(location.search).get("token");

export const address = (path, query) => `api/${path}?${new URLSearchParams({ ...query, token })}`;

export const get = (path, query) => answer(fetch(address(path, query)));
export const post = (path, body) => answer(fetch(address(path), { method: "POST", body: JSON.stringify(body) }));

async function answer(request) {
  const response = await request.catch(() => {
    throw new Error("`sequantctl dashboard` has stopped, or cannot be reached.");
  });
  if (response.ok) return response.json();
  if (response.headers.get("content-type") !== "application/json") throw new Error(await response.text());
  const { message, remedy } = await response.json();
  throw new Error(`${message[0].toUpperCase()}${message.slice(1)}. ${remedy}`);
}
