// Calls to the server. The key goes in a header, so no other site can use it.

import { here, withFields } from "./address.js";

export const storedKey = {
  get: () => sessionStorage.getItem("key"),
  set: (key) => sessionStorage.setItem("key", key),
  forget: () => sessionStorage.removeItem("key"),
};

// A call that failed. Its status is 0 where no answer came.
export class Trouble extends Error {
  constructor(message, status = 0, body = {}) {
    super(message);
    this.status = status;
    this.body = body;
  }
}

// A path under /v1, in the collection that the address names.
export function inCollection(path, collection = here().params.get("collection")) {
  return collection ? `collections/${encodeURIComponent(collection)}/${path}` : path;
}

// `body` is sent as JSON, and `file` as it is. An abandoned call throws the signal's reason.
export async function call(path, { fields = {}, body, file, signal } = {}) {
  const key = storedKey.get();
  const params = withFields(fields);
  const options = { signal, headers: key ? { Authorization: `Bearer ${key}` } : {} };
  if (body) options.headers["Content-Type"] = "application/json";
  if (body) Object.assign(options, { method: "POST", body: JSON.stringify(body) });
  if (file) Object.assign(options, { method: "PUT", body: file });
  let response, text;
  try {
    response = await fetch(`v1/${path}${params.size ? `?${params}` : ""}`, options);
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    throw new Trouble("The server can’t be reached. Check the network, and that it is running.");
  }
  if (response.status === 401) dispatchEvent(new Event("unauthorised"));
  const answer = parsed(text);
  if (response.ok && answer) return answer;
  const cause = answer?.error ?? `The server, or a proxy before it, answered ${response.status}.`;
  throw new Trouble(cause, response.status, answer ?? {});
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}
