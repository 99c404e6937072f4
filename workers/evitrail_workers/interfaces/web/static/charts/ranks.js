// The chart of ranks: a column for each stage, and a line for each chunk or document.

import { html, onWidth, show, svg } from "../lib/dom.js";
import { tail } from "../lib/format.js";

const TOP = 52;
const ROW = 15;
const DEEP_BAND = 40;
const LETTER = 6.4;
const NARROW = 560;

const caption = (x, y, text, kind = "") => svg("text", { x, y: y + 4, class: kind }, text);
const rule = (x1, y1, x2, y2, kind = "axis") => svg("line", { x1, y1, x2, y2, class: kind });

// A column is {name, note, limit}. A journey is {ranks, lost, tone, title, label, pick}: its ranks
// end at the column where it dropped out, and are null where a stage didn't find it. Its label is
// {lead, name, remark}, and shows as much as there is room for. The first `rows` ranks get a row each.
export function rankChart(columns, journeys, rows) {
  const place = html("div");
  onWidth(place, (width) => show(place, drawing(columns, journeys, rows, width)));
  return place;
}

function drawing(columns, journeys, rows, width) {
  const isNarrow = width < NARROW;
  const left = isNarrow ? 46 : 74;
  const right = width - (isNarrow ? 34 : 210);
  const step = (right - left) / Math.max(1, columns.length - 1);
  const deepest = Math.max(rows, ...journeys.flatMap((journey) => journey.ranks));
  const x = (column) => left + column * step;
  const y = rankScale(rows, deepest);
  const edge = isNarrow ? 22 : 38;
  const room = (journey) => Math.floor((width - x(journey.ranks.length - 1) - 10) / LETTER);
  const labels = placedLabels(journeys, y, room);
  const ticks = [1, ...Array.from({ length: rows / 5 }, (_, at) => 5 * at + 5)];
  const band = { x: edge + 6, y: y(rows) + 7, width: width - edge - 6, height: DEEP_BAND, rx: 4 };
  const height = Math.max(y(null), ...[...labels.values()].map((label) => label.y)) + 12;
  return svg(
    "svg",
    { class: "chart", width, height, role: "img", "aria-label": "Rank at each stage" },
    deepest > rows && [
      svg("rect", { ...band, class: "band" }),
      caption(edge, y(deepest) - 2, deepest, "end"),
    ],
    ticks.map((rank) => caption(edge, y(rank), rank, "end")),
    caption(0, y(null), isNarrow ? "none" : "absent"),
    columns.map((column, at) => [
      columnHead(column, x(at), at, step),
      columnAxis(column, x(at), y, rows),
    ]),
    journeys.map((journey) => journeyLine(journey, x, y, labels.get(journey))),
  );
}

// Ranks past the last row share a band, on a log scale.
function rankScale(rows, deepest) {
  const last = TOP + (rows - 1) * ROW;
  const band = deepest > rows ? DEEP_BAND : 0;
  const share = (rank) => Math.log(rank / rows) / Math.log(deepest / rows);
  return (rank) => {
    if (rank == null) return last + band + 24;
    return rank <= rows ? TOP + (rank - 1) * ROW : last + 8 + (band - 8) * share(rank);
  };
}

// Where the columns are close, their names take turns on two lines and the notes go.
function columnHead({ name, note }, x, at, step) {
  if (step < 68) return caption(x, at % 2 ? 28 : 12, name, "name middle");
  return [caption(x, 10, name, "name middle"), caption(x, 26, note, "middle")];
}

function columnAxis({ limit }, x, y, rows) {
  const cutAt = y(limit) + ROW / 2;
  return [
    rule(x, TOP - 10, x, y(null)),
    limit > 0 && limit <= rows && rule(x - 22, cutAt, x + 22, cutAt, "limit"),
  ];
}

// Each label is beside its line's end, or as little below it as keeps it clear of the others.
function placedLabels(journeys, y, room) {
  const end = (journey) => y(journey.ranks.at(-1));
  const labels = new Map();
  let free = 0;
  for (const journey of journeys.filter((each) => each.label).sort((a, b) => end(a) - end(b))) {
    const text = fitted(journey.label, room(journey));
    if (!text) continue;
    labels.set(journey, { text, y: Math.max(free, end(journey)) });
    free = labels.get(journey).y + ROW - 1;
  }
  return labels;
}

function fitted({ lead = "", name, remark = "", cut = tail }, room) {
  const left = room - lead.length;
  if (left < 16) return lead.trim();
  const ending = remark && left - remark.length >= 18 ? ` · ${remark}` : "";
  return lead + cut(name, left - ending.length) + ending;
}

function journeyLine(journey, x, y, label) {
  const points = journey.ranks.map((rank, column) => [x(column), y(rank), rank == null]);
  const curves = points.slice(1).map(([x2, y2, isAbsent], at) => {
    const [x1, y1, wasAbsent] = points[at];
    const middle = (x1 + x2) / 2;
    const kind = isAbsent || wasAbsent ? "unfound" : "trail";
    return { d: `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}`, class: kind };
  });
  const [endX, endY] = points.at(-1);
  const dot = ([cx, cy, isAbsent]) =>
    svg("circle", { cx, cy, r: journey.lost ? 2.8 : 3.8, class: isAbsent && "absent" });
  const kinds = ["journey", journey.tone, journey.lost && "lost", journey.pick && "pickable"];
  return svg(
    "g",
    { class: kinds.filter(Boolean).join(" "), click: journey.pick },
    svg("title", {}, journey.title),
    svg("path", { d: curves.map((curve) => curve.d).join(""), class: "target" }),
    curves.map((curve) => svg("path", curve)),
    (journey.lost ? points.slice(0, -1) : points).map(dot),
    journey.lost && svg("path", { d: `M${endX - 3.5} ${endY - 3.5}l7 7m0-7l-7 7`, class: "cross" }),
    label && caption(endX + 10, label.y, label.text),
  );
}
