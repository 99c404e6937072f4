// How any view refers to a document: links to its text and to its origin, and its readers.

import { html } from "../lib/dom.js";

const MOST_TAGS = 5;

export const NO_SOURCE = { doc: null, mark: null, version: null, start: null };

// The address fields that open a document. Spans are marked if it still has that version.
export function sourceFields({ doc_id, spans = [], version }) {
  return { ...NO_SOURCE, doc: doc_id, mark: spans.map((span) => span.join("-")), version };
}

// A source is the document's own word, so only a web address becomes a link.
export function outsideLink(address, text) {
  if (!/^https?:\/\//i.test(address)) return null;
  const properties = { target: "_blank", rel: "noopener noreferrer", class: "muted outside" };
  return html("a", { href: address, title: address, ...properties }, `${text} ↗`);
}

export function readersOf(acl) {
  if (acl.includes("*")) return "everyone";
  const more = acl.length > MOST_TAGS ? ` and ${acl.length - MOST_TAGS} more` : "";
  return acl.slice(0, MOST_TAGS).join(", ") + more || "nobody";
}
