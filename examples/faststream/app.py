"""A FastStream service that answers support tickets from Evitrail's streams.

    EVITRAIL_REDIS_URL=redis://localhost:6379 python app.py

It takes {"id": "…", "question": "…", "team": "…"} from the stream `tickets`, and adds what to put
in the prompt to the stream `drafts`. It imports nothing of Evitrail's.
"""

import asyncio
import json
import os
import uuid
from typing import Any

from faststream import FastStream
from faststream.redis import Redis, RedisBroker, StreamSub

# Replicas share the tickets, and each reads the results of its own.
REPLICA = f"tickets-{uuid.uuid4().hex}"

broker = RedisBroker(os.environ.get("EVITRAIL_REDIS_URL", "redis://localhost:6379"))
app = FastStream(broker)


@broker.subscriber(stream=StreamSub("tickets", group="tickets", consumer=REPLICA))
async def ask(ticket: dict[str, str], redis: Redis) -> None:
    query = {
        "id": ticket["id"],
        "text": ticket["question"],
        "principals": [f"team:{ticket['team']}"],
        "deadline_ms": 30_000,
        "reply_to": REPLICA,
    }
    # `broker.publish` would wrap it in FastStream's own format. Evitrail reads the field `data`.
    await redis.xadd("{evitrail}:queries", {"data": json.dumps(query)})


# No consumer group: an idle reply stream expires, and would take its group with it.
@broker.subscriber(stream=StreamSub(f"{{evitrail}}:results:{REPLICA}", last_id="0"))
@broker.publisher(stream="drafts")
async def draft(result: dict[str, Any]) -> dict[str, Any]:
    return {
        "ticket": result["id"],
        "error": result["error"],
        "support": result["support"],
        "window": result["window"],
        "links": {item["citation"]: item["link"] for item in result["evidence"]},
    }


if __name__ == "__main__":
    asyncio.run(app.run())
