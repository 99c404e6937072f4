// The main view: a conversation, the window of its last question, and how that came about.

import { call, inCollection } from "../app/api.js";
import { Panel } from "../app/panel.js";
import { isOperator } from "../app/session.js";
import { html, show } from "../lib/dom.js";
import { hasArrived } from "../lib/verdicts.js";
import { button, empty, notice } from "../lib/widgets.js";
import { askForm } from "./ask-form.js";
import { inspector } from "./inspector.js";
import { queryOf, questionIn } from "./question.js";
import { windowCard } from "./window.js";

const WELCOME =
  "You get the cited passages, the text around each, and the stage that lost any other document.";

export function exploreView() {
  const answer = new Panel("Asking…", "A first question may have to wait for the models to load.");
  const askAgain = () => answer.reload();
  const form = askForm(askAgain);
  const welcome = empty("See what a question finds, and why it missed the rest", WELCOME);
  let params;
  let inspecting;

  async function ask(question, signal) {
    inspecting?.close();
    inspecting = null;
    const query = queryOf(question);
    const body = { ...query, explain: isOperator() };
    return { question, query, result: await call(inCollection("query"), { body, signal }) };
  }

  function draw({ question, query, result }) {
    const staleness = html("div", { role: "status" });
    const onVerdict = (explanation) => {
      const cause = whyStale(result, explanation);
      if (cause) show(staleness, notice("warn stale", cause, button("Ask again", askAgain)));
    };
    const run = { ...result, question, asked: { query } };
    inspecting = inspector(run, windowCard(query, result, staleness), onVerdict);
    inspecting.update(params);
    return inspecting.element;
  }

  function update(changed) {
    params = changed;
    const question = questionIn(params);
    form.update(question);
    welcome.hidden = Boolean(question.q);
    if (!question.q) return close();
    answer.load(question, (signal) => ask(question, signal), draw);
    inspecting?.update(params);
  }

  function close() {
    inspecting?.close();
    inspecting = null;
    answer.clear();
  }

  const element = html("div", { class: "stack" }, form.element, welcome, answer.element);
  return { element, update, close, canExplain: () => Boolean(params.get("q")) };
}

// A verdict comes from a new run, which may not be like the one that made the window.
function whyStale({ revision, evidence }, explanation) {
  if (explanation.revision != null && revision != null && explanation.revision !== revision) {
    return "This window is out of date: documents or feedback have changed since.";
  }
  const isShown = evidence.some((item) => item.doc_id === explanation.doc_id);
  const isWhole = !explanation.chunk_id && !explanation.quote;
  const disagrees = hasArrived(explanation.verdict) ? !isShown : isShown && isWhole;
  return disagrees && "This window is out of date: the question has given another since.";
}
