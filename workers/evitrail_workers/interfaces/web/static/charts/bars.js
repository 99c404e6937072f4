// Bars that fill whatever width they are given.

import { html, svg } from "../lib/dom.js";

// A row is {name, text, bars}, and a bar is {from, to, kind}.
export function barChart(rows) {
  const end = Math.max(...rows.flatMap((row) => row.bars.map((bar) => bar.to)), 0) || 1;
  const percent = (value) => `${(100 * value) / end}%`;
  const drawn = ({ from = 0, to, kind = "work" }) =>
    svg("rect", {
      x: percent(from),
      width: percent(Math.max(to - from, end / 300)),
      height: "100%",
      rx: 2,
      class: kind,
    });
  const line = ({ name, text, bars }) =>
    html(
      "li",
      {},
      html("b", {}, name),
      svg("svg", { "aria-hidden": "true" }, bars.map(drawn)),
      html("span", { class: "muted" }, text),
    );
  return html("ul", { class: "bars" }, rows.map(line));
}

export function sparkline(values) {
  const most = Math.max(...values) || 1;
  const points = values.map((value, at) => `${at},${25 - (23 * value) / most}`).join(" ");
  const width = Math.max(1, values.length - 1);
  const box = { viewBox: `0 0 ${width} 26`, preserveAspectRatio: "none" };
  return svg(
    "svg",
    { class: "spark", ...box, "aria-hidden": "true" },
    svg("polygon", { points: `0,26 ${points} ${width},26` }),
    svg("polyline", { points }),
  );
}
