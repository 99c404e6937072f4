// When each stage of one request waited and worked.

import { barChart } from "../charts/bars.js";
import { html } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { card } from "../lib/widgets.js";

export function extentOf(trace) {
  const timed = trace.filter((span) => span.started_at);
  const start = Math.min(...timed.map((span) => span.started_at - span.queued_ms));
  const end = Math.max(...timed.map((span) => span.started_at + span.elapsed_ms));
  return { start, total: timed.length ? end - start : null };
}

export function timelineCard(trace) {
  const { start } = extentOf(trace);
  const swatch = (kind, text) => [html("i", { class: `swatch ${kind}` }), text];
  const legend = [swatch("queued", "queue wait"), swatch("work", "work")];
  return card("Timeline", legend, barChart(trace.map((span) => rowOf(span, start))));
}

function rowOf({ stage, shard, hop, notes, started_at, queued_ms, elapsed_ms }, start) {
  const name = stage + (shard == null ? "" : `.${shard}`) + (hop ? " (hop 2)" : "");
  if (notes.passed_over) return { name, bars: [], text: `passed over: ${notes.passed_over}` };
  if (notes.skipped) return { name, bars: [], text: `skipped: ${notes.skipped}` };
  const from = started_at - start;
  const bars = [
    { from: from - queued_ms, to: from, kind: "queued" },
    { from, to: from + elapsed_ms, kind: "work" },
  ];
  const waited = queued_ms >= 1 ? `, waited ${duration(queued_ms)}` : "";
  return { name, bars, text: duration(elapsed_ms) + waited };
}
