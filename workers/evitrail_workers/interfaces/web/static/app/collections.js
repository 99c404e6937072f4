// The choice of collection, in the page's header.

import { show } from "../lib/dom.js";
import { addressOf, changed, go, here } from "./address.js";
import { call } from "./api.js";
import { field, select } from "./forms.js";
import { me } from "./session.js";

export const DEFAULT_COLLECTION = "default";
export const collectionName = () => here().params.get("collection") ?? DEFAULT_COLLECTION;

// Documents, requests and marks belong to one collection, so another starts the view afresh.
export function openCollection(name, view) {
  go(addressOf(view, { collection: name === DEFAULT_COLLECTION ? null : name }));
}

// A key that is bound to other collections starts in the first of them.
export async function enterOwnCollection(signal) {
  const fits = (pattern) =>
    pattern.endsWith("*")
      ? DEFAULT_COLLECTION.startsWith(pattern.slice(0, -1))
      : pattern === DEFAULT_COLLECTION;
  if (here().params.has("collection") || me.collections.some(fits)) return;
  const { collections } = await call("collections", { signal });
  const collection = collections[0]?.name ?? me.collections.find((name) => !name.endsWith("*"));
  history.replaceState(null, "", changed({ collection }));
}

// It shows only where there is a choice.
export async function showCollections(place, viewToOpen) {
  const { collections } = await call("collections").catch(() => ({ collections: [] }));
  const current = collectionName();
  const names = [...new Set([...collections.map(({ name }) => name), current])];
  const change = ({ target }) => openCollection(target.value, viewToOpen());
  const choice = select(
    "collection",
    names.map((name) => [name, name]),
    { change },
  );
  const hadFocus = place.contains(document.activeElement);
  choice.value = current;
  show(place, (names.length > 1 || current !== DEFAULT_COLLECTION) && field("Collection", choice));
  if (hadFocus) choice.focus();
}
