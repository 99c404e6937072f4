// Calls to the server. The key goes in a header, so no other site can use it.
"use strict";

async function request(path, { body, signal } = {}) {
  const key = sessionStorage.getItem("key");
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(path, { headers, signal, ...options });
  if (response.status === 401) askForKey(Boolean(key));
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.error ?? `the server answered ${response.status}`);
}

const call = async (path, options) => (await request(path, options)).json();

// Gives a function whose every call abandons the one before, so a slow answer never wins.
function latestOnly() {
  let controller;
  return (path, body) => {
    controller?.abort();
    controller = new AbortController();
    return path && call(path, { body, signal: controller.signal });
  };
}

// EventSource can't send a header, so the events are read from an ordinary response.
async function* traceEntries(signal) {
  const response = await request("v1/trace", { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read; !(read = await reader.read()).done;) {
    const events = (rest + read.value).split("\n\n");
    rest = events.pop();
    yield events
      .filter((event) => event.startsWith("data:"))
      .map((event) => JSON.parse(event.slice(5)));
  }
}

function askForKey(wasRefused) {
  byId("key-problem").hidden = !wasRefused;
  if (!byId("sign-in").open) byId("sign-in").showModal();
}
