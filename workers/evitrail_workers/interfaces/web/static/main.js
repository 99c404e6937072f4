// Wires the page up.
"use strict";

let watching;

function showTab() {
  const isLive = location.hash === "#live" && view.isOperator;
  for (const [name, isShown] of [
    ["live", isLive],
    ["explore", !isLive],
  ]) {
    byId(name).hidden = !isShown;
    byId(`${name}-tab`).ariaCurrent = isShown;
  }
  scrollTo(0, 0);
  watching?.abort();
  if (isLive) watch((watching = new AbortController()).signal);
}

async function identify() {
  const { key, role, principals, profiles } = await call("v1/me");
  view.isOperator = role === "operator";
  document.body.classList.toggle("operator", view.isOperator);
  show(byId("identity"), `${key} · ${role}`);
  byId("identity").hidden = !key;
  show(
    byId("profile"),
    profiles.map((name) => html("option", {}, name)),
  );
  if (principals.length) byId("principals").placeholder = principals.join(", ");
  showTab();
}

function onSubmit(id, act) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act();
  });
}

onSubmit("ask", ask);
onSubmit("why", () => explain(byId("wanted").value.trim()));
onSubmit("key-form", () => {
  sessionStorage.setItem("key", byId("key").value.trim());
  location.reload();
});
byId("identity").addEventListener("click", () => askForKey(false));
byId("wanted").addEventListener("input", suggestDocuments);
byId("settings").addEventListener("click", () => {
  carry({});
  ask();
});
byId("raw").addEventListener("change", ({ target }) => {
  byId("window").hidden = !target.checked;
  byId("evidence").hidden = target.checked;
});
addEventListener("hashchange", showTab);
identify().catch((error) => byId("sign-in").open || showProblem(error));
