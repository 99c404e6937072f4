// All that the page shows is named in its address, as `#view?name=value`. A fragment is sent to no
// server, so questions stay out of proxies' logs. The key is never in it.

import { html } from "../lib/dom.js";

const HOME = "explore";
const changesOf = new WeakMap();

export const here = () => partsOf(location.hash);

function partsOf(address) {
  const [view, query] = address.slice(1).split(/\?(.*)/s);
  return { view: view || HOME, params: new URLSearchParams(query) };
}

// A field's value is a string, a number or an array of them. A null or blank one is removed.
export function withFields(fields, params = new URLSearchParams()) {
  for (const [name, value] of Object.entries(fields)) {
    params.delete(name);
    for (const each of [value].flat()) if (each != null && each !== "") params.append(name, each);
  }
  return params;
}

const joined = (view, params) => `#${view}${params.size ? `?${params}` : ""}`;

// Another view of the same collection.
export function addressOf(view, fields = {}) {
  return joined(view, withFields({ collection: here().params.get("collection"), ...fields }));
}

// This view, with some fields changed.
export function changed(changes) {
  const { view, params } = here();
  return joined(view, withFields(changes, params));
}

function inOrder(address) {
  const { view, params } = partsOf(address);
  params.sort();
  return joined(view, params);
}

// Where the address is already that, `otherwise` is called instead.
export function go(address, otherwise = () => {}) {
  if (inOrder(address) === inOrder(location.hash)) otherwise();
  else location.hash = address;
}

// A link to this view with some fields changed. It follows whatever else changes meanwhile.
export function link(changes, properties, ...children) {
  const anchor = html("a", { ...properties, href: changed(changes), "data-here": true }, children);
  changesOf.set(anchor, changes);
  return anchor;
}

addEventListener("hashchange", () => {
  for (const anchor of document.querySelectorAll("a[data-here]")) {
    anchor.href = changed(changesOf.get(anchor));
  }
});
