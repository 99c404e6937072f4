"""What Evitrail can do, and the one choice of where that runs."""

from typing import TYPE_CHECKING

from evitrail_workers.config.config import Config
from evitrail_workers.streams.up_state import UpState

if TYPE_CHECKING:
    from evitrail_workers.backend.base import Backend


def backend_for(config: Config) -> "Backend":
    """Through a server if one is named, on streams if there is a Redis, and else in process.

    It opens nothing yet.
    """
    if config.server_url:
        from evitrail_workers.backend.through_server import ThroughServer

        return ThroughServer(config)
    url, name = redis_of(config)
    if url is None:
        from evitrail_workers.backend.embedded import Embedded

        return Embedded.of(config)
    from evitrail_workers.backend.on_streams import OnStreams

    return OnStreams(config, url, name)


def redis_of(config: Config) -> tuple[str | None, str]:
    """The URL of the workers' Redis, if there is one, and the deployment's name there."""
    up = UpState(config.home).running()
    if up and config.redis_url in (None, up.redis_url):
        return up.redis_url, config.topology.name if "name" in config.stated else up.name
    return config.redis_url, config.topology.name
