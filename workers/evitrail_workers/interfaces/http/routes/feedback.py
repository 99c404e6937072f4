"""`POST /v1/feedback`."""

from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from evitrail.feedback import Feedback, FeedbackNotStored, FeedbackReceipt
from evitrail_workers.interfaces.giving_feedback import give_feedback
from evitrail_workers.interfaces.http import bodies
from evitrail_workers.interfaces.http.messages import SOME_REJECTED
from evitrail_workers.interfaces.http.refusals import json_response
from evitrail_workers.interfaces.http.routing import Context, Route

# Each holds a thread, and may embed many questions.
_AT_ONCE = 4
_KEY_BYTES = 2_000_000


class FeedbackReceipts(Struct):
    receipts: list[FeedbackReceipt]
    # Set when any event was rejected. The others were stored.
    error: str | None = None


@Route(
    "POST",
    "/v1/feedback",
    "read",
    FeedbackReceipts,
    "Say which documents helped with a question",
    raw_body=Feedback,
    statuses=SOME_REJECTED,
)
async def feedback(context: Context) -> Response:
    caller = context.caller
    limit = context.server.settings.max_upload_bytes if caller.is_operator else _KEY_BYTES
    body = await bodies.read_body(context.request, limit)
    async with context.turn("feedback", _AT_ONCE):
        events = await run_in_threadpool(bodies.events_in, body, "feedback")
        receipts = await run_in_threadpool(give_feedback, caller, context.backend, events)
    if any(receipt.error for receipt in receipts):
        return json_response(FeedbackReceipts(receipts, str(FeedbackNotStored(receipts))), 422)
    return json_response(FeedbackReceipts(receipts))
