// Uploads files one after another, and says what the server made of each.

import { call, inCollection } from "../app/api.js";
import { collectionName, DEFAULT_COLLECTION } from "../app/collections.js";
import { field, form, input, tagsIn } from "../app/forms.js";
import { addressOf } from "../app/address.js";
import { me } from "../app/session.js";
import { html, show } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { card, muted, pill, withCode } from "../lib/widgets.js";

const MOST_CAUSES = 3;

export function uploadCard(onStored) {
  const files = html("input", { type: "file", multiple: true, required: true });
  const send = html("button", { class: "primary" }, "Upload");
  const outcomes = html("ul", { class: "uploads", "aria-live": "polite" });
  const readers = {
    required: true,
    pattern: ".*[^\\s,].*",
    placeholder: "tags, or * for all",
  };

  const mayChoose = me.collections.some((name) => name !== DEFAULT_COLLECTION);

  async function upload({ folder, acl, collection = collectionName() }) {
    const start = folder && !folder.endsWith("/") && folder !== me.prefix ? `${folder}/` : folder;
    const waiting = [...files.files].map((file) => ({
      file,
      id: start + file.name,
      row: html("li"),
    }));
    show(
      outcomes,
      waiting.map(({ row }) => row),
    );
    for (const { id, row } of waiting) show(row, pill("waiting"), html("b", {}, id));
    send.disabled = true;
    for (const { file, id, row } of waiting) {
      show(row, pill("uploading…"), html("b", {}, id));
      show(row, await stored(file, id, tagsIn(acl), collection));
    }
    send.disabled = false;
    files.value = "";
    if (collection === collectionName()) return onStored();
    const href = addressOf("documents", { collection });
    outcomes.append(html("li", {}, html("a", { href }, `Open the collection ${collection}`)));
  }

  return card(
    "Upload",
    "A file’s id is its folder and name. It replaces a document with that id.",
    form(
      { class: "fields" },
      upload,
      field("Files", files, "grow"),
      field("Folder", input("folder", { value: me.prefix, placeholder: "none" })),
      field("Readable by", input("acl", { ...readers, value: me.principals.join(", ") })),
      mayChoose &&
        field("Into collection", input("collection", { value: collectionName(), required: true })),
      send,
    ),
    outcomes,
  );
}

async function stored(file, id, acl, collection) {
  const path = inCollection(`files/${encodeURIComponent(id)}`, collection);
  try {
    return outcomeOf(id, await call(path, { fields: { acl }, file }));
  } catch (error) {
    if (error.body.receipts) return outcomeOf(id, error.body);
    // With no answer, the server may have stored it all the same.
    const verdict = error.status ? pill("refused", "bad") : pill("no answer", "warn");
    return [verdict, html("b", {}, id), muted(withCode(error.message))];
  }
}

function outcomeOf(id, { receipts, removed, warnings }) {
  const byStatus = Map.groupBy(receipts, (receipt) => receipt.status);
  const tone = (status) => ({ stored: "good", rejected: "bad" })[status];
  const counted = (status, { length }) =>
    receipts.length > 1 ? `${plural(length, "document")} ${status}` : status;
  const causes = [...new Set(receipts.map((receipt) => receipt.error).filter(Boolean))];
  return [
    receipts.length === 0 && pill("nothing stored", "warn"),
    [...byStatus].map(([status, alike]) => pill(counted(status, alike), tone(status))),
    removed.length > 0 && pill(`${plural(removed.length, "earlier document")} deleted`, "warn"),
    html("b", {}, id),
    [...causes.slice(0, MOST_CAUSES), ...warnings].map((text) => muted(withCode(text))),
  ];
}
