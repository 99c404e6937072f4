// Draws the report of `evitrail eval` from the data in its page.

import { byId, html } from "../lib/dom.js";
import { count, duration, plural, spaced } from "../lib/format.js";
import { code, facts, muted, notice, withCode } from "../lib/widgets.js";
import { questionsCard } from "./questions.js";
import {
  ablationCard,
  comparisonCard,
  lossCard,
  metricTiles,
  problemCard,
  stageCards,
} from "./scores.js";

function headingOf({
  labels,
  corpus,
  queries,
  profile,
  budget_tokens,
  until,
  overrides,
  latency_ms,
}) {
  const stated = [
    labels,
    corpus,
    plural(queries, "question"),
    `profile ${profile}`,
    budget_tokens && `budget ${count(budget_tokens)}`,
    until && `until ${until}`,
    `median ${duration(latency_ms.p50)}`,
  ];
  const setting = ([key, value]) =>
    code(`${key}=${typeof value === "string" ? value : JSON.stringify(value)}`);
  return html(
    "header",
    {},
    html("h1", {}, "Evitrail evaluation"),
    facts(
      stated.filter(Boolean).map((fact) => muted(fact)),
      Object.entries(overrides).map(setting),
    ),
  );
}

function adviceOf({ verdict, sentence, try_settings }) {
  const lead = html("b", {}, `Commonest loss: ${spaced(verdict)}. `);
  return notice(
    "warn",
    html(
      "p",
      {},
      lead,
      withCode(sentence),
      try_settings.map((each) => [" ", code(each)]),
    ),
  );
}

const report = JSON.parse(byId("data").textContent);
document.body.append(
  html(
    "main",
    { class: "report" },
    headingOf(report),
    metricTiles(report),
    report.advice && adviceOf(report.advice),
    report.comparison && comparisonCard(report.comparison),
    lossCard(report.losses),
    stageCards(report.stages),
    report.ablation.length > 0 && ablationCard(report.ablation),
    problemCard("Faults in the labels", report.label_errors),
    problemCard("Questions that did not run normally", report.abnormal),
    questionsCard(report.per_query),
  ),
);
