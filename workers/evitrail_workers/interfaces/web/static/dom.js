// Elements are built here and nowhere else. A child that is a string stays text.
"use strict";

function filled(element, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  show(element, children);
  return element;
}

const html = (tag, properties = {}, ...children) =>
  filled(document.createElement(tag), properties, children);
const svg = (tag, properties = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
const byId = (id) => document.getElementById(id);

function show(element, ...children) {
  const present = children.flat(Infinity).filter((child) => child || child === 0);
  element.replaceChildren(...present);
}

const pill = (text, tone = "") => html("span", { class: `pill ${tone}` }, text);
const muted = (...text) => html("span", { class: "muted" }, text);
const notice = (tone, ...text) => html("p", { class: `notice ${tone}` }, text);
const tile = (name, value, detail) =>
  html("div", { class: "card tile" }, muted(name), html("strong", {}, value), detail);

function table(header, rows) {
  const row = (cells, tag) =>
    html(
      "tr",
      {},
      cells.map((cell) => html(tag, {}, cell)),
    );
  const body = rows.map((cells) => row(cells, "td"));
  return html("table", {}, html("thead", {}, row(header, "th")), html("tbody", {}, body));
}

const withCode = (text) =>
  text.split("`").map((part, at) => (at % 2 ? html("code", {}, part) : part));
const spaced = (name) => name.replaceAll("_", " ");
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const toneOf = (status) => ({ ok: "good", found: "good", degraded: "warn" })[status] ?? "bad";

function duration(ms) {
  if (ms == null) return "–";
  if (ms >= 1000) return `${(ms / 1000).toFixed(2)} s`;
  return `${ms.toFixed(ms < 1 ? 2 : ms < 100 ? 1 : 0)} ms`;
}

// Ids differ at their ends, so those are kept.
function tail(text, length) {
  const letters = [...text];
  return letters.length > length ? `…${letters.slice(1 - length).join("")}` : text;
}
