// Asks why a document, a chunk or a quote is not in a run's window.

import { addressOf, changed, go, link } from "../app/address.js";
import { call, inCollection } from "../app/api.js";
import { filler, form, input } from "../app/forms.js";
import { Panel } from "../app/panel.js";
import { isOperator } from "../app/session.js";
import { html, show } from "../lib/dom.js";
import { hasArrived, verdictPills, verdictTone } from "../lib/verdicts.js";
import { code, facts, muted, notice, withCode } from "../lib/widgets.js";
import { sourceFields } from "../views/source-links.js";
import { BUDGET, keyOf } from "./question.js";

const TYPING_MS = 200;

// `onVerdict` gets each explanation, or null when there is none.
export function whyCard(run, onVerdict) {
  const verdict = new Panel("Running the question again…", "It tries fixes until one works.");
  const names = html("datalist", { id: "document-names" });
  const wanted = input("why", {
    list: names.id,
    required: true,
    pattern: ".*\\S.*",
    title: "A document’s id, title or file name, or a chunk’s id",
    placeholder: "a document’s id or title",
    "aria-label": "Document",
    input: suggester(names, run.question.principal),
  });
  const quote = input("quote", {
    placeholder: "a quote from it (optional)",
    "aria-label": "Quote",
  });
  const submit = (values) => go(changed(values), () => verdict.reload());
  const asking = form(
    {},
    submit,
    html("h2", {}, "Why not…"),
    wanted,
    quote,
    html("button", {}, "Explain"),
  );
  const element = html("section", { class: "card why" }, asking, names, verdict.element);
  const fill = filler(asking);
  let isAsked = false;

  function explain(values, signal) {
    element.scrollIntoView({ block: "nearest" });
    const body = { ...run.asked, doc_id: values.why, quote: values.quote };
    return call(inCollection("why"), { body, signal });
  }

  function draw(explanation) {
    onVerdict(explanation);
    return explanationOf(explanation, run.question);
  }

  function update(params) {
    const values = { why: params.get("why"), quote: params.get("quote") };
    fill(values);
    if (values.why) verdict.load(values, (signal) => explain(values, signal), draw);
    else verdict.clear();
    if (isAsked && !values.why) onVerdict(null);
    isAsked = Boolean(values.why);
  }

  return { element, update, close: () => verdict.clear() };
}

// Suggestions are a convenience, so the box works without them.
function suggester(list, principal) {
  let timer;
  async function suggest(box) {
    const search = box.value;
    const found = await call(inCollection("documents"), { fields: { search, principal } }).catch(
      () => null,
    );
    const option = ({ id, title }) => html("option", { value: id }, title);
    if (found && box.value === search) show(list, found.documents.map(option));
  }
  return ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(suggest, TYPING_MS, target);
  };
}

function explanationOf(explanation, question) {
  const { past, now, suggestions } = explanation;
  const differs = now && past.changes.length > 0;
  const suggestion = (id) => link({ why: id }, { class: "chip" }, id);
  return [
    subjectOf(explanation),
    past && !now && muted("The log has no window of this request, so it was asked again."),
    accountOf(explanation, past && (now ? "Then" : "Now")),
    past?.changes.length > 0 && muted(past.changes.join(" ")),
    differs && accountOf(now, "Now"),
    suggestions.length
      ? facts(muted("Did you mean"), suggestions.map(suggestion))
      : wayOn(now ?? explanation, question),
  ];
}

// Says which document the verdict is on, since a title or a file's name may have been typed.
function subjectOf({ doc_id, chunk_id, title, places, verdict, steps }) {
  const isStored =
    steps.length > 0 && verdict !== "deleted" && (title || verdict !== "not_ingested");
  const fields = sourceFields({ doc_id, spans: places });
  return isStored && facts(link(fields, { class: "subject" }, chunk_id ?? doc_id), muted(title));
}

function accountOf({ verdict, stage, sentence, steps, warnings }, when) {
  const lead = [when && html("b", {}, `${when}: `), verdictPills(verdict)];
  const step = (each) => stepOf(each, each.stage === stage && verdict);
  return [
    html("p", { class: "verdict" }, lead, sentence),
    steps.some((each) => each.rank) && html("ol", { class: "steps" }, steps.map(step)),
    warnings.map((warning) => notice("warn", warning)),
  ];
}

function stepOf({ stage, rank, passed, note }, verdict) {
  const isLoss = verdict && !hasArrived(verdict);
  const isPassedOver = note.startsWith("passed over");
  const state = isPassedOver ? "did not run" : passed ? "passed" : isLoss ? "lost" : "–";
  return html(
    "li",
    { class: verdict && verdictTone(verdict), title: note },
    stage,
    html("b", {}, rank ? `#${rank}` : state, isLoss && " ✕"),
  );
}

// Any key may change the budget, and only an operator's the other settings.
function wayOn({ fix, remedy, doc_id, chunk_id, quote }, question) {
  const keys = fix.map(keyOf);
  const set = [...question.set.filter((each) => !keys.includes(keyOf(each))), ...fix];
  const href = addressOf("explore", { ...question, set, why: chunk_id ?? doc_id, quote });
  const mayTry = isOperator() || keys.every((key) => key === BUDGET);
  const tryIt = mayTry
    ? html("a", { href, class: "button" }, "Try it")
    : muted("Trying it needs an operator’s key.");
  return [fix.length > 0 && facts(fix.map(code), tryIt), remedy && muted(withCode(remedy))];
}
