// How a verdict on a document is shown.

import { spaced } from "./format.js";
import { pill } from "./widgets.js";

// A buried passage is in the window too, only badly placed.
export const hasArrived = (verdict) => verdict === "found" || verdict === "buried";

export const verdictTone = (verdict) => ({ found: "good", buried: "warn" })[verdict] ?? "bad";

export const verdictPills = (verdict) => [
  verdict === "buried" && pill("found", "good"),
  pill(spaced(verdict), verdictTone(verdict)),
];
