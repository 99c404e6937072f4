// The documents that the key may read, a page at a time.

import { changed, go, link } from "../app/address.js";
import { call, inCollection } from "../app/api.js";
import { field, filler, filterInput, form, input } from "../app/forms.js";
import { Panel } from "../app/panel.js";
import { mayWrite } from "../app/session.js";
import { html } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { card, empty, facts, muted, notice, table } from "../lib/widgets.js";
import { readersOf, sourceFields } from "./source-links.js";
import { uploadCard } from "./upload.js";

const PAGE = 50;

export function documentsView() {
  const listing = new Panel("Listing the documents…");
  const reload = () => listing.reload();
  const finding = form(
    { class: "fields", role: "search" },
    (values) => go(changed({ ...values, cursor: null }), reload),
    field("Id or title", input("search", { "data-first": true }), "grow"),
    field("Filter", filterInput(), "grow"),
    html("button", {}, "Find"),
  );
  const fill = filler(finding);

  function update(params) {
    const stated = { search: params.get("search"), filter: params.get("filter") };
    const fields = {
      ...stated,
      cursor: params.get("cursor"),
      principal: params.getAll("principal"),
      limit: PAGE,
    };
    const list = (signal) => call(inCollection("documents"), { fields, signal });
    fill(stated);
    listing.load(fields, list, (page) => pageOf(page, fields));
  }

  const cards = [mayWrite() && uploadCard(reload), card("Documents", "", finding, listing.element)];
  return {
    element: html("div", { class: "stack page" }, cards),
    update,
    close: () => listing.clear(),
  };
}

function pageOf({ documents, next, warnings }, { search, filter, cursor }) {
  const nothing = next
    ? "None so far: there are more to look through"
    : search || filter || cursor
      ? "No document matches"
      : "There are no documents that you may read";
  return [
    warnings.map((warning) => notice("warn", warning)),
    documents.length
      ? table(["Document", "Readable by", "Date", "Chunks"], documents.map(rowOf))
      : empty(nothing),
    facts(
      cursor && link({ cursor: null }, { class: "button" }, "First page"),
      next && link({ cursor: next }, { class: "button" }, "Next page"),
    ),
  ];
}

function rowOf({ id, title, acl, timestamp, chunk_count }) {
  const name = [link(sourceFields({ doc_id: id }), {}, title || id), " ", title && muted(id)];
  return [name, readersOf(acl), timestamp?.slice(0, 10), count(chunk_count)];
}
