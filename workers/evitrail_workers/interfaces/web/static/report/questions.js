// The report's questions, misses first, each with the ranks of its expected documents.

import { rankChart } from "../charts/ranks.js";
import { html } from "../lib/dom.js";
import { head, spaced } from "../lib/format.js";
import { hasArrived, verdictPills } from "../lib/verdicts.js";
import { card, muted, pill } from "../lib/widgets.js";
import { HEADLINE, score } from "./scores.js";

const MOST_LISTED = 500;
const MOST_DRAWN = 24;

// The share of a question's expected documents that arrived. One that failed has none.
function arrivedShare({ expected }) {
  return expected.filter((each) => hasArrived(each.verdict)).length / Math.max(1, expected.length);
}

export function questionsCard(questions) {
  const worstFirst = questions
    .filter((question) => HEADLINE in question.metrics)
    .sort((a, b) => arrivedShare(a) - arrivedShare(b) || a.metrics[HEADLINE] - b.metrics[HEADLINE]);
  const cut = worstFirst.length > MOST_LISTED ? `The worst ${MOST_LISTED}. ` : "";
  const remark = `${cut}Misses first, then by ${HEADLINE}. Open one to see its ranks at each stage.`;
  return card(
    "Questions",
    remark,
    html("div", { class: "questions" }, worstFirst.slice(0, MOST_LISTED).map(questionRow)),
  );
}

function questionRow({ id, text, status, metrics, expected }, at) {
  const verdicts = [...new Set(expected.map((each) => each.verdict))];
  const summary = html(
    "summary",
    {},
    html("span", {}, head(text, 300), " ", muted(id)),
    status !== "ok" && pill(status, status === "degraded" ? "warn" : "bad"),
    verdicts.map(verdictPills),
    html("b", {}, score(metrics[HEADLINE])),
  );
  const toggle = ({ target }) => target.lastChild === summary && target.append(detailOf(expected));
  return html("details", { toggle, open: at === 0 }, summary);
}

function detailOf(expected) {
  const shown = expected.slice(0, MOST_DRAWN);
  const ranked = new Set(shown.flatMap((each) => Object.keys(each.ranks)));
  const stages = [...ranked].filter((name) => name !== "understanding");
  const columns = stages.map((name) => ({ name, note: bestRank(shown, name) }));
  const journeys = shown.map((each, at) => journeyOf(each, stages, `c${at % 8}`));
  const fate = ({ doc_id, verdict, stage }) =>
    html("li", {}, doc_id, " ", muted(stage && `${stage}: `, spaced(verdict)));
  return html(
    "div",
    {},
    html("ul", { class: "fates" }, shown.map(fate)),
    stages.length ? rankChart(columns, journeys, 10) : muted("No stage ranked these documents."),
  );
}

function bestRank(expected, stage) {
  const ranks = expected.map((each) => each.ranks[stage]).filter(Boolean);
  return ranks.length ? `#${Math.min(...ranks)}` : "";
}

// A stage that ranks nothing, such as ingest, has no column, so its loss is drawn at the first.
function journeyOf({ doc_id, verdict, stage, ranks }, stages, tone) {
  const lost = !hasArrived(verdict);
  const reached = lost ? Math.max(0, stages.indexOf(stage)) + 1 : stages.length;
  return {
    ranks: stages.slice(0, reached).map((name) => ranks[name] ?? null),
    label: { name: doc_id, remark: lost ? spaced(verdict) : "" },
    title: `${doc_id}: ${spaced(verdict)}`,
    tone: lost ? "chosen" : tone,
    lost,
  };
}
