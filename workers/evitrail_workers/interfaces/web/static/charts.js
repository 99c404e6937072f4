// The charts of both the explorer and the report.
"use strict";

const WIDTH = 800;
const RANKS = { left: 74, right: 590, top: 50, row: 14.5, deep: 40 };

const chart = (height, name, ...children) =>
  svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${height}`, "aria-label": name }, children);
const label = (x, y, text, kind = "") => svg("text", { x, y: y + 4, class: kind }, text);
const rule = (x1, y1, x2, y2, kind = "axis") => svg("line", { x1, y1, x2, y2, class: kind });

// The first `rows` ranks get a row each. Deeper ones share a band, on a log scale.
function rankScale(rows, deepest) {
  const { top, row } = RANKS;
  const last = top + (rows - 1) * row;
  const band = deepest > rows ? RANKS.deep : 0;
  const absent = last + band + 24;
  const share = (rank) => Math.log(rank / rows) / Math.log(deepest / rows);
  return (rank) => {
    if (rank == null) return absent;
    return rank <= rows ? top + (rank - 1) * row : last + 8 + (band - 8) * share(rank);
  };
}

// A column is {name, note, limit}. A journey is {label, title, tone, ranks, lost, pick}: its ranks
// end at the column where it dropped out, and are null where a stage didn't find it.
function rankChart(columns, journeys, rows) {
  const deepest = Math.max(rows, ...journeys.flatMap((journey) => journey.ranks));
  const y = rankScale(rows, deepest);
  const step = (RANKS.right - RANKS.left) / Math.max(1, columns.length - 1);
  const x = (column) => RANKS.left + column * step;
  const labelsAt = labelPlaces(journeys, y);
  const ticks = [1, ...Array.from({ length: rows / 5 }, (_, at) => 5 * at + 5)];
  const deepBand = { x: 44, y: y(rows) + 7, width: WIDTH - 44, height: RANKS.deep, rx: 4 };
  return chart(
    Math.max(y(null), ...labelsAt.values()) + 12,
    "Rank at each stage",
    deepest > rows && [
      svg("rect", { ...deepBand, class: "band" }),
      label(38, y(deepest) - 2, deepest, "end"),
    ],
    ticks.map((rank) => label(38, y(rank), rank, "end")),
    label(38, y(null), "absent", "end"),
    columns.map((column, at) => columnAxis(column, x(at), y, rows)),
    journeys.map((journey) => journeyLine(journey, x, y, labelsAt.get(journey))),
  );
}

function columnAxis({ name, note, limit }, x, y, rows) {
  const cutAt = y(limit) + RANKS.row / 2;
  return [
    label(x, 10, name, "name middle"),
    label(x, 26, note, "middle"),
    rule(x, RANKS.top - 10, x, y(null)),
    limit > 0 && limit <= rows && rule(x - 26, cutAt, x + 26, cutAt, "limit"),
  ];
}

// Each label is beside its line's end, or as little below it as keeps it clear of the others.
function labelPlaces(journeys, y) {
  const end = (journey) => y(journey.ranks.at(-1));
  const places = new Map();
  let free = 0;
  for (const journey of journeys.filter((each) => each.label).sort((a, b) => end(a) - end(b))) {
    places.set(journey, Math.max(free, end(journey)));
    free = places.get(journey) + RANKS.row - 1;
  }
  return places;
}

function journeyLine(journey, x, y, labelAt) {
  const points = journey.ranks.map((rank, column) => [x(column), y(rank), rank == null]);
  const curves = points.slice(1).map(([x2, y2, isAbsent], at) => {
    const [x1, y1, wasAbsent] = points[at];
    const middle = (x1 + x2) / 2;
    const kind = isAbsent || wasAbsent ? "unfound" : "trail";
    return { d: `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}`, class: kind };
  });
  const [endX, endY] = points.at(-1);
  const dot = ([cx, cy, isAbsent]) =>
    svg("circle", { cx, cy, r: journey.lost ? 2.8 : 3.8, class: isAbsent ? "absent" : null });
  return svg(
    "g",
    {
      class: `journey ${journey.tone ?? ""} ${journey.lost ? "lost" : ""}`,
      ...picking(journey.pick),
    },
    svg("title", {}, journey.title),
    svg("path", { d: curves.map((curve) => curve.d).join(""), class: "target" }),
    curves.map((curve) => svg("path", curve)),
    (journey.lost ? points.slice(0, -1) : points).map(dot),
    journey.lost && svg("path", { d: `M${endX - 3.5} ${endY - 3.5}l7 7m0-7l-7 7`, class: "cross" }),
    journey.label && label(endX + 10, labelAt, journey.label),
  );
}

function picking(pick) {
  const keydown = (event) => event.key === "Enter" && pick();
  return pick ? { tabindex: 0, role: "button", click: pick, keydown } : {};
}

// A row is {name, text, bars}, and a bar is {from, to, kind}.
function barChart(name, rows, { most, tick, right = 600 } = {}) {
  const [left, pitch] = [130, 20];
  const end = most ?? (Math.max(...rows.flatMap((row) => row.bars.map((bar) => bar.to))) || 1);
  const x = (value) => left + ((right - left) * value) / end;
  const bottom = rows.length * pitch + 2;
  const drawn = ({ from = 0, to, kind = "bar" }, y) =>
    svg("rect", {
      x: x(from),
      y: y - 6,
      width: Math.max(1.5, x(to) - x(from)),
      height: 12,
      rx: 2,
      class: kind,
    });
  const marks = tick ? roundSteps(end) : [];
  return chart(
    bottom + (tick ? 18 : 0),
    name,
    marks.map((value) => [
      rule(x(value), 0, x(value), bottom),
      label(x(value), bottom + 9, tick(value), "middle"),
    ]),
    rows.map((row, at) => {
      const y = 11 + at * pitch;
      const bars = row.bars.map((bar) => drawn(bar, y));
      return [label(left - 12, y, row.name, "name end"), bars, label(right + 14, y, row.text)];
    }),
  );
}

function roundSteps(end) {
  const power = 10 ** Math.floor(Math.log10(end / 5));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => end / each <= 6);
  return Array.from({ length: Math.floor(end / step) + 1 }, (_, at) => +(at * step).toPrecision(6));
}

function sparkline(values) {
  const most = Math.max(...values) || 1;
  const points = values.map((value, at) => `${at},${25 - (23 * value) / most}`).join(" ");
  const width = values.length - 1;
  return svg(
    "svg",
    {
      class: "spark",
      viewBox: `0 0 ${width} 26`,
      preserveAspectRatio: "none",
      "aria-hidden": true,
    },
    svg("polygon", { points: `0,26 ${points} ${width},26` }),
    svg("polyline", { points }),
  );
}
