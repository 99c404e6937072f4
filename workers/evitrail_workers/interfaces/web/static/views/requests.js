// The request log, newest first.

import { addressOf, changed, go, link } from "../app/address.js";
import { call, inCollection } from "../app/api.js";
import { field, filler, form, input, select } from "../app/forms.js";
import { Panel } from "../app/panel.js";
import { outcomePills } from "../explore/outcome.js";
import { html } from "../lib/dom.js";
import { duration, head, moment } from "../lib/format.js";
import { card, empty, facts, muted, table } from "../lib/widgets.js";

const STATUSES = [
  ["", "any"],
  ...["ok", "degraded", "rejected", "failed"].map((name) => [name, name]),
];

export const sinceField = () =>
  field(
    "Since",
    select("since", [
      ["", "any time"],
      ["1h", "an hour ago"],
      ["1d", "a day ago"],
      ["7d", "a week ago"],
    ]),
  );

export function requestsView() {
  const listing = new Panel("Reading the request log…");
  const finding = form(
    { class: "fields", role: "search" },
    (values) => go(changed({ ...values, cursor: null }), () => listing.reload()),
    field("Words", input("text", { "data-first": true }), "grow"),
    field("Principal", input("principal")),
    field("Status", select("status", STATUSES)),
    sinceField(),
    html("button", {}, "Find"),
  );
  const fill = filler(finding);

  function update(params) {
    const names = ["text", "principal", "status", "since"];
    const stated = Object.fromEntries(names.map((name) => [name, params.get(name)]));
    const fields = { ...stated, cursor: params.get("cursor") };
    fill(stated);
    listing.load(
      fields,
      (signal) => call(inCollection("requests"), { fields, signal }),
      ({ requests, next }) => [
        requests.length ? requestTable(requests) : empty("No request in the log matches"),
        facts(
          fields.cursor && link({ cursor: null }, { class: "button" }, "Newest"),
          next && link({ cursor: next }, { class: "button" }, "Older"),
        ),
      ],
    );
  }

  const remark = "What was asked, by whom, and what they were given.";
  const element = html(
    "div",
    { class: "page" },
    card("Requests", remark, finding, listing.element),
  );
  return { element, update, close: () => listing.clear() };
}

export const askerOf = ({ caller, principals }) =>
  [caller && `key ${caller}`, ...principals].filter(Boolean).join(", ");

export function requestTable(requests) {
  const rowOf = (request) => [
    [
      html(
        "a",
        { href: addressOf("request", { id: request.key }) },
        head(request.text ?? request.id, 140),
      ),
      request.causes.map((cause) => html("div", { class: "cause" }, muted(head(cause, 200)))),
    ],
    facts(outcomePills(request, request.passages).slice(request.status === "ok" ? 1 : 0)),
    head(askerOf(request), 40),
    request.passages,
    duration(request.elapsed_ms),
    moment(request.started_at),
  ];
  return table(
    ["Question", "Outcome", "Asked by", "Passages", "Latency", "Time"],
    requests.map(rowOf),
  );
}
