// Forms whose values live in the address.

import { html } from "../lib/dom.js";

export const input = (name, properties = {}) =>
  html("input", { name, autocomplete: "off", ...properties });

// `choices` are [value, text] pairs.
export function select(name, choices, properties = {}) {
  const options = choices.map(([value, text]) => html("option", { value }, text));
  return html("select", { name, ...properties }, options);
}

export const field = (text, control, kind = "") =>
  html("label", { class: `field ${kind}` }, html("span", {}, text), control);

export function form(properties, act, ...children) {
  const submit = (event) => {
    event.preventDefault();
    act(valuesOf(event.target));
  };
  return html("form", { ...properties, submit }, children);
}

export function valuesOf({ elements }) {
  const named = [...elements].filter((control) => control.name);
  return Object.fromEntries(named.map(({ name, value }) => [name, value.trim()]));
}

// Gives a function that fills the form. It does nothing while the values are those of its last
// call, so that what is being typed outlives other changes of the address.
export function filler({ elements }) {
  let last;
  return (values) => {
    if (JSON.stringify(values) === last) return;
    last = JSON.stringify(values);
    for (const [name, value] of Object.entries(values)) {
      const control = elements.namedItem(name);
      const isUnlisted = control.options && ![...control.options].some((o) => o.value === value);
      if (value && isUnlisted) control.append(html("option", { value }, value));
      control.value = value ?? "";
    }
  };
}

// Tags are separated by commas. Where one holds a comma, they are written as a JSON array.
export const tagsText = (tags) =>
  tags.some((tag) => /,|^\[/.test(tag)) ? JSON.stringify(tags) : tags.join(", ");

export function tagsIn(text) {
  try {
    if (text.startsWith("[")) return JSON.parse(text).map(String);
  } catch {
    // It is then a tag that starts with a bracket.
  }
  return text
    .split(",")
    .map((tag) => tag.trim())
    .filter(Boolean);
}

export const FILTER_EXAMPLE = '{"year": {"$gte": 2025}}';
export const filterInput = () =>
  input("filter", { placeholder: FILTER_EXAMPLE, spellcheck: "false" });
