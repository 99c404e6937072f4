// A question in its two forms: as fields of the address, and as a query event.

import { FILTER_EXAMPLE } from "../app/forms.js";

export const BUDGET = "selection.budget_tokens";

const splitAt = (mark, text) => [text.split(mark, 1)[0], text.split(mark).slice(1).join(mark)];

// Each `turn` is ROLE:TEXT, and each `set` is KEY=VALUE, as `--set` takes it.
export function questionIn(params) {
  const one = ["q", "profile", "budget", "filter", "deadline"];
  const many = ["turn", "principal", "set"];
  return Object.fromEntries([
    ...one.map((name) => [name, params.get(name) ?? ""]),
    ...many.map((name) => [name, params.getAll(name)]),
  ]);
}

export function turnOf(turn) {
  const [role, text] = splitAt(":", turn);
  return { role, text };
}

export const keyOf = (assignment) => splitAt("=", assignment)[0];

// A fix's budget stands in for the question's own, which is back once the fix is removed.
export function queryOf({ q, turn, profile, budget, principal, filter, deadline, set }) {
  const { [BUDGET]: tokens = budget, ...settings } = Object.fromEntries(set.map(settingOf));
  const query = { text: q, history: turn.map(turnOf), principals: principal, settings };
  if (profile) query.profile = profile;
  if (tokens) query.budget_tokens = wholeNumber(tokens, "budget");
  if (deadline) query.deadline_ms = wholeNumber(deadline, "deadline");
  if (filter) query.filter = filterOf(filter);
  return query;
}

export function questionOf(query) {
  const assignment = ([key, value]) =>
    `${key}=${typeof value === "string" ? value : JSON.stringify(value)}`;
  return {
    q: query.text,
    turn: (query.history ?? []).map(({ role, text }) => `${role}:${text}`),
    profile: query.profile,
    budget: query.budget_tokens,
    principal: query.principals ?? [],
    filter: query.filter && JSON.stringify(query.filter),
    deadline: query.deadline_ms,
    set: Object.entries(query.settings ?? {}).map(assignment),
  };
}

// The server reads a plain value by its setting's type. Lists, maps and null are JSON.
function settingOf(assignment) {
  const [key, value] = splitAt("=", assignment);
  try {
    return [key, /^([{[]|null$)/.test(value) ? JSON.parse(value) : value];
  } catch {
    return [key, value];
  }
}

function wholeNumber(text, name) {
  if (!/^\d+$/.test(text)) throw new Error(`The ${name} must be a whole number, not “${text}”.`);
  return Number(text);
}

function filterOf(text) {
  try {
    return JSON.parse(text);
  } catch {
    throw new Error(`The filter must be JSON, such as \`${FILTER_EXAMPLE}\`.`);
  }
}
