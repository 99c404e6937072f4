// A document's stored text, with a passage marked and its chunks' boundaries. It opens over any view.

import { changed, go, here, link } from "../app/address.js";
import { call, inCollection } from "../app/api.js";
import { Panel } from "../app/panel.js";
import { html, show } from "../lib/dom.js";
import { count, head, plural } from "../lib/format.js";
import { button, code, facts, muted, notice } from "../lib/widgets.js";
import { NO_SOURCE, outsideLink, readersOf } from "./source-links.js";
import { sectionsOf } from "./source-text.js";

// A long document is shown a part at a time, which starts a little before the mark.
const PART = 20_000;
const LEAD = 4_000;
const LONGEST_QUOTE = 2_000;

export function sourceDrawer() {
  const panel = new Panel("Reading the document…");
  const title = html("h2", { id: "source-title" });
  const quoting = html("span");
  const leave = () => here().params.has("doc") && go(changed(NO_SOURCE));
  const element = html(
    "dialog",
    {
      class: "source",
      "aria-labelledby": title.id,
      close: () => element.open || leave(),
      click: ({ target }) => target === element && leave(),
    },
    html("header", {}, title, quoting, button("Close", leave)),
    html(
      "div",
      { class: "reading", tabindex: 0, role: "region", "aria-label": "Text" },
      panel.element,
    ),
  );
  let quotable = null;

  function draw(stored, wanted) {
    show(title, stored.title || stored.id);
    requestAnimationFrame(scrollToMark);
    return documentOf(stored, wanted);
  }

  function scrollToMark() {
    panel.element.scrollIntoView();
    const mark = element.querySelector("mark");
    if (mark?.getBoundingClientRect().bottom > innerHeight) mark.scrollIntoView();
  }

  function update(params, canExplain) {
    const id = params.get("doc");
    quotable = canExplain ? id : null;
    if (!id) {
      panel.clear();
      return element.close();
    }
    if (!element.open) element.showModal();
    const wanted = { ...wantedIn(params), canExplain };
    panel.load(
      wanted,
      (signal) => read(wanted, signal),
      (stored) => draw(stored, wanted),
    );
  }

  function read({ id, start, principal }, signal) {
    show(title, id);
    const fields = { start, length: PART, principal };
    return call(inCollection(`documents/${encodeURIComponent(id)}`), { fields, signal });
  }

  document.addEventListener("selectionchange", () => {
    const quote = quotable && selectedText(element);
    const fields = { ...NO_SOURCE, why: quotable, quote };
    // A press would otherwise end the selection, and take the link away before it is followed.
    const properties = { class: "button", mousedown: (event) => event.preventDefault() };
    show(quoting, quote && link(fields, properties, "Why not this quote?"));
  });

  return { element, update };
}

function wantedIn(params) {
  const spans = params.getAll("mark").filter((mark) => /^\d+-\d+$/.test(mark));
  const marks = spans.map((mark) => mark.split("-").map(Number));
  const [first, last] = marks[0] ?? [0, 0];
  return {
    id: params.get("doc"),
    marks,
    version: params.get("version"),
    start: params.get("start") ?? (last > PART ? Math.max(0, first - LEAD) : 0),
    principal: params.getAll("principal"),
  };
}

function selectedText(drawer) {
  const selection = getSelection();
  const range = !selection.isCollapsed && selection.getRangeAt(0);
  if (!range || !drawer.querySelector(".chunks")?.contains(range.commonAncestorContainer))
    return "";
  const selected = range.cloneContents();
  for (const boundary of selected.querySelectorAll(".boundary")) boundary.remove();
  return [...selected.textContent.replace(/\s+/g, " ").trim()].slice(0, LONGEST_QUOTE).join("");
}

function documentOf(stored, { marks, version, canExplain }) {
  const hasChanged = version != null && Number(version) !== stored.version;
  const end = Math.min(stored.characters, stored.start + PART);
  const isPart = stored.start > 0 || end < stored.characters;
  const turning = isPart && (() => pager(stored.start, end, stored.characters));
  const sections = sectionsOf(stored, hasChanged ? [] : marks).map(({ chunk, pieces }) =>
    html(
      "section",
      {},
      chunk && boundaryOf(chunk, stored.start, canExplain),
      html(
        "pre",
        {},
        pieces.map(({ text, isMarked }) => (isMarked ? html("mark", {}, text) : text)),
      ),
    ),
  );
  return [
    hasChanged && notice("warn", "The document has changed since, so the passage is not marked."),
    attributesOf(stored),
    turning && turning(),
    html("div", { class: "chunks" }, sections),
    turning && turning(),
    canExplain && muted("Select some text to ask why it is not in the window."),
  ];
}

function attributesOf({ id, source, timestamp, chunk_count, characters, acl, metadata }) {
  const fields = Object.entries(metadata).map(
    ([name, value]) => `${name}: ${JSON.stringify(value)}`,
  );
  return [
    facts(
      muted(id),
      outsideLink(source, "original") ?? (source !== id && muted(source)),
      timestamp && muted(timestamp.slice(0, 10)),
      muted(`${plural(chunk_count, "chunk")}, ${plural(characters, "character")}`),
      muted(`readable by ${readersOf(acl)}`),
    ),
    fields.length > 0 && facts(fields.map((text) => code(head(text, 120)))),
  ];
}

function boundaryOf({ id, start, headings, page }, shownFrom, canExplain) {
  const name = [
    `chunk ${id.slice(id.lastIndexOf("#") + 1)}`,
    headings.at(-1),
    page && `page ${page}`,
  ];
  const why = { ...NO_SOURCE, why: id, quote: null };
  return html(
    "div",
    { class: "boundary" },
    html("span", {}, name.filter(Boolean).join(" · "), start < shownFrom && " (continued)"),
    canExplain && link(why, { "aria-label": `Why not ${name[0]}?` }, "Why not?"),
  );
}

function pager(start, end, characters) {
  return facts(
    muted(`Characters ${count(start + 1)} to ${count(end)} of ${count(characters)}`),
    start > 0 && link({ start: Math.max(0, start - PART) }, { class: "button" }, "Earlier"),
    end < characters && link({ start: end }, { class: "button" }, "Later"),
  );
}
