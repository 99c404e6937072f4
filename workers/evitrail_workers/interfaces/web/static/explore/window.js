// The card with a result's window: its passages, or the reason that it has none.

import { addressOf, here, link } from "../app/address.js";
import { isOperator, mayWrite } from "../app/session.js";
import { html } from "../lib/dom.js";
import { clock, duration, plural } from "../lib/format.js";
import { card, empty, facts, muted, notice } from "../lib/widgets.js";
import { labelsOf } from "./marks.js";
import { degradedNotices, outcomePills } from "./outcome.js";
import { passageItem } from "./passage.js";
import { extentOf } from "./timeline.js";

export function windowCard(query, result, staleness) {
  const labels = isOperator() && result.evidence.length > 0 && labelsOf(query);
  const items = result.evidence.map((item) => passageItem(item, result, labels));
  const passages = html("ol", { class: "passages" }, items);
  const raw = html("pre", { class: "raw", hidden: true }, result.window);
  const change = ({ target }) => {
    raw.hidden = !target.checked;
    passages.hidden = target.checked;
  };
  const toggle = html(
    "label",
    {},
    html("input", { type: "checkbox", change }),
    "As the model sees it",
  );
  const element = card(
    "Context window",
    items.length > 0 && toggle,
    staleness,
    summaryOf(result),
    degradedNotices(result.degraded, result.trace),
    (result.warnings ?? []).map((warning) => notice("warn", warning)),
    items.length ? [passages, raw] : whyEmpty(result),
  );
  element.classList.add("window");
  return element;
}

function summaryOf(result) {
  const { evidence, trace, tokens, id } = result;
  const variants = trace.find((span) => span.stage === "understanding")?.notes.variants ?? [];
  const time = `asked at ${clock(Date.now())}`;
  const recorded = html("a", { href: addressOf("request", { id }), title: `Request ${id}` }, time);
  return [
    facts(
      outcomePills(result, evidence.length),
      evidence.length > 0 &&
        muted(`${plural(evidence.length, "passage")}, ${plural(tokens, "token")}`),
      trace.length > 0 && muted(duration(extentOf(trace).total)),
      muted(isOperator() ? recorded : `${time}, as request ${id}`),
    ),
    variants.length > 0 && muted(`Also searched ${variants.map(variantInWords).join(", and ")}.`),
  ];
}

function variantInWords(variant) {
  const [kind, words] = variant.split(/: (.*)/s);
  return kind === "history" ? "with the earlier turns" : `as “${words}”`;
}

function whyEmpty({ reason, degraded }) {
  const documents = addressOf("documents");
  switch (reason) {
    case "no_support":
      return empty("Nothing that you may read answers this", "If a document does, ask why not.");
    case "no_documents":
      return empty(
        "There are no documents that you may read",
        html("a", { href: documents }, mayWrite() ? "Upload some" : "See the documents"),
      );
    case "filter_matches_nothing":
      return empty("No document that you may read passes the filter", without("filter"));
    case "budget_too_small":
      return empty("The budget is too small for any passage that was found", without("budget"));
    default:
      return empty(
        degraded.length ? "The parts that ran found no evidence" : "No evidence was found",
      );
  }
}

// A key's own filter, or a profile's budget, is not the question's to remove.
function without(name) {
  return here().params.has(name) && link({ [name]: null }, {}, `Ask without the ${name}`);
}
