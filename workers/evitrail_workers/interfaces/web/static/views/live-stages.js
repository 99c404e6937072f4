// Each stage's times beside its pool's backlog. A run that did no work has no time.

import { html } from "../lib/dom.js";
import { count, duration } from "../lib/format.js";
import { facts, pill, table } from "../lib/widgets.js";

const UNTIMED = { skipped: ["skipped", ""], passed_over: ["passed over", "warn"] };

const stageOf = (pool) => pool.name.split(".")[0];

// `status` is null in process, where there are no pools.
export function stageTable(stages, status) {
  const names = new Set([...(status?.pools.map(stageOf) ?? []), ...stages.map((row) => row.stage)]);
  names.delete("result");
  const rows = [...names].map((name) => {
    const timed = stages.find((row) => row.stage === name);
    const pools = status?.pools.filter((pool) => stageOf(pool) === name);
    const isBottleneck = pools?.some((pool) => pool.name === status.bottleneck);
    return [
      facts(
        html("b", {}, name),
        isBottleneck && pill("bottleneck", "warn"),
        timed && untimedPills(timed),
      ),
      ...timeCells(timed),
      ...(pools ? poolCells(pools) : []),
    ];
  });
  const ofPools = status ? ["Backlog", "Oldest wait", "Ready"] : [];
  return table(["Stage", "Ran", "Work p50", "Work p95", "Wait p95", ...ofPools], rows);
}

function untimedPills({ events }) {
  return Object.entries(UNTIMED).map(
    ([event, [text, tone]]) => events[event] && pill(`${text}: ${events[event]}`, tone),
  );
}

function timeCells(timed) {
  if (!timed) return ["", "", "", ""];
  const { runs, events, elapsed_ms, queued_ms } = timed;
  const worked = runs - (events.skipped ?? 0) - (events.passed_over ?? 0);
  const times = [elapsed_ms.p50, elapsed_ms.p95, queued_ms.p95];
  return [count(worked), ...times.map((ms) => duration(worked ? ms : null))];
}

function poolCells(pools) {
  const total = (name) => pools.reduce((sum, pool) => sum + pool[name], 0);
  const oldest = Math.max(0, ...pools.map((pool) => pool.oldest_wait_ms));
  const ready = `${total("ready")} of ${total("replicas")}`;
  return [
    count(total("backlog")),
    duration(oldest || null),
    total("ready") ? ready : pill(ready, "warn"),
  ];
}
