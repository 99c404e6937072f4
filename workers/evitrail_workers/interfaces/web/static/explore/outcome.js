// How a request ended, and what it had to do without.

import { spaced } from "../lib/format.js";
import { notice, pill } from "../lib/widgets.js";

const SUPPORT = { strong: "good", weak: "warn", none: "warn" };

// Green is kept for a window that has something in it.
export function outcomePills({ status, support, reason }, passages) {
  if (status === "rejected" || status === "failed") return [pill(status, "bad")];
  const isEmpty = passages === 0;
  return [
    status === "degraded" ? pill(status, "warn") : pill(status, isEmpty ? "" : "good"),
    isEmpty && pill(reason ? spaced(reason) : "empty window", "warn"),
    !isEmpty && support && pill(`support: ${support}`, SUPPORT[support]),
  ];
}

// Only a trace, which is for operators, holds the causes.
export function degradedNotices(degraded, trace) {
  return degraded.map((part) => {
    const notes = trace.find((span) => span.degraded.includes(part))?.notes ?? {};
    const cause = notes.passed_over ?? notes.llm_error ?? [];
    return notice("warn", [`It ran without ${part}`, cause].flat().join(": "));
  });
}
