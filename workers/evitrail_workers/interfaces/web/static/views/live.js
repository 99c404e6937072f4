// The deployment now. Every figure is the server's, and says so when it is no longer fresh.

import { call, inCollection } from "../app/api.js";
import { isUnbound } from "../app/session.js";
import { sparkline } from "../charts/bars.js";
import { html, show } from "../lib/dom.js";
import { clock, count, duration, moment, plural } from "../lib/format.js";
import { card, empty, muted, notice, tile } from "../lib/widgets.js";
import { stageTable } from "./live-stages.js";
import { requestTable } from "./requests.js";

const EVERY_MS = 2_000;
const PATIENCE_MS = 5_000;
const LISTED = 12;
const SAMPLES = 30;

// The server's count of requests at each call, for the rate. It outlives the view.
const samples = [];

export function liveView() {
  const leaving = new AbortController();
  const freshness = html("div", { role: "alert", class: "freshness" });
  const figures = html("div", { class: "stack" });
  const latest = html("div");
  const content = html("div", { class: "stack" }, figures, latest);
  let heardAt;

  async function refresh() {
    const signal = AbortSignal.any([leaving.signal, AbortSignal.timeout(PATIENCE_MS)]);
    const [{ status, stats }, activity] = await Promise.all([
      // A key that is bound to some collections may not see what all of them share.
      isUnbound() ? call("status", { signal }) : {},
      call(inCollection("activity"), { signal }),
    ]);
    heardAt = Date.now();
    if (stats) samples.push({ at: heardAt, requests: stats.requests });
    samples.splice(0, samples.length - SAMPLES);
    show(freshness);
    content.classList.remove("outdated");
    show(figures, figuresOf(status, stats, activity));
    showLatest(activity.requests);
  }

  // A link that is replaced under the pointer can't be clicked, and the focus stays on its request.
  function showLatest(requests) {
    if (latest.querySelector("a:hover")) return;
    const focused = latest.querySelector("a:focus")?.href;
    show(latest, latestCard(requests));
    const links = [...latest.querySelectorAll("a")];
    links.find((each) => each.href === focused)?.focus({ preventScroll: true });
  }

  async function watch() {
    while (!leaving.signal.aborted) {
      await refresh().catch((error) => {
        content.classList.add("outdated");
        const text = troubleInWords(error, heardAt);
        if (freshness.textContent !== text.textContent) show(freshness, text);
      });
      await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
    }
  }

  show(figures, muted("Asking the server…"));
  watch();
  return {
    element: html("div", { class: "stack page" }, freshness, content),
    close: () => leaving.abort(),
  };
}

function troubleInWords({ name, status, message }, heardAt) {
  const what =
    name === "TimeoutError"
      ? "The server is not answering."
      : status === 503
        ? "The server can’t reach its workers or its store."
        : message;
  const since = heardAt ? ` These figures are from ${clock(heardAt)}, and are out of date.` : "";
  const cause =
    status === 503 && html("details", {}, html("summary", {}, "What the server said"), message);
  return notice(
    "bad",
    html("div", {}, html("p", {}, html("b", {}, what), since, " Still trying."), cause),
  );
}

function figuresOf(status, stats, { requests, stages }) {
  const whole = stages.find((row) => row.stage === "result");
  const troubled = requests.filter((request) => request.status !== "ok").length;
  const latest = `the latest ${plural(requests.length, "request")}`;
  const rates = samples.slice(1).map(({ at, requests }, before) => {
    return (1000 * Math.max(0, requests - samples[before].requests)) / (at - samples[before].at);
  });
  const tiles = [
    stats &&
      tile(
        "All requests",
        count(stats.requests),
        muted(`in every collection, ${status ? "on streams" : "in process"}`),
      ),
    stats && tile("Requests a second", rates.at(-1)?.toFixed(1) ?? "–", sparkline(rates)),
    whole && [
      tile(
        "Median latency",
        duration(whole.elapsed_ms.p50),
        muted(`p95 ${duration(whole.elapsed_ms.p95)}, of ${latest}`),
      ),
      tile("Degraded or unanswered", troubled, muted(`of ${latest}`)),
    ],
    status &&
      tile("In flight", status.in_flight, muted(plural(status.dead_letters, "dead letter"))),
  ];
  // Where the request log is off, the totals are all there is.
  const remark = whole
    ? `Times are of ${latest}, since ${moment(requests.at(-1).started_at)}.`
    : "Times are of all requests, in every collection.";
  return [
    (status?.problems ?? []).map((problem) => notice("warn", problem)),
    html("div", { class: "tiles" }, tiles),
    (status || whole || stats?.requests > 0) &&
      card("Stages", remark, stageTable(whole ? stages : stats.stages, status)),
  ];
}

function latestCard(requests) {
  const rows = requests.length
    ? requestTable(requests.slice(0, LISTED))
    : empty("No request is in the log");
  return card("Latest requests", "", rows);
}
