// One past request, as the log recorded it. Nothing is asked again unless the reader says so.

import { addressOf, link } from "../app/address.js";
import { call, inCollection } from "../app/api.js";
import { Panel } from "../app/panel.js";
import { inspector } from "../explore/inspector.js";
import { toneOfDocument } from "../explore/journeys.js";
import { outcomePills } from "../explore/outcome.js";
import { questionOf } from "../explore/question.js";
import { html } from "../lib/dom.js";
import { count, duration, head, moment, plural } from "../lib/format.js";
import { card, code, empty, facts, muted, notice } from "../lib/widgets.js";
import { askerOf } from "./requests.js";
import { sourceFields } from "./source-links.js";

export function requestView() {
  const record = new Panel("Reading the request log…");
  let params;
  let inspecting;

  function read(id, signal) {
    inspecting?.close();
    inspecting = null;
    if (!id) throw new Error("The address names no request.");
    return call(inCollection(`requests/${encodeURIComponent(id)}`), { signal });
  }

  function draw({ request, query, given, trace }) {
    if (!query) return headingOf(request, query);
    const run = {
      trace,
      evidence: given,
      question: questionOf(query),
      asked: { request: request.key },
    };
    inspecting = inspector(run, givenCard(given));
    inspecting.update(params);
    return [headingOf(request, query), inspecting.element];
  }

  function update(changed) {
    params = changed;
    const id = params.get("id") ?? "";
    record.load(id, (signal) => read(id, signal), draw);
    inspecting?.update(params);
  }

  function close() {
    inspecting?.close();
    record.clear();
  }

  return { element: record.element, update, close, canExplain: () => true };
}

function headingOf(request, query) {
  const { q, turn, principal, set = [], ...options } = query ? questionOf(query) : {};
  const stated = Object.entries(options).filter(([, value]) => value);
  const earlier = ({ role, text }) => html("li", {}, muted(`${role}: ${head(text, 300)}`));
  const again =
    query &&
    html("a", { class: "button", href: addressOf("explore", questionOf(query)) }, "Ask again now");
  return html(
    "section",
    { class: "card" },
    html(
      "ol",
      { class: "thread" },
      query?.history?.map(earlier),
      html("li", { class: "current" }, html("h1", {}, q ?? "Its query is not in the log"), again),
    ),
    facts(
      outcomePills(request, request.passages),
      muted(`recorded at ${moment(request.started_at)}`),
      muted(duration(request.elapsed_ms)),
      askerOf(request) && muted(`asked by ${askerOf(request)}`),
      muted(`request ${request.id}`),
      stated.map(([name, value]) => code(`${name} ${value}`)),
      set.map(code),
    ),
    request.causes.map((cause) => notice(request.status === "degraded" ? "warn" : "bad", cause)),
  );
}

function givenCard(given) {
  const item = (each, at) =>
    html(
      "li",
      { class: `passage ${toneOfDocument(given, each.doc_id)}` },
      html("span", { class: "citation" }, at + 1),
      html("h3", {}, link(sourceFields(each), {}, each.doc_id)),
      facts(each.spans.map(([start, end]) => muted(`characters ${count(start)} to ${count(end)}`))),
    );
  const element = card(
    "What it was given",
    given.length > 0 && `${plural(given.length, "passage")}. The log keeps places, not text.`,
    given.length
      ? html("ol", { class: "passages" }, given.map(item))
      : empty("It was given nothing"),
  );
  element.classList.add("window");
  return element;
}
