"""What `evitrail status` shows: each pool's load over all lanes, and what is wrong."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from evitrail.overrides import differences
from evitrail.retrievers import SUPPLEMENTARY
from evitrail.streams import Beat
from evitrail.topology import Topology
from evitrail_workers.streams.lane_monitor import Backlog, LaneMonitor, commonest_topology

# Settings in which one pool's replicas may differ.
LOCAL_SETTINGS = (".replicas", ".threads", ".device", "streams.lanes")
# How long an entry waits before its pool is a bottleneck.
_NOTICEABLE_MS = 100


class PoolStatus(Struct, kw_only=True):
    name: str
    replicas: int
    ready: int
    backlog: int
    oldest_wait_ms: float
    cost_ms: float
    # How many of the store's revisions its slowest index is behind.
    index_lag: int | None = None


class LaneStatus(Struct, kw_only=True):
    lane: int
    is_up: bool
    in_flight: int = 0


class Status(Struct, kw_only=True):
    healthy: bool
    pools: list[PoolStatus]
    workers: list[Beat]
    in_flight: int
    dead_letters: int
    bottleneck: str | None
    problems: list[str]
    lanes: list[LaneStatus] = []


def read_status(
    lanes: Sequence[LaneMonitor],
    down: Mapping[int, str],
    workers: list[Beat],
    topology: Topology,
    revision: int | None,
) -> Status:
    """`lanes` are those that are up, and `down` says why each of the others is not."""
    revisions = [beat.revision or beat.stored_revision or 0 for beat in workers]
    newest = max([revision or 0, *revisions])
    parts = [part for name in topology.pools if name != "http" for part in topology.parts(name)]
    backlogs = [lane.backlogs(parts) for lane in lanes]
    pools = [_pool(part, workers, [each[part] for each in backlogs], newest) for part in parts]
    first = lanes[0]
    problems = [
        *(_outage(lane, cause) for lane, cause in down.items()),
        *_missing(pools, topology),
        *(stuck(beat, topology) for beat in workers),
        *(first.redis.get(first.keys.problems) or b"").decode().splitlines(),
        *dict.fromkeys(beat.trouble for beat in workers),
        *_disagreements(first, workers, topology),
    ]
    each_lane = [
        LaneStatus(lane=lane.keys.lane, is_up=True, in_flight=lane.redis.zcard(lane.keys.due))
        for lane in lanes
    ]
    each_lane += [LaneStatus(lane=lane, is_up=False) for lane in down]
    return Status(
        healthy=not any(problems),
        pools=pools,
        workers=workers,
        in_flight=sum(lane.in_flight for lane in each_lane),
        dead_letters=sum(lane.redis.xlen(lane.keys.dead) for lane in lanes),
        bottleneck=_bottleneck(pools),
        problems=[problem for problem in problems if problem],
        lanes=sorted(each_lane, key=lambda each: each.lane),
    )


def stuck(beat: Beat, topology: Topology) -> str | None:
    if beat.stalled_ms > topology.streams.stuck_ms:
        return f"{_label(beat)} has been at one entry for {beat.busy_ms / 1000:.0f} s"
    return None


def _pool(part: str, workers: list[Beat], backlogs: list[Backlog], revision: int) -> PoolStatus:
    beats = [beat for beat in workers if beat.part == part]
    revisions = [beat.revision for beat in beats if beat.revision is not None]
    return PoolStatus(
        name=part,
        replicas=len(beats),
        ready=sum(beat.ready for beat in beats),
        backlog=sum(backlog.entries for backlog in backlogs),
        oldest_wait_ms=max(backlog.oldest_wait_ms for backlog in backlogs),
        cost_ms=max((beat.cost_ms for beat in beats), default=0.0),
        index_lag=revision - min(revisions) if revisions else None,
    )


def _bottleneck(pools: list[PoolStatus]) -> str | None:
    waiting = [
        pool
        for pool in pools
        if pool.backlog > pool.replicas and pool.oldest_wait_ms > _NOTICEABLE_MS
    ]
    slowest = max(waiting, key=lambda pool: pool.oldest_wait_ms, default=None)
    return slowest.name if slowest else None


def _outage(lane: int, cause: str) -> str:
    return f"lane {lane} is down{'' if lane else ', and writes wait for it'}: {cause}"


def _missing(pools: list[PoolStatus], topology: Topology) -> Iterator[str]:
    for pool in pools:
        if pool.name in SUPPLEMENTARY and not pool.replicas:
            continue
        if not pool.ready and topology.pools[pool.name.partition(".")[0]].replicas:
            yield (
                f"{pool.name} is still starting" if pool.replicas else f"{pool.name} has no worker"
            )


def _disagreements(lane: LaneMonitor, workers: list[Beat], usual: Topology) -> Iterator[str]:
    commonest = commonest_topology(workers)
    for beat in workers:
        if beat.topology != commonest:
            different = differences(lane.published(beat.topology) or usual, usual)
            keys = [key for key in different if not key.endswith(LOCAL_SETTINGS)]
            which = ", ".join(keys) or "it runs another version"
            yield f"{_label(beat)} has settings that differ: {which}"
    if len({beat.store for beat in workers if beat.store}) > 1:
        yield "the workers use different stores; give them all one EVITRAIL_STORE_URL"


def _label(beat: Beat) -> str:
    return f"{beat.part} (pid {beat.pid} on {beat.host})"
