// One passage of a window.

import { link } from "../app/address.js";
import { html, onWidth } from "../lib/dom.js";
import { button, facts, muted } from "../lib/widgets.js";
import { outsideLink, sourceFields } from "../views/source-links.js";
import { toneOfDocument } from "./journeys.js";
import { feedbackButtons } from "./marks.js";

// Tables and code, whose columns and indents must line up.
const LAID_OUT = /^(\|.*\|$|```|( {4}|\t)\S)/m;

export function passageItem(item, result, labels) {
  const name = item.title || item.doc_id;
  const heading = item.headings.at(-1);
  const text = html(
    "p",
    { class: `text folded ${LAID_OUT.test(item.text) ? "fixed" : ""}` },
    bodyOf(item),
  );
  const said = html("p", { class: "said muted", role: "status" });
  const title = [name, heading && heading !== name && html("span", {}, ` › ${heading}`)];
  return html(
    "li",
    { class: `passage ${toneOfDocument(result.evidence, item.doc_id)}` },
    html("span", { class: "citation" }, item.citation),
    html("h3", {}, link(sourceFields(item), { title: "Read it in its document" }, title)),
    relevanceOf(item),
    facts(placeOf(item), votesOf(item)),
    text,
    html(
      "div",
      { class: "actions" },
      foldButton(text),
      feedbackButtons(item, result, said),
      labels && labels.button(item.doc_id, said),
    ),
    said,
  );
}

// The title line already names the headings.
function bodyOf({ text, headings }) {
  const lines = text.split("\n");
  const isHeading = (line) => !line || headings.includes(line.match(/^#+ (.*)/)?.[1]);
  return lines
    .slice(
      Math.max(
        0,
        lines.findIndex((line) => !isHeading(line)),
      ),
    )
    .join("\n");
}

function relevanceOf({ relevance }) {
  const title = "Relevance, from 0 to 1. It is comparable between questions.";
  const meter = html("meter", { value: relevance, "aria-label": "Relevance" });
  return html("span", { class: "relevance muted", title }, meter, relevance.toFixed(2));
}

function placeOf(item) {
  const [first, last] = item.lines ?? [];
  const address = item.link || item.source;
  return [
    // The title leads to the same place, so the keyboard stops there alone.
    muted(link(sourceFields(item), { tabindex: -1 }, item.doc_id)),
    item.page && muted(`page ${item.page}`),
    item.lines && muted(first === last ? `line ${first}` : `lines ${first}–${last}`),
    outsideLink(address, "original") ?? (!address.startsWith(item.doc_id) && muted(address)),
  ];
}

function votesOf({ found_by }) {
  const isFirst = (hit, at) =>
    found_by.findIndex((each) => each.retriever === hit.retriever) === at;
  return found_by.filter(isFirst).map(({ retriever, rank, score }) => {
    return html(
      "span",
      { class: "muted", title: score != null && `score ${score}` },
      `${retriever} #${rank}`,
    );
  });
}

function foldButton(text) {
  const toggle = () => {
    const isFolded = text.classList.toggle("folded");
    fold.ariaExpanded = !isFolded;
    fold.textContent = isFolded ? "Show all" : "Show less";
  };
  const fold = button("Show all", toggle, {
    class: "fold",
    "aria-expanded": "false",
    hidden: true,
  });
  onWidth(text, () => {
    fold.hidden = text.matches(".folded") && text.scrollHeight <= text.clientHeight + 1;
  });
  return fold;
}
