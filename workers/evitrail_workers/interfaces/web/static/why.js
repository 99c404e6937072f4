// Asks why a document is not in the window on show.
"use strict";

const sendWhy = latestOnly();
const sendSearch = latestOnly();

async function explain(name) {
  const place = byId("explanation");
  byId("wanted").value = name;
  place.ariaBusy = true;
  if (!place.firstChild) show(place, muted("Running the question again…"));
  try {
    const explanation = await sendWhy("v1/why", { doc_id: name, query: view.query });
    const similar = explanation.verdict === "not_ingested" ? await documentsLike(name) : [];
    if (similar.length === 1 && similar[0].id !== name) return explain(similar[0].id);
    show(place, explanationOf(explanation), similar.length > 1 && choiceOf(similar));
    showRanks(explanation.doc_id);
  } catch (error) {
    if (error.name === "AbortError") return;
    show(place, notice("bad", error.message));
  }
  place.ariaBusy = false;
}

function choiceOf(documents) {
  const choice = ({ id, title }) => html("button", { title, click: () => explain(id) }, id);
  return html("p", { class: "facts" }, muted("Did you mean"), documents.slice(0, 8).map(choice));
}

function forgetWhy() {
  sendWhy(null);
  show(byId("explanation"));
  byId("explanation").ariaBusy = false;
}

function explanationOf({ verdict, stage, sentence, steps, remedy, fix, warnings, doc_id }) {
  const tryIt = html(
    "button",
    { type: "button", class: "for-operators", click: () => tryFix(fix, doc_id) },
    "Try it",
  );
  return [
    html("p", {}, pill(spaced(verdict), toneOf(verdict)), sentence),
    steps.some((step) => step.rank) &&
      html(
        "div",
        { class: "steps" },
        steps.map((step) => stepOf(step, stage)),
      ),
    (remedy || fix.length > 0) &&
      html(
        "p",
        { class: "facts" },
        fix.map((each) => html("code", {}, each)),
        fix.length > 0 && tryIt,
        muted(withCode(remedy)),
      ),
    warnings.map((warning) => notice("warn", warning)),
  ];
}

function stepOf({ stage, rank, passed, note }, culprit) {
  const text = rank ? `#${rank}` : passed ? "passed" : stage === culprit ? "lost" : "–";
  const tone = stage === culprit ? "bad" : "";
  return html(
    "div",
    { class: `step ${tone}`, title: note },
    stage,
    html("b", {}, text, tone && " ✕"),
  );
}

async function tryFix(fix, id) {
  const settings = Object.fromEntries(fix.map((each) => each.split(/=(.*)/s, 2)));
  if ("selection.budget_tokens" in settings)
    byId("budget").value = settings["selection.budget_tokens"];
  delete settings["selection.budget_tokens"];
  carry({ ...view.carried, settings: { ...view.carried.settings, ...settings } });
  await ask();
  await explain(id);
}

async function documentsLike(search, send = call) {
  const asked = [["search", search], ...view.query.principals.map((tag) => ["principal", tag])];
  // Suggestions are a convenience: the box works without them.
  const found = await send(`v1/documents?${new URLSearchParams(asked)}`).catch(() => null);
  return found?.documents ?? [];
}

async function suggestDocuments() {
  const documents = await documentsLike(byId("wanted").value, sendSearch);
  show(
    byId("documents"),
    documents.map((each) => html("option", { value: each.id }, each.title)),
  );
}
