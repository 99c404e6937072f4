// The subjects that callers ask about in vain.

import { addressOf, changed, go, link } from "../app/address.js";
import { call, inCollection } from "../app/api.js";
import { field, filler, form, input } from "../app/forms.js";
import { Panel } from "../app/panel.js";
import { html } from "../lib/dom.js";
import { clock, count, head, plural } from "../lib/format.js";
import { card, empty, facts, muted, notice, pill } from "../lib/widgets.js";
import { sinceField } from "./requests.js";
import { sourceFields } from "./source-links.js";

const FAULTS = { none: "no support", weak: "weak support" };
const SHOWN = 20;

export function gapsView() {
  const report = new Panel(
    "Looking for gaps…",
    "Each doubtful question is asked again, of today’s documents.",
  );
  const finding = form(
    { class: "fields", role: "search" },
    (values) => go(changed(values), () => report.reload()),
    field("Words", input("text", { "data-first": true }), "grow"),
    sinceField(),
    html("button", {}, "Find gaps"),
  );
  const fill = filler(finding);

  function update(params) {
    const stated = { text: params.get("text"), since: params.get("since") };
    const fields = { ...stated, show: params.get("show") ?? SHOWN };
    fill(stated);
    report.load(fields, (signal) => call(inCollection("gaps"), { fields, signal }), reportOf);
  }

  const remark = "Past questions that still have no good answer, by subject.";
  const element = html("div", { class: "page" }, card("Gaps", remark, finding, report.element));
  return { element, update, close: () => report.clear() };
}

function reportOf({ requests, unanswered, groups, more_groups, set_aside }) {
  if (!requests)
    return empty("No request in the log matches", "Gaps are found among past questions.");
  const aside = Object.entries(set_aside).map(([reason, number]) => `${reason}: ${count(number)}`);
  const more = link(
    { show: groups.length + SHOWN },
    { class: "button" },
    `Show more of ${plural(more_groups, "smaller group")}`,
  );
  return [
    html(
      "p",
      {},
      `No good answer for ${count(unanswered)} of ${plural(requests, "request")}, as of ${clock(Date.now())}.`,
    ),
    html("ol", { class: "gaps" }, groups.map(gapItem)),
    more_groups > 0 && facts(more),
    aside.length > 0 && muted(`Set aside, ${aside.join("; ")}.`),
  ];
}

function gapItem({ words, requests, faults, examples, nearest, restricted }) {
  const fault = ([name, number]) => pill(`${FAULTS[name] ?? name}: ${count(number)}`, "warn");
  const example = ({ request, text }) =>
    html("li", {}, html("a", { href: addressOf("request", { id: request }) }, head(text, 200)));
  const near = ({ doc_id, title }) =>
    link(sourceFields({ doc_id }), { class: "chip", title }, doc_id);
  return html(
    "li",
    {},
    facts(
      html("h3", {}, head(words.join(", ") || examples[0].text, 80)),
      muted(plural(requests, "request")),
      Object.entries(faults).map(fault),
    ),
    html("ul", {}, examples.map(example)),
    nearest.length > 0 && facts(muted("Nearest"), nearest.map(near)),
    restricted > 0 &&
      notice("warn", `A document that their askers may not read answers ${restricted} of these.`),
  );
}
