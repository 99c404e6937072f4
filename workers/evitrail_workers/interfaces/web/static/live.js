// Throughput and latency from the trace stream, and backlogs from the workers' status.
"use strict";

const WINDOW_SECONDS = 60;
const RATE_SECONDS = 10;
const RECENT_REQUESTS = 12;

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const thisSecond = () => Math.floor(performance.now() / 1000);

// The entries of the last minute, by the second in which they arrived.
class Recent {
  seconds = new Map();
  requests = [];
  since = thisSecond();

  add(entries) {
    const now = thisSecond();
    if (!this.seconds.has(now)) this.seconds.set(now, []);
    for (const { stage, elapsed_ms, queued_ms, outcome } of entries) {
      this.seconds.get(now).push({ stage, elapsed_ms, queued_ms, status: outcome?.status });
    }
    for (const second of this.seconds.keys())
      if (second < now - WINDOW_SECONDS) this.seconds.delete(second);
    const finished = entries.filter((entry) => entry.outcome).reverse();
    this.requests = [...finished, ...this.requests].slice(0, RECENT_REQUESTS);
  }

  of(stage) {
    const first = thisSecond() - WINDOW_SECONDS;
    const bySecond = Array.from({ length: WINDOW_SECONDS + 1 }, (_, at) =>
      (this.seconds.get(first + at) ?? []).filter((entry) => entry.stage === stage),
    );
    // This second is not over, so it is left out of the rates.
    const counts = bySecond.slice(0, -1).map((entries) => entries.length);
    const span = Math.max(1, Math.min(RATE_SECONDS, thisSecond() - this.since));
    const rate = counts.slice(-span).reduce((sum, count) => sum + count) / span;
    return { entries: bySecond.flat(), counts, rate };
  }
}

function percentile(entries, field, share) {
  const sorted = Float64Array.from(entries, (entry) => entry[field]).sort();
  return duration(sorted[Math.ceil(share * sorted.length) - 1]);
}

async function watch(signal) {
  const recent = new Recent();
  follow(recent, signal);
  while (!signal.aborted) {
    try {
      showLive(await call("v1/status", { signal }), recent);
    } catch (error) {
      if (!signal.aborted) show(byId("alerts"), notice("bad", error.message));
    }
    await pause(1000);
  }
}

async function follow(recent, signal) {
  while (!signal.aborted) {
    try {
      for await (const entries of traceEntries(signal)) recent.add(entries);
    } catch {
      // The status call reports the trouble, and the stream is opened again.
    }
    await pause(1000);
  }
}

function showLive({ status, stats }, recent) {
  const whole = recent.of("result");
  const troubled = whole.entries.filter((entry) => entry.status !== "ok").length;
  show(
    byId("alerts"),
    (status?.problems ?? []).map((problem) => notice("warn", problem)),
  );
  show(
    byId("tiles"),
    tile("Requests a second", whole.rate.toFixed(1), sparkline(whole.counts)),
    tile(
      "Median latency",
      percentile(whole.entries, "elapsed_ms", 0.5),
      muted(`p95 ${percentile(whole.entries, "elapsed_ms", 0.95)}`),
    ),
    tile(
      "Degraded or unanswered",
      troubled,
      muted(`of ${whole.entries.length} in the last minute`),
    ),
    status &&
      tile("In flight", status.in_flight, muted(plural(status.dead_letters, "dead letter"))),
    tile(
      "All requests",
      stats.requests.toLocaleString("en"),
      muted(status ? "on streams" : "in process"),
    ),
  );
  show(byId("stages"), stageTable(status, stats, recent));
  // A row that is replaced under the pointer can't be clicked.
  if (!byId("recent").querySelector("button:hover, button:focus"))
    show(byId("recent"), requestTable(recent.requests));
}

function stageTable(status, stats, recent) {
  const stageOf = (pool) => pool.name.split(".")[0];
  const names = status ? status.pools.map(stageOf) : stats.stages.map((row) => row.stage);
  const rows = [...new Set(names)]
    .filter((name) => !["result", "collector"].includes(name))
    .map((name) => {
      const { entries, counts, rate } = recent.of(name);
      const pools = status?.pools.filter((pool) => stageOf(pool) === name) ?? [];
      const total = (field) => pools.reduce((sum, pool) => sum + pool[field], 0);
      const isBottleneck = pools.some((pool) => pool.name === status.bottleneck);
      const traced = [
        sparkline(counts),
        rate.toFixed(1),
        ...[0.5, 0.95].map((share) => percentile(entries, "elapsed_ms", share)),
        percentile(entries, "queued_ms", 0.95),
      ];
      const oldest = Math.max(...pools.map((pool) => pool.oldest_wait_ms));
      return [
        [html("b", {}, name), " ", isBottleneck && pill("bottleneck", "warn")],
        ...traced.map((cell) => (name === "ingest" ? "" : cell)),
        ...(status
          ? [
              total("backlog"),
              duration(oldest || null),
              `${total("ready")} of ${total("replicas")}`,
            ]
          : []),
      ];
    });
  const workers = status ? ["Backlog", "Oldest wait", "Ready"] : [];
  return table(
    ["Stage", "Throughput", "Per second", "Work p50", "Work p95", "Wait p95", ...workers],
    rows,
  );
}

function requestTable(requests) {
  if (!requests.length)
    return html("p", { class: "muted" }, "Requests appear here as they finish.");
  const rows = requests.map(({ outcome, count_out, elapsed_ms, started_at }) => [
    outcome.query
      ? html(
          "button",
          { class: "link", click: () => runAgain(outcome.query) },
          outcome.query.text.slice(0, 140),
        )
      : muted(outcome.error),
    pill(outcome.status, toneOf(outcome.status)),
    count_out,
    duration(elapsed_ms),
    new Date(started_at).toLocaleTimeString(),
  ]);
  return table(["Question", "Status", "Passages", "Latency", "Time"], rows);
}

function runAgain(query) {
  fillForm(query);
  location.hash = "explore";
  ask();
}
