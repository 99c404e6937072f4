"""`POST /v1/why`, for a caller who may not be allowed to know everything."""

import asyncio

from starlette.concurrency import run_in_threadpool

from evitrail_workers.diagnosis.why.explanation import Explanation
from evitrail_workers.interfaces.http import asking_why
from evitrail_workers.interfaces.http.messages import Why
from evitrail_workers.interfaces.http.routing import Context, Route

# Each holds a thread, and runs its query several times.
_AT_ONCE = 4


@Route(
    "POST",
    "/v1/why",
    "read",
    Explanation,
    "Name the stage that lost a document",
    body=Why,
    statuses={404: "There is no such past request."},
)
async def why(context: Context) -> Explanation:
    loop = asyncio.get_running_loop()
    async with context.turn("why", _AT_ONCE):
        return await run_in_threadpool(
            asking_why.answer, context.backend, context.caller, context.body, loop
        )
