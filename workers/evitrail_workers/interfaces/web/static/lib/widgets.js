// The small parts that every view is made of. A tone is "good", "warn", "bad" or none.

import { html } from "./dom.js";

export const pill = (text, tone = "") => html("span", { class: `pill ${tone}` }, text);
export const muted = (...text) => html("span", { class: "muted" }, text);
export const facts = (...parts) => html("div", { class: "facts" }, parts);
export const code = (text) => html("code", {}, text);
export const notice = (tone, ...parts) => html("div", { class: `notice ${tone}` }, parts);
export const button = (text, click, properties = {}) =>
  html("button", { type: "button", click, ...properties }, text);

// The server's sentences mark commands with backticks.
export const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? code(part) : part));

export const tile = (name, value, detail) =>
  html("div", { class: "card tile" }, muted(name), html("strong", {}, value), detail);

export const empty = (title, ...parts) =>
  html("div", { class: "empty" }, html("h3", {}, title), parts);

export function card(title, remark, ...content) {
  const heading = html("div", { class: "heading" }, html("h2", {}, title), muted(remark));
  return html("section", { class: "card" }, heading, content);
}

// On a phone each row becomes a block, and each cell shows its column's name.
export function table(header, rows) {
  const names = header.map((name) => html("th", { scope: "col" }, name));
  const cell = (content, at) => html("td", { "data-name": header[at] }, content);
  const body = rows.map((cells) => html("tr", {}, cells.map(cell)));
  return html("table", {}, html("thead", {}, html("tr", {}, names)), html("tbody", {}, body));
}
