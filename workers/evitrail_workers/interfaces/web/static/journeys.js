// Turns a result's trace into what the rank chart and the timeline draw.
"use strict";

const LATER_STAGES = ["fusion", "rerank", "selection"];
const MOST_ROWS = 44;
const NEAR_MISSES = 4;

const documentOf = (chunk) => chunk.slice(0, chunk.lastIndexOf("#"));

// Passages of one document share a colour.
function toneOfDocument(result, id) {
  return `c${[...new Set(result.evidence.map((item) => item.doc_id))].indexOf(id) % 8}`;
}

function inWindowOrder({ evidence, trace }) {
  const order = trace.find((span) => span.stage === "assembly")?.notes.order ?? [];
  return [...evidence].sort((a, b) => order.indexOf(a.citation) - order.indexOf(b.citation));
}

// Each stage that ranked: the retrievers' first hop, and the last run of the others.
function rankedStages(trace) {
  const spans = trace.filter((span) => span.detail);
  const later = LATER_STAGES.map((name) => spans.findLast((span) => span.stage === name));
  const others = [...LATER_STAGES, "understanding", "assembly"];
  const retrievers = new Map(
    spans
      .filter((span) => !others.includes(span.stage) && !span.hop)
      .map((span) => [span.stage, span]),
  );
  const retrieved = [...retrievers.values()].map((span) => {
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
  const reasons = new Map(
    cuts.flatMap((cut) => (cut.chunk_ids ?? []).map((id) => [id, cut.reason])),
  );
  const received = before?.detail.ranking?.slice(0, before.count_out) ?? [];
  const verb = span.stage === "rerank" ? "reordered" : "kept";
  return {
    name: span.stage,
    note: span.notes.skipped ? "skipped" : `${span.count_out} ${verb}`,
    // What selection dropped has no rank there, so it is drawn below what was kept.
    ranking: [...new Set([...ranking, ...received])],
    kept: span.count_out,
    limit: cuts.length ? span.count_out : null,
    reasons,
  };
}

function rankChartOf(result, chosen, pick) {
  const stages = rankedStages(result.trace);
  const fusion = stages.find((stage) => stage.name === "fusion");
  if (!fusion?.ranking.length) return muted("No retriever found anything.");
  const rows = Math.min(MOST_ROWS, fusion.ranking.length, fusion.kept + NEAR_MISSES);
  const last = stages.at(-1);
  const kept = last.ranking.slice(0, Math.min(rows, last.kept));
  // Of the document that was asked about, the chunk that got furthest.
  const best = [...last.ranking, ...fusion.ranking].find((id) => documentOf(id) === chosen);
  const placed = inWindowOrder(result);
  const journeys = fusion.ranking
    .filter((id, at) => at < rows || id === best || kept.includes(id))
    .map((id) => ({
      ...journeyOf(id, stages, placed, result),
      ...(id === best && { tone: "chosen" }),
      pick: () => pick(documentOf(id)),
    }));
  const layer = (journey) => (journey.tone === "chosen" ? 2 : +!journey.lost);
  const inLayers = withOneLabelEach(journeys).sort((a, b) => layer(a) - layer(b));
  return rankChart(
    [...stages, { name: "window", note: plural(placed.length, "passage") }],
    inLayers,
    rows,
  );
}

function journeyOf(id, stages, placed, result) {
  const ranks = [];
  const told = [id];
  for (const stage of stages) {
    const rank = stage.ranking.indexOf(id) + 1 || null;
    ranks.push(rank);
    if (stage.kept != null && !(rank && rank <= stage.kept)) {
      const reason =
        stage.name === "fusion"
          ? `rank ${rank}, shortlist ${stage.kept}`
          : spaced(stage.reasons.get(id) ?? "dropped");
      const title = [...told, `${stage.name}: ${reason}`].join("\n");
      return { ranks, lost: true, title, label: `${tail(id, 34)} · ${reason}` };
    }
    told.push(`${stage.name}: ${rank ?? "absent"}`);
  }
  const item = placed.find((each) => each.chunk_ids.includes(id));
  return {
    ranks: [...ranks, item ? placed.indexOf(item) + 1 : null],
    title: told.join("\n"),
    tone: toneOfDocument(result, documentOf(id)),
    label: item && `[${item.citation}] ${nameOf(item)}`,
  };
}

function nameOf({ headings, title, doc_id }) {
  const letters = [...(headings.at(-1) ?? title)];
  return letters.length > 28
    ? `${letters.slice(0, 27).join("")}…`
    : letters.join("") || tail(doc_id, 28);
}

// Neighbouring chunks merge into one passage, which is named once.
function withOneLabelEach(journeys) {
  const isFirst = (journey, at) =>
    journeys.findIndex((each) => each.label === journey.label) === at;
  return journeys.map((journey, at) =>
    journey.lost || isFirst(journey, at) ? journey : { ...journey, label: "" },
  );
}

function extentOf(trace) {
  const timed = trace.filter((span) => span.started_at);
  const start = Math.min(...timed.map((span) => span.started_at - span.queued_ms));
  return {
    start,
    total: Math.max(...timed.map((span) => span.started_at + span.elapsed_ms)) - start,
  };
}

function timelineOf(trace) {
  const { start } = extentOf(trace);
  const rows = trace.map((span) => {
    const name =
      span.stage + (span.shard == null ? "" : `.${span.shard}`) + (span.hop ? " (hop 2)" : "");
    if (!span.started_at) return { name, bars: [], text: "passed over" };
    const from = span.started_at - start;
    const bars = [
      { from: from - span.queued_ms, to: from, kind: "queued" },
      { from, to: from + span.elapsed_ms, kind: "work" },
    ];
    return { name, bars, text: `${duration(span.elapsed_ms)}, waited ${duration(span.queued_ms)}` };
  });
  return barChart("Timeline", rows, { tick: (ms) => `${ms} ms`, right: 610 });
}
