// Publishes a query, prints each stage as it finishes, and then prints the window.
//
//   npm install
//   EVITRAIL_REDIS_URL=redis://localhost:6379 node ask.js "How do returns work?" [PRINCIPAL...]

import { randomUUID } from "node:crypto";
import { createClient } from "redis";

const DEADLINE_MS = 10_000;
const stream = (name) => `{${process.env.EVITRAIL_NAME ?? "evitrail"}}:${name}`;

function connect(url = "redis://localhost:6379") {
  const address = url.startsWith("unix://") ? { path: decodeURI(new URL(url).pathname) } : null;
  const socket = { ...address, reconnectStrategy: false };
  // Every error also rejects the call that it breaks, and is reported there.
  return createClient({ RESP: 2, url: address ? undefined : url, socket })
    .on("error", () => {})
    .connect();
}

async function* entries(redis, key, after, until) {
  while (Date.now() < until) {
    const [read] = (await redis.xRead({ key, id: after }, { BLOCK: 500 })) ?? [];
    for (const { id, message } of read?.messages ?? []) {
      after = id;
      yield JSON.parse(message.data);
    }
  }
}

async function ask(redis, text, principals) {
  // The id names the reply stream, so it must be unique.
  const query = { id: randomUUID(), text, principals, deadline_ms: DEADLINE_MS };
  // Noted before publishing, so that no span of this request is missed.
  const [newest] = await redis.xRevRange(stream("trace"), "+", "-", { COUNT: 1 });
  await redis.xAdd(stream("queries"), "*", { data: JSON.stringify(query) });

  const until = Date.now() + DEADLINE_MS + 1000;
  for await (const span of entries(redis, stream("trace"), newest?.id ?? "0", until)) {
    if (span.request !== query.id) continue;
    if (span.stage === "result") break;
    const counts = `${span.count_in} in, ${span.count_out} out`;
    console.error(span.stage.padEnd(14), counts.padEnd(18), `${span.elapsed_ms} ms`);
  }
  const [reply] = await redis.xRange(stream(`results:${query.id}`), "-", "+");
  if (!reply) throw new Error("no result came by the deadline; see `evitrail status`");
  return JSON.parse(reply.message.data);
}

let redis;
try {
  const [text, ...principals] = process.argv.slice(2);
  if (!text) throw new Error("usage: node ask.js QUESTION [PRINCIPAL...]");
  redis = await connect(process.env.EVITRAIL_REDIS_URL);
  const result = await ask(redis, text, principals);
  if (result.error) throw new Error(`${result.status}: ${result.error}`);
  console.log(result.window);
} catch (error) {
  console.error(error.message || error.code);
  process.exitCode = 1;
} finally {
  if (redis?.isOpen) redis.destroy();
}
