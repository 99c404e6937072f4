// Who is signed in, and the parts of the page that show and change it.

import { html, show } from "../lib/dom.js";
import { button, muted, notice } from "../lib/widgets.js";
import { call, storedKey } from "./api.js";
import { field, form, input } from "./forms.js";

// What /v1/me said.
export const me = {};
export const isOperator = () => me.role === "operator";
export const isUnbound = () => me.collections.includes("*");
export const mayWrite = () => isOperator() || me.role === "write";

export async function identify(signal) {
  Object.assign(me, await call("me", { signal }));
}

// A reload leaves nothing of the last key's answers in the page.
function signOut() {
  storedKey.forget();
  location.replace(location.pathname);
}

export function showIdentity(place) {
  show(
    place,
    storedKey.get() && [me.key && muted(`${me.key} · ${me.role}`), button("Sign out", signOut)],
  );
}

export function signInForm() {
  const wasRefused = Boolean(storedKey.get());
  storedKey.forget();
  const signIn = ({ key }) => {
    storedKey.set(key);
    location.reload();
  };
  const rules = { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" };
  return form(
    { class: "card sign-in" },
    signIn,
    html("h1", {}, "This server needs a key"),
    wasRefused && notice("bad", "The server doesn’t know that key. It may have been revoked."),
    field(
      "Key",
      input("key", { ...rules, title: "Letters, digits and punctuation, with no space" }),
    ),
    html("button", { class: "primary" }, "Use key"),
    muted("It is kept in this tab only, and never in the address."),
  );
}
