// The parts of the report that sum up all of its questions.

import { barChart } from "../charts/bars.js";
import { html } from "../lib/dom.js";
import { count, duration, plural, spaced } from "../lib/format.js";
import { verdictTone } from "../lib/verdicts.js";
import { card, muted, notice, pill, table, tile } from "../lib/widgets.js";

export const HEADLINE = "nDCG@10";
export const score = (value) => (value == null ? "–" : value.toFixed(3));
const signed = (value) => (value >= 0 ? "+" : "") + value.toFixed(3);

export function metricTiles({ metrics, intervals, abstention, tokens }) {
  const tiles = Object.entries(metrics).map(([name, value]) => {
    const interval = intervals[name];
    return tile(name, score(value), interval && muted(`95%: ${interval.map(score).join(" to ")}`));
  });
  return html("div", { class: "tiles" }, tiles, abstention && windowTiles(abstention, tokens));
}

function windowTiles({ with_answer, wrongly_refused, without_answer, wrongly_answered }, tokens) {
  const errors = (name, ids, total) =>
    total > 0 && tile(name, `${ids.length} of ${total}`, muted(ids.slice(0, 5).join(", ")));
  return [
    tile("tokens a window", count(Math.round(tokens.mean))),
    errors("refused, with an answer", wrongly_refused, with_answer),
    errors("answered, with none", wrongly_answered, without_answer),
  ];
}

export function lossCard(losses) {
  const rows = Object.entries(losses).map(([verdict, number]) => ({
    name: spaced(verdict),
    text: plural(number, "document"),
    bars: [{ to: number, kind: `work ${verdictTone(verdict)}` }],
  }));
  return rows.length > 0 && card("What became of the expected documents", "", barChart(rows));
}

export function stageCards(stages) {
  const names = [...new Set(stages.flatMap((row) => Object.keys(row.metrics)))];
  const ranking = stages.filter((row) => Object.keys(row.metrics).length);
  const rows = ranking.map((row) => [
    row.stage,
    ...names.map((name) => score(row.metrics[name])),
    row.skipped ? `${Math.round(100 * row.skipped)}%` : "",
  ]);
  const latencies = stages.map(({ stage, latency_ms: { p50, p95 } }) => ({
    name: stage,
    text: p50 == null ? "never ran" : `${duration(p50)}, p95 ${duration(p95)}`,
    bars: [
      { to: p95 ?? 0, kind: "queued" },
      { to: p50 ?? 0, kind: "work" },
    ],
  }));
  return (
    rows.length > 0 && [
      card("Quality after each stage", "", table(["Stage", ...names, "Skipped"], rows)),
      card("Latency of each stage", "Median, and p95", barChart(latencies)),
    ]
  );
}

function changeOf({ change, low, high, significant }) {
  const tone = significant ? (change > 0 ? "good" : "bad") : "";
  return [pill(signed(change), tone), " ", muted(`${signed(low)} to ${signed(high)}`)];
}

export function comparisonCard({
  baseline,
  queries,
  differences,
  lost,
  gained,
  answered_in,
  regression,
}) {
  const rows = differences.map((each) => [
    each.metric,
    score(each.before),
    score(each.after),
    changeOf(each),
  ]);
  const listed = (tone, ids, fate) =>
    ids.length > 0 && notice(tone, `${fate} in ${answered_in}: ${ids.join(", ")}`);
  return card(
    regression ? "Worse than the baseline" : "Against the baseline",
    `${baseline}, on ${plural(queries, "question")}`,
    table(["Metric", "Before", "After", "Change"], rows),
    listed("bad", lost, "No longer answered"),
    listed("good", gained, "Newly answered"),
  );
}

export function ablationCard(layers) {
  const rows = layers.map((layer) => [
    html("span", { title: layer.settings.join(" ") }, layer.name),
    score(layer.metrics[HEADLINE]),
    layer.gain && changeOf(layer.gain),
    duration(layer.latency_ms.p50),
  ]);
  return card(
    "What each layer adds",
    "",
    table(["Layer", HEADLINE, "Gain", "Median latency"], rows),
  );
}

export function problemCard(name, problems) {
  const lines = problems.map((each) => html("p", {}, muted(each.query), " ", each.message));
  return lines.length > 0 && card(name, "", lines);
}
