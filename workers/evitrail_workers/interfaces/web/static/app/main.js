// Shows the view that the address names. A view is a function that gives {element, update, close}.

import { exploreView } from "../explore/explore.js";
import { byId, html, show } from "../lib/dom.js";
import { head } from "../lib/format.js";
import { empty } from "../lib/widgets.js";
import { documentsView } from "../views/documents.js";
import { gapsView } from "../views/gaps.js";
import { liveView } from "../views/live.js";
import { requestView } from "../views/request.js";
import { requestsView } from "../views/requests.js";
import { sourceDrawer } from "../views/source.js";
import { addressOf, here } from "./address.js";
import { collectionName, enterOwnCollection, showCollections } from "./collections.js";
import { Panel } from "./panel.js";
import { identify, isOperator, showIdentity, signInForm } from "./session.js";

const VIEWS = new Map([
  ["explore", { title: "Explore", open: exploreView, isForAll: true }],
  ["documents", { title: "Documents", open: documentsView, isForAll: true }],
  ["requests", { title: "Requests", open: requestsView }],
  ["request", { title: "Request", open: requestView, under: "requests" }],
  ["gaps", { title: "Gaps", open: gapsView }],
  ["live", { title: "Live", open: liveView }],
]);

const drawer = sourceDrawer();
// Each tab leads back to where it was left, in each collection.
const lastAddresses = new Map();
let shown = {};

const mayOpen = (view) => view.isForAll || isOperator();
const tabOf = (name) => VIEWS.get(name)?.under ?? name;

function opened(name) {
  const view = VIEWS.get(name);
  if (view && mayOpen(view)) return view.open();
  const title = view ? `${view.title} needs an operator’s key` : "There is no such page";
  return { element: empty(title, html("a", { href: addressOf("explore") }, "Ask a question")) };
}

function showTabs(current) {
  const tabs = [...VIEWS].filter(([, view]) => mayOpen(view) && !view.under);
  const nav = byId("tabs");
  if (!nav.firstChild)
    show(
      nav,
      tabs.map(([, { title }]) => html("a", {}, title)),
    );
  tabs.forEach(([name], at) => {
    const last = name !== current && lastAddresses.get(addressOf(name));
    nav.children[at].href = last || addressOf(name);
    nav.children[at].ariaCurrent = name === tabOf(current) ? "page" : null;
  });
}

function route() {
  const { view, params } = here();
  const collection = collectionName();
  if (collection !== shown.collection)
    showCollections(byId("collection"), () => tabOf(here().view));
  if (view !== shown.name || collection !== shown.collection) {
    shown.view?.close?.();
    shown = { name: view, collection, view: opened(view) };
    show(byId("view"), shown.view.element);
    scrollTo(0, 0);
    if (document.activeElement === document.body) focusView();
  }
  lastAddresses.set(addressOf(view), location.hash);
  showTabs(view);
  const subject = params.get("doc") ?? params.get("q") ?? VIEWS.get(view)?.title ?? "";
  document.title = `${head(subject, 60)} · Evitrail`;
  shown.view.update?.(params);
  drawer.update(params, shown.view.canExplain?.() ?? false);
}

function focusView() {
  // On a phone, focus in a box would cover the page with the keyboard.
  const box = matchMedia("(hover: hover)").matches && document.querySelector("[data-first]");
  (box || byId("view")).focus({ preventScroll: true });
}

function onKey(event) {
  const box = document.querySelector("[data-first]");
  if (event.key !== "/" || !box || event.target.closest("input, select, dialog")) return;
  if (event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  box.focus();
}

function askForKey() {
  removeEventListener("hashchange", route);
  shown.view?.close?.();
  drawer.element.remove();
  for (const id of ["tabs", "collection", "identity"]) show(byId(id));
  show(byId("view"), signInForm());
  byId("view").querySelector("input").focus();
}

function start() {
  showIdentity(byId("identity"));
  document.body.append(drawer.element);
  addEventListener("hashchange", route);
  route();
}

addEventListener("unauthorised", askForKey, { once: true });
addEventListener("keydown", onKey);
// Also before the server has answered, so that a key which it won't serve can be dropped.
showIdentity(byId("identity"));
const connecting = new Panel("Connecting…");
show(byId("view"), connecting.element);
connecting.load("me", (signal) => identify(signal).then(() => enterOwnCollection(signal)), start);
