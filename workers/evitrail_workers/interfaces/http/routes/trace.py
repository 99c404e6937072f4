"""`GET /v1/trace`."""

from starlette.responses import StreamingResponse

from evitrail_workers.interfaces.http import feed
from evitrail_workers.interfaces.http.routing import Context, Route


@Route(
    "GET",
    "/v1/trace",
    "operator",
    "text/event-stream",
    "Follow the trace stream",
    parameters=feed.Following,
)
async def trace(context: Context) -> StreamingResponse:
    return StreamingResponse(
        feed.events(context.backend, context.parameters, context.server.is_stopping),
        media_type="text/event-stream",
        headers={"X-Accel-Buffering": "no"},
    )
