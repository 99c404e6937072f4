// The conversation so far, the box for the next question, and its options.

import { changed, go, link } from "../app/address.js";
import {
  field,
  filler,
  filterInput,
  form,
  input,
  select,
  tagsIn,
  tagsText,
  valuesOf,
} from "../app/forms.js";
import { me } from "../app/session.js";
import { html, show } from "../lib/dom.js";
import { head } from "../lib/format.js";
import { facts, muted } from "../lib/widgets.js";
import { BUDGET, keyOf, turnOf } from "./question.js";

const NO_VERDICT = { why: null, quote: null };

// `askAgain` is called where the form is sent with nothing changed.
export function askForm(askAgain) {
  let asked;
  const thread = html("ol", { class: "thread", "aria-label": "Conversation" });
  const box = input("q", { "aria-label": "Question", class: "question", "data-first": true });
  const send = html("button", { class: "primary" });
  const summary = html("summary");
  const options = html("details", { class: "options" }, summary, optionFields());
  const remarks = html("div", { class: "remarks" });
  const unapplied = html("span", { class: "unapplied", role: "status" });
  const element = form(
    { class: "card ask", input: showIntent },
    submit,
    thread,
    html("div", { class: "row" }, box, send),
    options,
    remarks,
    unapplied,
  );
  const fill = filler(element);
  options.open = matchMedia("(min-width: 700px)").matches;

  function submit({ q, principal, ...stated }) {
    const next = { ...asked, ...stated, principal: tagsIn(principal) };
    if (q && q !== asked.q) {
      const turn = asked.q ? [...asked.turn, `user:${asked.q}`] : asked.turn;
      Object.assign(next, NO_VERDICT, { q, turn });
    }
    box.value = "";
    showIntent();
    if (next.q) go(changed(next), askAgain);
  }

  function showIntent() {
    const { q, ...stated } = valuesOf(element);
    const applied = optionsOf(asked);
    const differs = Object.keys(applied).some((name) => stated[name] !== applied[name]);
    show(send, !asked.q ? "Ask" : q ? "Follow up" : "Ask again");
    show(unapplied, asked.q && differs && "The answer below was made with other options.");
  }

  function update(question) {
    asked = question;
    fill(optionsOf(asked));
    box.required = !asked.q;
    box.placeholder = asked.q ? "Ask a follow-up" : "Ask a question";
    element.elements.budget.disabled = asked.set.map(keyOf).includes(BUDGET);
    show(thread, asked.q && [asked.turn.map(earlierTurn), currentTurn()]);
    show(summary, "Options", muted(optionsInWords(asked)));
    show(remarks, asked.set.length > 0 && facts(muted("Trying"), asked.set.map(settingChip)));
    showIntent();
  }

  function earlierTurn(turn, at) {
    const { role, text } = turnOf(turn);
    const back = { ...NO_VERDICT, q: text, turn: asked.turn.slice(0, at) };
    if (role !== "user") return html("li", {}, muted(`${role}: ${head(text, 200)}`));
    return html("li", {}, link(back, { title: "Go back to this question" }, head(text, 200)));
  }

  function currentTurn() {
    const anew = { ...NO_VERDICT, q: null, turn: null, set: null };
    const alone = { ...NO_VERDICT, turn: null };
    return html(
      "li",
      { class: "current" },
      html("h1", {}, asked.q),
      facts(
        asked.turn.length > 0 && link(alone, {}, "Ask it alone"),
        link(anew, { click: () => box.focus() }, "New conversation"),
      ),
    );
  }

  function settingChip(assignment) {
    const others = { set: asked.set.filter((each) => each !== assignment) };
    return link(others, { class: "chip", "aria-label": `Remove ${assignment}` }, assignment, " ✕");
  }

  return { element, update };
}

function optionFields() {
  const profiles = me.profiles.map((name) => [name === "default" ? "" : name, name]);
  const number = (name, placeholder) => input(name, { type: "number", min: 1, placeholder });
  const own = me.principals.join(", ") || "none: public documents";
  return html(
    "div",
    { class: "fields" },
    field("Profile", select("profile", profiles)),
    field("Budget", number("budget", "tokens")),
    field("Deadline", number("deadline", "ms")),
    field("Principals", input("principal", { placeholder: own }), "grow"),
    field("Filter", filterInput(), "grow"),
  );
}

function optionsOf({ profile, budget, deadline, principal, filter }) {
  const named = profile === "default" ? "" : profile;
  return { profile: named, budget, deadline, principal: tagsText(principal), filter };
}

function optionsInWords(question) {
  const stated = Object.entries(optionsOf(question)).filter(([, value]) => value);
  return stated.map(([name, value]) => `${name} ${head(value, 40)}`).join(", ");
}
