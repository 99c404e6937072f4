// Reads from a trace how each chunk went through the stages, and draws that.

import { changed, go, link } from "../app/address.js";
import { rankChart } from "../charts/ranks.js";
import { html } from "../lib/dom.js";
import { head, plural, spaced } from "../lib/format.js";
import { card, muted } from "../lib/widgets.js";

const LATER_STAGES = ["fusion", "rerank", "selection"];
const MOST_ROWS = 44;
const NEAR_MISSES = 4;

const documentOf = (chunk) => chunk.slice(0, chunk.lastIndexOf("#"));
const whyFields = (chunk) => ({ why: chunk, quote: null });

// Passages of one document share a colour.
export function toneOfDocument(evidence, id) {
  return `c${[...new Set(evidence.map((item) => item.doc_id))].indexOf(id) % 8}`;
}

export function ranksCard(run, explanation) {
  const title = "Rank at each stage";
  const stages = rankedStages(run.trace);
  const fusion = stages.find((stage) => stage.name === "fusion");
  if (!fusion) return card(title, "", muted("The request ended before fusion."));
  if (!fusion.ranking.length) return card(title, "", muted("No retriever found anything."));
  const rows = Math.min(MOST_ROWS, fusion.ranking.length, fusion.kept + NEAR_MISSES);
  const last = stages.at(-1);
  const kept = last.ranking.slice(0, Math.min(rows, last.kept));
  const asked = askedChunk(explanation, [...last.ranking, ...fusion.ranking]);
  const placed = inWindowOrder(run);
  const journeys = fusion.ranking
    .filter((id, at) => at < rows || id === asked || kept.includes(id))
    .map((id) => ({
      id,
      ...journeyOf(id, stages, placed, run.evidence),
      ...(id === asked && { tone: "chosen" }),
      pick: () => go(changed(whyFields(id))),
    }));
  const layer = (journey) => (journey.tone === "chosen" ? 2 : Number(!journey.lost));
  const columns = placed
    ? [...stages, { name: "window", note: plural(placed.length, "passage") }]
    : stages;
  return card(
    title,
    "A line for each chunk. ✕ is where it dropped out. Click one to ask why.",
    rankChart(
      columns,
      journeys.toSorted((a, b) => layer(a) - layer(b)),
      rows,
    ),
    droppedList(journeys.filter((journey) => journey.lost)),
  );
}

// Of a whole document, the chunk that got furthest. Which chunk holds a quote, the trace doesn't say.
function askedChunk(explanation, furthestFirst) {
  if (!explanation || explanation.quote) return null;
  return explanation.chunk_id ?? furthestFirst.find((id) => documentOf(id) === explanation.doc_id);
}

// The chart's lines are too thin for a finger, and too many for the keyboard.
function droppedList(lost) {
  const item = ({ id, label }) =>
    html("li", {}, link(whyFields(id), {}, id), " ", muted(label.remark));
  const summary = html("summary", {}, `${plural(lost.length, "dropped chunk")}, as a list`);
  return (
    lost.length > 0 &&
    html("details", { class: "dropped" }, summary, html("ul", {}, lost.map(item)))
  );
}

// The request log doesn't keep which chunks made each passage.
function inWindowOrder({ evidence, trace }) {
  if (!evidence.every((item) => item.chunk_ids)) return null;
  const order = trace.find((span) => span.stage === "assembly")?.notes.order ?? [];
  return evidence.toSorted((a, b) => order.indexOf(a.citation) - order.indexOf(b.citation));
}

// Each stage that ranked: the retrievers' first hop, and the last run of the others.
function rankedStages(trace) {
  const spans = trace.filter((span) => span.detail);
  const later = LATER_STAGES.map((name) => spans.findLast((span) => span.stage === name));
  const others = [...LATER_STAGES, "understanding", "assembly"];
  const first = spans.filter((span) => !others.includes(span.stage) && !span.hop);
  const retrieved = [...new Map(first.map((span) => [span.stage, span])).values()].map((span) => {
    const ranking = later[0]?.detail.retrieved?.[span.stage] ?? span.detail.ranking ?? [];
    return { name: span.stage, ranking, note: `${ranking.length} found` };
  });
  return [
    ...retrieved,
    ...later.filter(Boolean).map((span, at, all) => laterStage(span, all[at - 1])),
  ];
}

function laterStage(span, before) {
  const { ranking = [], cuts = [] } = span.detail;
  const reasons = cuts.flatMap((cut) => (cut.chunk_ids ?? []).map((id) => [id, cut.reason]));
  const received = before?.detail.ranking?.slice(0, before.count_out) ?? [];
  const verb = span.stage === "rerank" ? "reordered" : "kept";
  return {
    name: span.stage,
    note: span.notes.skipped ? "skipped" : `${span.count_out} ${verb}`,
    // What selection dropped has no rank there, so it is drawn below what was kept.
    ranking: [...new Set([...ranking, ...received])],
    kept: span.count_out,
    limit: cuts.length ? span.count_out : null,
    reasons: new Map(reasons),
  };
}

function journeyOf(id, stages, placed, evidence) {
  const ranks = [];
  const told = [id];
  for (const stage of stages) {
    const rank = stage.ranking.indexOf(id) + 1 || null;
    ranks.push(rank);
    if (stage.kept != null && !(rank && rank <= stage.kept)) {
      const cut = stage.name === "fusion" ? "cut_at_fusion" : stage.reasons.get(id);
      const remark = spaced(cut ?? "dropped");
      const title = [...told, `${stage.name}: ${remark}`].join("\n");
      return { ranks, lost: true, title, label: { name: id, remark } };
    }
    told.push(`${stage.name}: ${rank ?? "absent"}`);
  }
  const journey = { ranks, title: told.join("\n"), tone: toneOfDocument(evidence, documentOf(id)) };
  if (!placed) return { ...journey, label: { name: id } };
  const item = placed.find((each) => each.chunk_ids.includes(id));
  ranks.push(item ? placed.indexOf(item) + 1 : null);
  // Neighbouring chunks merge into one passage, which is named once.
  const isFirst =
    item && id === stages.at(-1).ranking.find((each) => item.chunk_ids.includes(each));
  return { ...journey, label: isFirst && labelOf(item) };
}

function labelOf({ citation, headings, title, doc_id }) {
  return { lead: `[${citation}] `, name: headings.at(-1) || title || doc_id, cut: head };
}
