// One run, new or past: its window, with Why not and the charts of its trace beside it.

import { html, show } from "../lib/dom.js";
import { ranksCard } from "./journeys.js";
import { timelineCard } from "./timeline.js";
import { whyCard } from "./why.js";

// A run is {trace, evidence, question, asked}. `asked` names it for /v1/why.
export function inspector(run, windowCard, onVerdict = () => {}) {
  const ranks = html("div", { class: "ranks" });
  const hasTrace = run.trace.length > 0;
  const drawRanks = (explanation) => show(ranks, hasTrace && ranksCard(run, explanation));
  const why = whyCard(run, (explanation) => {
    drawRanks(explanation);
    if (explanation) onVerdict(explanation);
  });
  drawRanks(null);
  const charts = html("div", { class: "stack charts" }, ranks, hasTrace && timelineCard(run.trace));
  // Why not comes first, so that it is near on a phone and by keyboard.
  const element = html("div", { class: "inspector" }, why.element, windowCard, charts);
  return { element, update: why.update, close: why.close };
}
